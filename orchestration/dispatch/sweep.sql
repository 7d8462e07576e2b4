-- name: register
INSERT INTO upkeep.sweeps (id, run_id, alive_until) VALUES (%(sweep)s, %(run_id)s, now() + %(lease)s);

-- name: renew
UPDATE upkeep.sweeps SET alive_until = now() + %(lease)s, taking_work = %(taking_work)s
WHERE id = %(sweep)s RETURNING last_batch;

-- name: mark_batch
UPDATE upkeep.sweeps SET last_batch = %(batch)s WHERE id = %(sweep)s;

-- name: unregister
DELETE FROM upkeep.sweeps WHERE id = %(sweep)s;

-- name: remove_dead_sweeps
-- The claims are read from the statement's snapshot, before the delete cascades to them.
WITH dead AS (
    DELETE FROM upkeep.sweeps
    WHERE id IN (SELECT id FROM upkeep.sweeps WHERE alive_until <= now() FOR UPDATE SKIP LOCKED)
    RETURNING id
)
INSERT INTO upkeep.dispatch_crashes AS known (dispatch_id, crashes)
SELECT DISTINCT unnest(claimed), 1 FROM upkeep.receiver_leases JOIN dead ON id = sweep_id
ON CONFLICT (dispatch_id) DO UPDATE SET crashes = known.crashes + 1, at = now();

-- name: lease
INSERT INTO upkeep.receiver_leases (receiver, sweep_id)
SELECT receiver, %(sweep)s FROM unnest(%(receivers)s::text[]) AS receiver ORDER BY receiver
ON CONFLICT DO NOTHING RETURNING receiver;

-- name: release
DELETE FROM upkeep.receiver_leases WHERE sweep_id = %(sweep)s AND receiver = ANY (%(receivers)s);

-- name: note_claims
UPDATE upkeep.receiver_leases
SET claimed = ARRAY(SELECT json_array_elements_text(claim.value))
FROM json_each(%(claims)s) AS claim
WHERE sweep_id = %(sweep)s AND receiver = claim.key;

-- name: pick
SELECT dispatch_id, want.receiver, target
FROM json_to_recordset(%(wants)s) AS want (receiver text, targets text[], room integer),
LATERAL (
    SELECT oldest.* FROM unnest(targets) AS wanted (target), LATERAL (
        SELECT dispatch_id, target, since FROM upkeep.dispatch_queue queued
        WHERE receiver = want.receiver AND target = wanted.target
          AND dispatch_id <> ALL (%(unfinished)s)
          AND dispatch_id NOT IN (SELECT dispatch_id FROM upkeep.dispatch_crashes
                                  WHERE crashes >= %(alone_after)s)
        ORDER BY since LIMIT room
    ) oldest
    ORDER BY since LIMIT room
) picked;

-- name: special_cases
SELECT EXISTS (SELECT FROM upkeep.failing_targets WHERE next_probe_at <= now()) AS probes,
       EXISTS (SELECT FROM upkeep.dispatch_crashes WHERE crashes >= %(alone_after)s) AS crashes;

-- name: pick_after_crashes
SELECT dispatch_id, receiver, target
FROM upkeep.dispatch_crashes, LATERAL (
    SELECT receiver, target, since FROM upkeep.dispatch_queue
    WHERE dispatch_id = dispatch_crashes.dispatch_id LIMIT 1
) queued
WHERE crashes >= %(alone_after)s AND receiver = ANY (%(receivers)s)
  AND (receiver, target) NOT IN (SELECT receiver, target FROM upkeep.failing_targets
                                 WHERE paused_at IS NOT NULL)
  AND NOT EXISTS (SELECT FROM upkeep.dispatch_crashes
                  WHERE crashes >= %(alone_after)s AND dispatch_id = ANY (%(unfinished)s))
ORDER BY crashes, since LIMIT 1;

-- name: pick_probes
SELECT dispatch_id, receiver, target, probes
FROM upkeep.failing_targets paused, LATERAL (
    SELECT dispatch_id FROM upkeep.dispatch_queue
    WHERE receiver = paused.receiver AND target = paused.target
      AND dispatch_id <> ALL (%(unfinished)s)
    ORDER BY probed_at NULLS FIRST, since LIMIT 1
) least_recently_probed
WHERE receiver = ANY (%(receivers)s) AND next_probe_at <= now();

-- name: note_probe
WITH rotated AS (UPDATE upkeep.dispatch_queue SET probed_at = now() WHERE dispatch_id = %(id)s)
UPDATE upkeep.failing_targets SET probes = probes + 1, next_probe_at = now() + %(wait)s
WHERE receiver = %(receiver)s AND target = %(target)s;

-- name: delay_probe
UPDATE upkeep.failing_targets SET next_probe_at = greatest(next_probe_at, now() + %(wait)s)
WHERE receiver = %(receiver)s AND target = %(target)s AND paused_at IS NOT NULL
RETURNING paused_at <= now() - %(give_up_after)s AS expired;

-- name: streaks
SELECT receiver, target, failures, paused_at IS NOT NULL AS paused
FROM upkeep.failing_targets WHERE receiver = ANY (%(receivers)s);

-- name: set_streak
INSERT INTO upkeep.failing_targets (receiver, target, failures)
VALUES (%(receiver)s, %(target)s, %(failures)s)
ON CONFLICT (receiver, target) DO UPDATE SET failures = excluded.failures, last_failure_at = now()
RETURNING paused_at IS NOT NULL AS paused;

-- name: end_streak
DELETE FROM upkeep.failing_targets WHERE receiver = %(receiver)s AND target = %(target)s
RETURNING paused_at IS NOT NULL AS paused;

-- name: pause
UPDATE upkeep.failing_targets SET paused_at = now(), next_probe_at = now() + %(wait)s
WHERE receiver = %(receiver)s AND target = %(target)s;

-- name: forget_idle_targets
DELETE FROM upkeep.failing_targets failing
WHERE %(all)s OR (last_failure_at < now() - %(idle)s AND NOT EXISTS (
    SELECT FROM upkeep.dispatch_queue WHERE receiver = failing.receiver AND target = failing.target
));

-- name: queued_for_target
SELECT dispatch_id FROM upkeep.dispatch_queue
WHERE receiver = %(receiver)s AND target = %(target)s LIMIT %(limit)s;

-- name: lock_rows
SELECT id, attempts, max_attempts, resolved_at IS NULL AS is_open FROM {dispatches}
WHERE key = ANY (%(ids)s) FOR NO KEY UPDATE SKIP LOCKED;

-- name: existing
SELECT id FROM {dispatches} WHERE key = ANY (%(ids)s);

-- name: store_failures
UPDATE {table} SET {assignments}
FROM json_to_recordset(%(failures)s) AS failure (
    upkeep_id text, upkeep_error text, upkeep_status integer, upkeep_wait float
)
WHERE {key} = ANY (%(ids)s) AND {key}::text = upkeep_id;

-- name: log_attempts
INSERT INTO upkeep.dispatch_attempts
    (dispatch_id, attempt, outcome, http_status, duration_ms, error, run_id)
SELECT each ->> 0, (each ->> 1)::integer, each ->> 2, (each ->> 3)::integer, (each ->> 4)::integer,
       each ->> 5, %(run_id)s
FROM jsonb_array_elements(%(attempts)s) AS each;
