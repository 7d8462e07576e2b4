-- name: failing
SELECT * FROM {dispatches} WHERE is_open AND {has_no_entry}

-- name: of_target
SELECT * FROM ({rows}) failing WHERE %(target)s::text IS NULL OR target = %(target)s

-- name: with_id
SELECT * FROM {dispatches} WHERE key = %(id)s LIMIT 1

-- name: view
-- The application's own error text could hold anything, so the cause comes from Upkeep's log.
-- The dead letter is a subquery, so that a list which does not show it does not pay for it.
SELECT dispatch.id, dispatch.target, event_type, origin AS receiver, attempts AS attempt_count, max_attempts,
       CASE WHEN resolved_at IS NOT NULL THEN 'resolved'
            WHEN {entry} IS NOT NULL THEN 'dead'
            WHEN is_inside IS NOT TRUE AND last.outcome = 'delivered' THEN 'resolved'
            WHEN is_inside IS NOT TRUE THEN 'outside_filter'
            WHEN attempts >= max_attempts THEN 'exhausted'
            WHEN is_paused THEN 'paused'
            WHEN next_retry_at > now() THEN 'scheduled'
            ELSE 'due' END AS state,
       CASE WHEN last.at IS NULL THEN dispatch.http_status ELSE last.http_status END AS last_status,
       last.error AS last_cause, last.outcome AS last_outcome, 'DL-' || {entry} AS dead_letter,
       is_paused, path.cause AS cause_of_pause,
       CASE WHEN isfinite(next_retry_at) THEN next_retry_at::timestamptz END AS next_retry_at,
       CASE WHEN isfinite(created_at) THEN created_at::timestamptz END AS created_at
FROM ({rows}) dispatch
LEFT JOIN (
    SELECT dispatch_id, cause FROM upkeep.failing_paths JOIN upkeep.dispatch_queue USING (receiver, target)
    WHERE kind = 'dispatch' AND paused_at IS NOT NULL
) path ON path.dispatch_id = dispatch.id
CROSS JOIN LATERAL (
    SELECT path.cause IS NOT NULL OR dispatch.target IN (SELECT target FROM upkeep.manual_pauses) AS is_paused
) pause
LEFT JOIN LATERAL (
    SELECT at, outcome, http_status, error FROM upkeep.dispatch_attempts
    WHERE dispatch_id = dispatch.id AND outcome <> 'repeated' ORDER BY at DESC LIMIT 1
) last ON true

-- name: entry
(SELECT id FROM upkeep.dead_letters
 WHERE kind = 'dispatch' AND dead_letters.is_open AND item_id = dispatch.id COLLATE "default")

-- name: items
SELECT 'dispatch', id, target,
       coalesce(substring(cause_of_pause FROM '^HTTP [0-9]+'), cause_of_pause,
                CASE WHEN last_outcome IS DISTINCT FROM 'delivered' THEN 'HTTP ' || last_status END, last_cause,
                CASE attempt_count WHEN 0 THEN 'not sent yet' ELSE 'not retried yet' END),
       coalesce(cause_of_pause, last_cause, ''), attempt_count, created_at, next_retry_at, is_paused
FROM ({view}) dispatch

-- name: scheduled_ids
SELECT id FROM {dispatches} WHERE is_open AND next_retry_at > now() AND target = %(target)s;

-- name: scheduled
SELECT id FROM {dispatches}
WHERE key = ANY (%(ids)s) AND is_open AND attempts < max_attempts
  AND next_retry_at > now() AND {has_no_entry};
