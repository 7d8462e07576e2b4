-- name: last_runs
SELECT last.* FROM unnest(%(jobs)s::text[]) AS wanted (job), LATERAL (
    SELECT job, at, run_id, action = 'run_failed' AS failed FROM upkeep.audit_records
    WHERE job = wanted.job AND action IN ('run', 'run_failed') ORDER BY at DESC LIMIT 1
) last;

-- name: last_results
-- A record has only the checks that one run looked at, and all of them run each hour.
SELECT DISTINCT ON (key) key AS name, (value ->> 'passed')::boolean AS passed,
       (value ->> 'count')::bigint AS count, value ->> 'error' AS error, at, run_id
FROM (SELECT * FROM upkeep.audit_records WHERE action = 'checked' ORDER BY at DESC LIMIT 100) recent,
     jsonb_each(details)
ORDER BY key, at DESC;

-- name: pauses
SELECT DISTINCT ON (kind, target) * FROM (
    SELECT kind, target, cause, paused_at FROM upkeep.failing_paths WHERE paused_at IS NOT NULL
    UNION ALL
    SELECT 'dispatch', target, 'paused by ' || paused_by, paused_at FROM upkeep.manual_pauses
) pause ORDER BY kind, target, paused_at;

-- name: activity
SELECT action, (quarter_hour AT TIME ZONE %(zone)s)::date, sum(total)::bigint FROM upkeep.activity
WHERE quarter_hour >= %(since)s AND quarter_hour < %(until)s GROUP BY 1, 2;
