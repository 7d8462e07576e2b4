-- name: is_failing
is_open AND {has_no_entry} AND (%(target)s::text IS NULL OR target = %(target)s)

-- name: has_id
key = %(id)s

-- name: count
SELECT count(*) FROM {dispatches} WHERE {which};

-- name: view
-- The application's own error text could hold anything, so the cause comes from Upkeep's log.
SELECT page.id, target, event_type, origin AS receiver, attempts AS attempt_count, max_attempts,
       CASE WHEN resolved_at IS NOT NULL THEN 'resolved'
            WHEN entry.id IS NOT NULL THEN 'dead'
            WHEN is_inside IS NOT TRUE AND last.outcome = 'delivered' THEN 'resolved'
            WHEN is_inside IS NOT TRUE THEN 'outside_filter'
            WHEN attempts >= max_attempts THEN 'exhausted'
            WHEN target IN (SELECT target FROM upkeep.manual_pauses) OR EXISTS (
                SELECT FROM upkeep.dispatch_queue JOIN upkeep.failing_paths USING (receiver, target)
                WHERE dispatch_id = page.id AND kind = 'dispatch' AND paused_at IS NOT NULL
            ) THEN 'paused'
            WHEN next_retry_at > now() THEN 'scheduled'
            ELSE 'due' END AS state,
       CASE WHEN last.at IS NULL THEN page.http_status ELSE last.http_status END AS last_status,
       last.error AS last_cause, 'DL-' || entry.id AS dead_letter,
       CASE WHEN isfinite(next_retry_at) THEN next_retry_at::timestamptz END AS next_retry_at,
       CASE WHEN isfinite(created_at) THEN created_at::timestamptz END AS created_at
FROM (SELECT * FROM {dispatches} WHERE {which}
      ORDER BY created_at, id LIMIT %(limit)s OFFSET %(offset)s) page
LEFT JOIN LATERAL (
    SELECT id FROM upkeep.dead_letters
    WHERE kind = 'dispatch' AND dead_letters.is_open AND item_id = page.id COLLATE "default"
) entry ON true
LEFT JOIN LATERAL (
    SELECT at, outcome, http_status, error FROM upkeep.dispatch_attempts
    WHERE dispatch_id = page.id AND outcome <> 'repeated' ORDER BY at DESC LIMIT 1
) last ON true
ORDER BY page.created_at, page.id;

-- name: scheduled_ids
SELECT id FROM {dispatches} WHERE is_open AND next_retry_at > now() AND target = %(target)s;

-- name: scheduled
SELECT id FROM {dispatches}
WHERE key = ANY (%(ids)s) AND is_open AND attempts < max_attempts
  AND next_retry_at > now() AND {has_no_entry};
