-- name: dispatch_payload
SELECT {readable}(left(payload, %(most)s)) FROM {dispatches} {events} WHERE key = %(id)s;

-- name: order_payload
SELECT left(coalesce(
    (SELECT jsonb_pretty(content) FROM upkeep.orders WHERE order_id = %(id)s),
    (SELECT jsonb_pretty(details -> 'failure') FROM upkeep.dead_letters
     WHERE kind = 'order' AND item_id = %(id)s ORDER BY id DESC LIMIT 1)
), %(most)s);

-- name: message_payload
SELECT left(concat_ws(E'\n', 'To: ' || nullif(recipient, ''), 'Subject: ' || nullif(subject, ''),
                      E'\n' || nullif(body, '')), %(most)s)
FROM upkeep.outbox WHERE id = %(id)s;
