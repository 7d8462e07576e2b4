-- These read Dagster's own tables. Its columns of time have no zone, so times come from the JSON.

-- name: last_heartbeat
SELECT to_timestamp(min((body::json ->> 'timestamp')::float8)) FROM daemon_heartbeats
WHERE daemon_type IN ('SCHEDULER', 'SENSOR');

-- name: ticks
SELECT name, tick.status, now() - to_timestamp((body ->> 'timestamp')::float8) AS age,
       body ->> 'skip_reason' AS skip_reason, (body -> 'error')::text AS error
FROM (SELECT selector_id, instigator_body::json #>> '{origin,job_name}' AS name FROM instigators) instigator,
LATERAL (SELECT status, tick_body::jsonb AS body FROM job_ticks
         WHERE selector_id = instigator.selector_id ORDER BY timestamp DESC
         LIMIT CASE WHEN name = ANY (%(queue_sensors)s) THEN 30 ELSE 3 END) tick
WHERE name = ANY (%(names)s) ORDER BY age;

-- name: unstarted_runs
-- Upkeep's runs since the last one that Dagster did start. `upkeep run` has no repository.
WITH launched AS (
    SELECT id, run_id, pipeline_name, status, start_time
    FROM (SELECT * FROM runs ORDER BY id DESC LIMIT 200) recent
    WHERE (SELECT count(*) FROM run_tags
           WHERE run_id = recent.run_id AND key IN (%(job_tag)s, '.dagster/repository')) = 2
)
SELECT pipeline_name AS job, status,
       (SELECT now() - to_timestamp((event::json ->> 'timestamp')::float8) FROM event_logs
        WHERE run_id = launched.run_id ORDER BY id LIMIT 1) AS age,
       (SELECT event FROM event_logs WHERE run_id = launched.run_id
          AND (dagster_event_type = 'PIPELINE_FAILURE' OR strpos(event, 'SerializableErrorInfo') > 0)
        ORDER BY id LIMIT 1) AS failure
FROM launched
WHERE status IN ('QUEUED', 'NOT_STARTED', 'STARTING', 'FAILURE')
  AND id > (SELECT coalesce(max(id), 0) FROM launched WHERE start_time IS NOT NULL)
ORDER BY id DESC;

-- name: last_result
SELECT (SELECT value FROM run_tags WHERE run_id = runs.run_id AND key = 'result') FROM runs
WHERE pipeline_name = %(job)s AND status IN ('SUCCESS', 'FAILURE') ORDER BY id DESC LIMIT 1;
