-- name: log
WITH line AS MATERIALIZED (
    SELECT each ->> 0 AS dispatch_id, (each ->> 1) COLLATE "C" AS target,
           (each ->> 2) COLLATE "C" AS receiver, (each ->> 3)::integer AS attempt,
           (each ->> 4) COLLATE "C" AS outcome, (each ->> 5)::integer AS duration_ms,
           (each ->> 6)::integer AS http_status, each ->> 7 AS error, each ->> 8 AS answer
    FROM jsonb_array_elements(%(lines)s) AS each
), logged AS (
    INSERT INTO upkeep.dispatch_attempts
        (dispatch_id, target, attempt, outcome, duration_ms, http_status, error, answer, run_id)
    SELECT dispatch_id, target, attempt, outcome, duration_ms, http_status, error, answer, %(run_id)s
    FROM line
)
INSERT INTO upkeep.target_totals AS total (target, receiver, outcome, requests, milliseconds, last_error)
SELECT target, receiver, outcome, count(*), sum(duration_ms), max(error) FROM line GROUP BY 1, 2, 3
ON CONFLICT (target, receiver, outcome) DO UPDATE
SET requests = total.requests + excluded.requests,
    milliseconds = total.milliseconds + excluded.milliseconds,
    last_error = excluded.last_error, at = excluded.at;

-- name: attempts_of
SELECT attempt, at, outcome, http_status, duration_ms, error, run_id, answer
FROM upkeep.dispatch_attempts WHERE dispatch_id = %(id)s ORDER BY at, outcome <> 'repeated';

-- name: totals
SELECT target, outcome, sum(requests)::bigint AS requests, sum(milliseconds)::bigint AS milliseconds
FROM upkeep.target_totals GROUP BY target, outcome ORDER BY min(first_at), target;
