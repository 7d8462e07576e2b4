-- name: past_work
-- Two weeks of webhooks that went through in the end, and of import jobs that are gone.
WITH day AS (
    SELECT ago, now() - (24 * ago + 1) * interval '1 hour' AS at FROM generate_series(1, 13) AS ago
), sent AS (
    INSERT INTO dispatch_errors (event_type, target_workflow, attempt_count, resolved_by,
                                 created_at, last_attempt_at, next_retry_at, resolved_at)
    SELECT 'invoice.created', 'demo_flaky', 2 + (n %% (3 + ago %% 4) = 0)::integer, 'demo',
           at, at, at, at
    FROM day, generate_series(1, 18 + ago * 11 %% 23) AS n
    RETURNING id::text, attempt_count, resolved_at AS at
), work (at, job, action, table_name, key) AS (
    SELECT at, 'retry_dispatches', 'delivered', 'dispatch_errors', id FROM sent
    UNION ALL
    SELECT at - interval '5 minutes', 'retry_dispatches', 'failed', 'dispatch_errors', id FROM sent
    WHERE attempt_count > 2
    UNION ALL
    SELECT at, 'purge_import_jobs', 'purged', 'import_jobs', (9000 + 20 * ago + n)::text
    FROM day, generate_series(1, 3 + ago * 5 %% 9) AS n
), recorded AS (
    INSERT INTO upkeep.audit_records (at, job, action, table_name, keys, settings, details)
    SELECT at, job, action, table_name, array_agg(key), '{}', '{"sample": true}'
    FROM work GROUP BY 1, 2, 3, 4 ORDER BY at
    RETURNING id
), runs AS (
    INSERT INTO upkeep.audit_records (at, job, action, keys, settings, details)
    SELECT at, job, 'run', '{}', '{}', '{"sample": true}'
    FROM day, unnest(%(jobs)s::text[]) AS job ORDER BY at
    RETURNING id
)
INSERT INTO upkeep.audit_unsealed TABLE recorded UNION ALL TABLE runs;

-- name: lead_to_hold
SELECT max(id)::text FROM leads WHERE stage = 2;
