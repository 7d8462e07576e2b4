-- name: items
-- A workflow's own words could quote a customer, so the reason is left out, and an odd status too.
SELECT 'order' AS kind, order_id COLLATE "C" AS item_id,
       {target} COLLATE "C" AS target,
       coalesce(substring(failure_status FROM {plain_code}), 'unknown') AS cause,
       '' AS error, retry_count::bigint AS attempts, failed_at AS since,
       NULL::timestamptz AS next_attempt_at, false AS is_paused
FROM upkeep.orders WHERE status IN ('failed', 'retry_scheduled')

-- name: restarts
SELECT number, step, substring(failure ->> 'failureStatus' FROM %(plain_code)s) AS cause,
       created_at AS at
FROM upkeep.order_attempts WHERE order_id = %(order_id)s ORDER BY number;
