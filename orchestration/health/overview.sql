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

-- name: activity
SELECT action, (quarter_hour AT TIME ZONE %(zone)s)::date, sum(total)::bigint FROM upkeep.activity
WHERE quarter_hour >= %(since)s AND quarter_hour < %(until)s GROUP BY 1, 2;

-- name: failing_targets
-- The totals name the few targets whose last request failed, so that the log is read only for those.
WITH failed AS MATERIALIZED (
    SELECT target, (array_agg(last_error ORDER BY at DESC))[1] AS cause, max(at) AS last_at,
           greatest(max(at) FILTER (WHERE outcome = 'delivered'), now() - interval '1 day') AS since
    FROM upkeep.target_totals
    WHERE outcome IN ('delivered', 'failed', 'unusable') AND target NOT IN (
        SELECT target FROM upkeep.manual_pauses
        UNION SELECT target FROM upkeep.failing_paths WHERE kind = 'dispatch' AND paused_at IS NOT NULL
    ) GROUP BY target
), last_failed AS (SELECT * FROM failed WHERE last_at > since)
SELECT target, cause, count(*) AS failures, last_at
FROM last_failed JOIN upkeep.dispatch_attempts USING (target)
WHERE at > since AND at > (SELECT min(since) FROM last_failed) AND outcome IN ('failed', 'unusable')
GROUP BY target, cause, last_at HAVING count(*) > 1 ORDER BY failures DESC, target;
