-- name: period
-- A dead letter counts for its item's duty, also if the API, an erasure or an upgrade opened it.
(SELECT id, at, (at AT TIME ZONE %(zone)s)::date AS day, action, keys, run_id, settings, details,
        CASE WHEN action <> 'dead_lettered' THEN job
             WHEN table_name = 'upkeep.outbox' THEN 'deliver_outbox'
             WHEN table_name = 'orders' AND job = 'api' THEN 'reprocess_orders'
             ELSE job END AS job
 FROM upkeep.audit_records WHERE at >= %(since)s AND at < %(until)s) record

-- name: days
-- When a run ends, all that was done so far had been due, and so had what that run left.
-- A row's last failed try and the dead letter that it leads to count as one.
WITH died AS (
    SELECT day, job, key FROM {period}, unnest(keys) AS key WHERE action = 'dead_lettered'
), tried_and_died AS (
    SELECT day, job, key FROM {period}, unnest(keys) AS key
    WHERE action = ANY (%(in_vain)s) AND (day, job) IN (SELECT day, job FROM died)
    INTERSECT TABLE died
), last_tries AS (SELECT day, job, count(*) FROM tried_and_died GROUP BY day, job)
SELECT day, job,
       coalesce(sum(rows) FILTER (WHERE action = ANY (%(done)s)), 0) AS done,
       coalesce(sum((details ->> 'late')::bigint) FILTER (WHERE action = ANY (%(done)s)), 0)::bigint AS late,
       coalesce(sum(rows) FILTER (WHERE action = 'dead_lettered'), 0) AS given_up,
       coalesce(sum(rows) FILTER (WHERE action = ANY (%(in_vain)s)), 0) - coalesce(max(last_tries.count), 0) AS in_vain,
       coalesce(max(done_so_far + (details ->> 'due')::bigint - coalesce((details ->> 'done')::bigint, 0))
                FILTER (WHERE action = 'run'), 0)::bigint AS known_due,
       bool_or(action IN ('run', 'run_failed')) AS ran,
       bool_or(action = 'run_failed') AS failed,
       coalesce(array_agg(run_id ORDER BY at)
                FILTER (WHERE action IN ('run', 'run_failed') AND run_id IS NOT NULL), '{{}}') AS runs
FROM (SELECT day, job, action, details, at, run_id, cardinality(keys) AS rows,
             coalesce(sum(cardinality(keys)) FILTER (WHERE action = ANY (%(done)s))
                      OVER (PARTITION BY day, job ORDER BY id), 0) AS done_so_far
      FROM {period}) counted
LEFT JOIN last_tries USING (day, job)
GROUP BY day, job;

-- name: left_undone
-- A row counts once, as what last happened to it: on each day, and (day NULL) in the whole period.
WITH left_once AS (
    SELECT DISTINCT job, key FROM {period}, unnest(keys) AS key WHERE action IN ('held', 'refused')
), last AS (
    SELECT job, day, (array_agg(action ORDER BY id DESC))[1] AS action
    FROM {period}, unnest(keys) AS key
    WHERE job IN (SELECT job FROM left_once) AND (job, key) IN (TABLE left_once)
      AND (action IN ('held', 'refused') OR action = ANY (%(done)s))
    GROUP BY job, key, ROLLUP (day)
)
SELECT day, job, count(*) FILTER (WHERE action = 'held'), count(*) FILTER (WHERE action = 'refused')
FROM last GROUP BY day, job;

-- name: rules
SELECT job, settings, min(day) AS first_day, max(day) AS last_day FROM {period}
WHERE action = 'run' AND settings <> '{{}}' AND job = ANY (%(duties)s)
GROUP BY job, settings ORDER BY min(at);

-- name: checks
SELECT day, key AS check, value ->> 'severity' AS severity, count(*) AS evaluations,
       count(*) FILTER (WHERE NOT (value -> 'passed')::boolean) AS failures,
       max((value -> 'count')::bigint) AS most_found
FROM {period}, jsonb_each(details) WHERE action = 'checked'
GROUP BY 1, 2, 3 ORDER BY 1, 2;

-- name: by_people
SELECT day, action, sum(cardinality(keys)) AS rows FROM {period}
WHERE action = ANY (%(actions)s) AND cardinality(keys) > 0 GROUP BY 1, 2 ORDER BY 1, 2;

-- name: installed_at
SELECT least((SELECT min(applied_at) FROM upkeep.migrations), (SELECT min(at) FROM upkeep.audit_records));
