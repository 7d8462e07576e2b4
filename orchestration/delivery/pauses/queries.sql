-- name: state
SELECT failing_since, failures, counted, cause, blame, paused_at, is_confirmed, probes, next_probe_at
FROM upkeep.failing_paths WHERE kind = %(kind)s AND receiver = %(receiver)s AND target = %(target)s

-- name: lock_state
{state} FOR UPDATE;

-- name: all_pauses
-- A person's reason may name somebody, so it has a column of its own, which lists leave out.
SELECT kind, target, receiver, cause, NULL AS reason, paused_at, NULL AS paused_by, next_probe_at
FROM upkeep.failing_paths WHERE paused_at IS NOT NULL
UNION ALL
SELECT 'dispatch', target, NULL, 'paused by ' || paused_by, reason, paused_at, paused_by, NULL
FROM upkeep.manual_pauses

-- name: list_pauses
SELECT kind, target, receiver, cause, paused_at, paused_by, next_probe_at FROM ({pauses}) pause
WHERE kind = ANY (%(kinds)s) ORDER BY paused_at;

-- name: store
INSERT INTO upkeep.failing_paths (kind, receiver, target, failing_since, failures, counted, cause,
                                  blame, paused_at, is_confirmed, probes, next_probe_at)
VALUES (%(kind)s, %(receiver)s, %(target)s, %(failing_since)s, %(failures)s, %(counted)s, %(cause)s,
        %(blame)s, %(paused_at)s, %(is_confirmed)s, %(probes)s, %(next_probe_at)s)
ON CONFLICT (kind, receiver, target) DO UPDATE
SET failing_since = excluded.failing_since, failures = excluded.failures, counted = excluded.counted,
    cause = excluded.cause, blame = excluded.blame, paused_at = excluded.paused_at,
    is_confirmed = excluded.is_confirmed, probes = excluded.probes,
    next_probe_at = excluded.next_probe_at;

-- name: forget
DELETE FROM upkeep.failing_paths
WHERE kind = %(kind)s AND receiver = %(receiver)s AND target = %(target)s
RETURNING is_confirmed;

-- name: probe_now
UPDATE upkeep.failing_paths SET next_probe_at = now()
WHERE kind = %(kind)s AND receiver = %(receiver)s AND target = %(target)s AND paused_at IS NOT NULL;

-- name: causes
SELECT item_id, cause FROM upkeep.uncounted_failures
WHERE kind = %(kind)s AND item_id = ANY (%(item_ids)s)
  AND receiver = %(receiver)s AND target = %(target)s;

-- name: note_uncounted
INSERT INTO upkeep.uncounted_failures (kind, item_id, receiver, target, cause)
SELECT %(kind)s, key, %(receiver)s, %(target)s, value FROM json_each_text(%(causes)s)
ON CONFLICT (kind, item_id) DO UPDATE
SET receiver = excluded.receiver, target = excluded.target, cause = excluded.cause, at = excluded.at;

-- name: forget_uncounted
DELETE FROM upkeep.uncounted_failures
WHERE kind = %(kind)s AND receiver = %(receiver)s AND target = %(target)s;

-- name: least_recently_tried
SELECT given.item_id FROM unnest(%(item_ids)s::text[]) WITH ORDINALITY AS given (item_id, place)
LEFT JOIN upkeep.uncounted_failures tried ON kind = %(kind)s AND tried.item_id = given.item_id
ORDER BY tried.at NULLS FIRST, place DESC;
