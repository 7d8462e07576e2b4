-- name: register
INSERT INTO upkeep.sweeps (id, run_id, alive_until) VALUES (%(sweep)s, %(run_id)s, now() + %(lease)s);

-- name: renew
UPDATE upkeep.sweeps SET alive_until = now() + %(lease)s, taking_work = %(taking_work)s,
                         is_retiring = %(is_retiring)s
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

-- name: has_crashed
SELECT EXISTS (SELECT FROM upkeep.dispatch_crashes WHERE crashes >= %(alone_after)s);

-- name: pick_after_crashes
SELECT dispatch_id, receiver, target
FROM upkeep.dispatch_crashes, LATERAL (
    SELECT receiver, target, since FROM upkeep.dispatch_queue
    WHERE dispatch_id = dispatch_crashes.dispatch_id LIMIT 1
) queued
WHERE crashes >= %(alone_after)s
  AND (receiver, target) IN (SELECT receiver, unnest(targets)
                             FROM json_to_recordset(%(wants)s) AS want (receiver text, targets text[]))
  AND NOT EXISTS (SELECT FROM upkeep.dispatch_crashes
                  WHERE crashes >= %(alone_after)s AND dispatch_id = ANY (%(unfinished)s))
ORDER BY crashes, since LIMIT 1;

-- name: pauses
-- The wanted targets may be a moment out of date, so this is asked anew for each claim.
WITH held AS (
    SELECT receiver COLLATE "C", target FROM unnest(%(receivers)s::text[]) AS receiver, upkeep.manual_pauses
    UNION
    SELECT receiver COLLATE "C", unnest(targets) COLLATE "C"
    FROM json_to_recordset(%(wants)s) AS want (receiver text, targets text[])
    WHERE receiver IN (TABLE upkeep.throttled_receivers)
    UNION
    SELECT receiver, target FROM upkeep.throttled_targets WHERE held_until > now()
)
SELECT receiver, target, NULL AS probing FROM held
UNION ALL
SELECT receiver, target,
       CASE WHEN next_probe_at > now() OR (receiver, target) IN (TABLE held) THEN NULL
            WHEN blame <> 'path' AND paused_at <= now() - %(give_up_after)s THEN 'each'
            WHEN probes > 0 THEN 'random'
            WHEN blame = 'path' THEN 'oldest'
            ELSE 'newest' END
FROM upkeep.failing_paths
WHERE kind = 'dispatch' AND receiver = ANY (%(receivers)s) AND paused_at IS NOT NULL;

-- name: pick_oldest
SELECT dispatch_id, receiver, target FROM upkeep.dispatch_queue
WHERE receiver = %(receiver)s AND target = %(target)s ORDER BY since LIMIT 1;

-- name: pick_sample
-- The row that is least like those that have failed: another URL first, and then another row.
SELECT dispatch_id, receiver, target FROM upkeep.dispatch_queue
WHERE receiver = %(receiver)s AND target = %(target)s
ORDER BY max(tried_at) OVER (PARTITION BY url_hash) NULLS FIRST, tried_at NULLS FIRST,
         CASE WHEN %(probing)s = 'random' THEN random() END, since DESC
LIMIT 1;

-- name: note_tried
UPDATE upkeep.dispatch_queue SET tried_at = now() WHERE dispatch_id = ANY (%(ids)s);

-- name: failing_routes
SELECT receiver, target FROM upkeep.failing_paths WHERE kind = 'dispatch';

-- name: throttle
INSERT INTO upkeep.throttled_targets AS known VALUES (%(receiver)s, %(target)s, now() + %(wait)s)
ON CONFLICT (receiver, target) DO UPDATE SET held_until = greatest(known.held_until, excluded.held_until);

-- name: queued_for
SELECT dispatch_id FROM upkeep.dispatch_queue
WHERE receiver = %(receiver)s AND target = %(target)s AND dispatch_id <> ALL (%(but)s)
LIMIT %(limit)s;

-- name: is_any_paused
SELECT EXISTS (SELECT FROM upkeep.failing_paths WHERE kind = 'dispatch' AND paused_at IS NOT NULL)
    OR EXISTS (SELECT FROM upkeep.manual_pauses)
    OR EXISTS (SELECT FROM upkeep.throttled_targets WHERE held_until > now());

-- name: drop_outdated
-- It names the routes that have a row with a new URL. A running sweep keeps its own rows.
WITH due AS MATERIALIZED (SELECT id, target, url_hash FROM {dispatches}
                          WHERE {is_due} AND {has_no_entry}),
dropped AS (
    DELETE FROM upkeep.dispatch_queue queued
    WHERE receiver NOT IN (SELECT receiver FROM upkeep.receiver_leases)
      AND NOT EXISTS (SELECT FROM due WHERE id = dispatch_id AND due.target = queued.target
                                        AND due.url_hash = queued.url_hash)
    RETURNING dispatch_id, receiver, target
)
SELECT DISTINCT receiver, dropped.target FROM dropped JOIN due ON id = dispatch_id;

-- name: decided_since
SELECT item_id FROM upkeep.dead_letters
WHERE kind = 'dispatch' AND item_id = ANY (%(ids)s) AND resolved_at >= %(since)s;

-- name: refund
UPDATE upkeep.dispatch_attempts SET outcome = 'path_failed'
WHERE dispatch_id = ANY (%(ids)s) AND outcome = 'failed' AND at >= %(since)s
RETURNING dispatch_id;
