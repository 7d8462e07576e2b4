-- name: loads
SELECT name,
       CASE WHEN name IN (SELECT target FROM upkeep.manual_pauses) THEN 'paused_by_hand'
            WHEN name IN (SELECT target FROM upkeep.failing_paths
                          WHERE kind = 'dispatch' AND paused_at IS NOT NULL) THEN 'paused'
            ELSE 'sending' END AS state,
       sum(due)::bigint AS backlog, sum(scheduled)::bigint AS scheduled,
       coalesce(extract(epoch FROM now() - min(due_since)), 0)::float AS oldest_due_seconds,
       sum(dead)::bigint AS open_dead_letters
FROM (
    SELECT target, ({is_due})::integer, (next_retry_at > now() IS TRUE)::integer,
           CASE WHEN {is_due} AND isfinite(coalesce(next_retry_at, created_at))
                THEN coalesce(next_retry_at, created_at)::timestamptz END, 0
    FROM {dispatches} WHERE is_open AND {has_no_entry}
    UNION ALL
    SELECT target COLLATE "C", 0, 0, NULL, count(*) FROM upkeep.dead_letters
    WHERE kind = 'dispatch' AND is_open GROUP BY target
    UNION ALL
    SELECT target, 0, 0, NULL, 0 FROM (
        SELECT target FROM upkeep.target_totals
        UNION SELECT target FROM upkeep.manual_pauses
        UNION SELECT target FROM upkeep.failing_paths WHERE kind = 'dispatch'
        UNION SELECT unnest(%(declared)s::text[])
    ) known
) part (name, due, scheduled, due_since, dead)
WHERE %(name)s::text IS NULL OR name = %(name)s
GROUP BY name

-- name: targets
SELECT load.*, coalesce(pauses, '[]') AS pauses, coalesce(requests, 0) AS requests, success_rate,
       durations[1] AS median_ms, durations[2] AS p95_ms, last_cause, last_failure_at
FROM ({loads}) load
LEFT JOIN (
    SELECT target AS name, json_agg(pause ORDER BY paused_by, receiver) AS pauses FROM (
        SELECT target, receiver, coalesce(reason, cause) AS cause, paused_at, paused_by, next_probe_at
        FROM ({pauses}) pause WHERE kind = 'dispatch'
    ) pause GROUP BY target
) paused USING (name)
LEFT JOIN (
    SELECT target AS name, count(*) AS requests, avg((error IS NULL)::integer)::float AS success_rate,
           percentile_disc(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY duration_ms) AS durations
    FROM upkeep.dispatch_attempts
    WHERE at > now() - %(recent)s AND outcome NOT IN ('repeated', 'unusable')
      AND (%(name)s::text IS NULL OR target = %(name)s)
    GROUP BY target
) recent USING (name)
LEFT JOIN (
    SELECT DISTINCT ON (target) target AS name, last_error AS last_cause, at AS last_failure_at
    FROM upkeep.target_totals WHERE last_error IS NOT NULL AND outcome <> 'repeated'
    ORDER BY target, at DESC
) failed USING (name)
ORDER BY state = 'sending', backlog DESC, name;

-- name: has_any_row
SELECT EXISTS (SELECT FROM {dispatches} WHERE target = %(name)s);

-- name: pause
INSERT INTO upkeep.manual_pauses (target, reason, paused_by) VALUES (%(name)s, %(reason)s, %(by)s)
ON CONFLICT DO NOTHING;

-- name: resume
DELETE FROM upkeep.manual_pauses WHERE target = %(name)s;

-- name: is_paused_by_hand
SELECT EXISTS (SELECT FROM upkeep.manual_pauses WHERE target = %(name)s);

-- name: paused_receivers
SELECT receiver FROM upkeep.failing_paths
WHERE kind = 'dispatch' AND target = %(name)s AND paused_at IS NOT NULL ORDER BY receiver;

-- name: unthrottle
DELETE FROM upkeep.throttled_targets WHERE target = %(name)s;
