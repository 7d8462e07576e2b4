-- name: dead
SELECT id AS number, kind, item_id, target, cause, error, attempts, created_at AS since,
       NULL::timestamptz AS next_attempt_at, resolution, false AS is_paused
FROM upkeep.dead_letters WHERE is_open = %(is_open)s

-- name: failing_orders
-- A workflow's own words could quote a customer, so the reason is left out, and an odd status too.
SELECT NULL::bigint AS number, 'order' AS kind, order_id COLLATE "C" AS item_id,
       {target} COLLATE "C" AS target,
       coalesce(substring(failure_status FROM {plain_code}), 'unknown') AS cause,
       '' AS error, retry_count::bigint AS attempts, failed_at AS since,
       NULL::timestamptz AS next_attempt_at, NULL AS resolution, false AS is_paused
FROM upkeep.orders WHERE status IN ('failed', 'retry_scheduled')

-- name: failing_messages
SELECT NULL, 'outbox', id::text, channel, coalesce({lack}, last_error), '', attempts, created_at,
       CASE WHEN {lack} IS NULL THEN next_attempt_at END, NULL, false
FROM upkeep.outbox
WHERE status = 'waiting'
  AND CASE WHEN {lack} IS NULL THEN last_error IS NOT NULL ELSE NOT {is_alert} END

-- name: failing_dispatches
-- The application's own error text could hold anything, so only its status can stand for the cause.
SELECT NULL, 'dispatch', id, dispatch.target,
       coalesce(substring(path.cause FROM '^HTTP [0-9]+'), path.cause, 'HTTP ' || last.http_status,
                last.error, 'HTTP ' || dispatch.http_status,
                CASE attempts WHEN 0 THEN 'not sent yet' ELSE 'not retried yet' END),
       coalesce(path.cause, last.error, ''), attempts,
       CASE WHEN isfinite(created_at) THEN created_at::timestamptz END,
       CASE WHEN isfinite(next_retry_at) THEN next_retry_at::timestamptz END, NULL,
       path.cause IS NOT NULL OR dispatch.target IN (SELECT target FROM upkeep.manual_pauses)
FROM {dispatches}
LEFT JOIN (SELECT dispatch_id, cause FROM upkeep.failing_paths JOIN upkeep.dispatch_queue USING (receiver, target)
           WHERE kind = 'dispatch' AND paused_at IS NOT NULL) path ON path.dispatch_id = dispatch.id
LEFT JOIN LATERAL (SELECT http_status, error FROM upkeep.dispatch_attempts
                   WHERE dispatch_id = dispatch.id AND outcome NOT IN ('repeated', 'delivered')
                   ORDER BY at DESC LIMIT 1) last ON true
WHERE is_open AND {has_no_entry}

-- name: matching
SELECT * FROM ({items}) item WHERE {tests}

-- name: anything
true

-- name: has_kind
kind = %(kind)s

-- name: has_target
target = %(target)s

-- name: has_cause
cause = %(cause)s

-- name: has_text
-- Folding only ASCII letters is several times faster than ILIKE.
-- Pages show a cause with spaces in place of its underscores.
strpos(lower(concat_ws(' ', 'DL-' || number, kind, item_id, target, cause, replace(cause, '_', ' '), error)
             COLLATE "C"), lower(%(text)s COLLATE "C")) > 0

-- name: has_numbers
number = ANY (%(numbers)s)

-- name: has_up_to_number
number <= %(up_to_number)s

-- name: dead_listing
-- An index finds the page, so keeping all that match would only cost time.
WITH matching AS NOT MATERIALIZED ({matching}),
     page AS (SELECT * FROM matching ORDER BY number DESC LIMIT %(limit)s OFFSET %(offset)s)
SELECT ({groups}), (SELECT json_agg(page ORDER BY number DESC) FROM page);

-- name: failing_listing
-- Telling failing rows from dead ones is the costly part, and is done once.
WITH matching AS MATERIALIZED ({matching}),
     page AS (SELECT * FROM matching ORDER BY since DESC NULLS LAST, item_id
              LIMIT %(limit)s OFFSET %(offset)s)
SELECT ({groups}), (SELECT json_agg(page ORDER BY since DESC NULLS LAST, item_id) FROM page);

-- name: groups
SELECT json_agg(grouped ORDER BY count DESC, kind, target, cause)
FROM (SELECT kind, target, cause, count(*), max(number) AS newest_number FROM matching
      GROUP BY kind, target, cause) grouped

-- name: one
SELECT * FROM ({items}) item WHERE kind = %(kind)s AND item_id = %(item_id)s;

-- name: entries
SELECT * FROM upkeep.dead_letters WHERE id IN (SELECT number FROM ({matching}) matching)
ORDER BY id LIMIT %(limit)s;

-- name: restarts
SELECT number, step, substring(failure ->> 'failureStatus' FROM %(plain_code)s) AS cause,
       created_at AS at
FROM upkeep.order_attempts WHERE order_id = %(order_id)s ORDER BY number;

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
