-- name: eligible
SELECT order_id, workflow_id, run_id, failure_status, failure_reason, failed_at, retry_count,
       content ->> 'customerId' AS customer_id, content ->> 'priority' AS priority,
       count(*) OVER () AS total
FROM upkeep.orders
WHERE status = 'failed' AND retry_count < %(below)s
  AND (cardinality(%(statuses)s::text[]) = 0 OR failure_status = ANY (%(statuses)s::text[]))
ORDER BY failed_at, order_id LIMIT %(limit)s;

-- name: was_pruned
-- The audit trail outlasts the ledger. Taken for new, a cancelled order would be shipped after all.
SELECT NOT EXISTS (SELECT FROM upkeep.orders WHERE order_id = %(order_id)s) AND EXISTS (
    SELECT FROM (SELECT action, table_name FROM upkeep.audit_records
                 WHERE keys @> ARRAY[%(order_id)s::text] OFFSET 0) about_it
    WHERE action IN ('order_completed', 'order_cancelled') AND table_name = 'orders'
);

-- name: add_order
INSERT INTO upkeep.orders (order_id, status, content) VALUES (%(order_id)s, 'processing', %(content)s)
ON CONFLICT (order_id) DO UPDATE SET content = excluded.content WHERE orders.status = 'processing';

-- name: find_order
SELECT order_id, status, content, retry_count, failed_at, failed_runs,
       EXISTS (SELECT FROM upkeep.dead_letters
               WHERE kind = 'order' AND item_id = order_id AND is_open
                 AND resolution = 'escalated' AND status = 'in_dlq') AS is_escalated,
       EXISTS (SELECT FROM upkeep.dead_letters
               WHERE kind = 'order' AND item_id = order_id AND is_open) AS has_entry
FROM upkeep.orders WHERE order_id = %(order_id)s

-- name: set_status
UPDATE upkeep.orders
SET status = %(status)s, ended_at = CASE WHEN %(status)s IN ('completed', 'cancelled') THEN now() END
WHERE order_id = %(order_id)s;

-- name: count_retry
UPDATE upkeep.orders SET retry_count = retry_count + 1 WHERE order_id = %(order_id)s;

-- name: note_failure
UPDATE upkeep.orders
SET workflow_id = %(workflow_id)s, run_id = %(run_id)s, failure_status = %(failure_status)s,
    failure_reason = %(failure_reason)s, failed_at = now(),
    failed_runs = failed_runs
        || jsonb_build_array(jsonb_build_array(%(workflow_id)s::text, %(run_id)s::text))
WHERE order_id = %(order_id)s;

-- name: last_attempt
SELECT * FROM upkeep.order_attempts WHERE order_id = %(order_id)s AND step <> 'abandoned'
ORDER BY number DESC LIMIT 1;

-- name: plan_attempt
INSERT INTO upkeep.order_attempts (order_id, number, step, failure, first_count, dead_letter_id)
SELECT %(order_id)s, greatest(max(number), %(count)s) + 1, %(step)s, %(failure)s, %(first_count)s,
       %(dead_letter_id)s
FROM upkeep.order_attempts WHERE order_id = %(order_id)s
RETURNING *;

-- name: advance_attempt
UPDATE upkeep.order_attempts SET step = %(step)s, last_failure_at = %(last_failure_at)s
WHERE order_id = %(order_id)s AND number = %(number)s;

-- name: end_attempts
UPDATE upkeep.order_attempts SET step = 'ended' WHERE order_id = %(order_id)s AND step = 'started';

-- name: note_ended
UPDATE upkeep.order_attempts
SET step = CASE step WHEN 'started' THEN 'ended' ELSE step END, order_ended_at = now()
WHERE order_id = %(order_id)s;

-- name: note_refused_increment
UPDATE upkeep.order_attempts SET refused_increments = refused_increments + 1
WHERE order_id = %(order_id)s AND number = %(number)s;

-- name: attach_attempt
UPDATE upkeep.order_attempts SET dead_letter_id = %(entry)s
WHERE order_id = %(order_id)s AND step IN ('planned', 'counted', 'reset');

-- name: unfinished_orders
SELECT order_id FROM upkeep.order_attempts
WHERE step NOT IN ('ended', 'abandoned') AND (step <> 'started' OR %(watch_workflows)s)
UNION
SELECT item_id FROM upkeep.dead_letters
WHERE kind = 'order' AND is_open
  AND (%(watch_entries)s OR pending_decision IS NOT NULL OR details ->> 'moves_left' <> '0')
ORDER BY 1;

-- name: set_moves_left
UPDATE upkeep.dead_letters SET details = details || jsonb_build_object('moves_left', %(moves_left)s)
WHERE id = %(id)s;
