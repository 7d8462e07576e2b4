-- name: end_of_dispatch
SELECT 'delivered', at FROM upkeep.dispatch_attempts
WHERE dispatch_id = %(id)s AND outcome IN ('delivered', 'late') AND error IS NULL
UNION ALL
SELECT 'cancelled', resolved_at FROM upkeep.dead_letters
WHERE kind = 'dispatch' AND item_id = %(id)s AND resolution = 'cancelled'
ORDER BY 2 DESC LIMIT 1;

-- name: order
SELECT number, created_at AS at, order_ended_at IS NOT NULL AS has_ended,
       (SELECT status FROM upkeep.orders WHERE order_id = %(id)s),
       EXISTS (SELECT FROM upkeep.dead_letters
               WHERE kind = 'order' AND item_id = %(id)s AND resolution = 'cancelled') AS was_cancelled
FROM (SELECT) one LEFT JOIN (
    SELECT * FROM upkeep.order_attempts WHERE order_id = %(id)s AND step IN ('started', 'ended')
    ORDER BY number DESC LIMIT 1
) last ON true;

-- name: message
SELECT status, finished_at FROM upkeep.outbox WHERE id = %(id)s;
