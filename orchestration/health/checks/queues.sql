-- These restate each duty's condition on purpose, so that a check cannot share a rule's mistake.

-- name: dispatch_overdue
SELECT id FROM {rows} dispatch
WHERE is_inside AND resolved_at IS NULL AND coalesce(attempt_count, 1) < coalesce(max_attempts, 3)
  AND coalesce(next_retry_at, last_attempt_at, created_at, {undated}) < now() - %(dispatch_slack)s
  AND NOT EXISTS (SELECT FROM upkeep.dead_letters
                  WHERE kind = 'dispatch' AND is_open AND item_id = dispatch.id::text)

-- name: first_seen
(SELECT first_seen_at FROM upkeep.undated_dispatches WHERE dispatch_id = dispatch.id::text COLLATE "C")

-- name: note_undated
WITH undated AS (
    SELECT id::text COLLATE "C" AS id FROM {rows} dispatch
    WHERE is_inside AND resolved_at IS NULL AND last_attempt_at IS NULL
), gone AS (
    DELETE FROM upkeep.undated_dispatches WHERE NOT EXISTS (SELECT FROM undated WHERE id = dispatch_id)
)
INSERT INTO upkeep.undated_dispatches SELECT id FROM undated ON CONFLICT DO NOTHING;

-- name: exhausted_without_entry
-- A row that has only just arrived gets the time of one scheduled sweep.
SELECT id FROM {rows} dispatch
WHERE is_inside AND resolved_at IS NULL AND coalesce(attempt_count, 1) >= coalesce(max_attempts, 3)
  AND coalesce(last_attempt_at, created_at, {undated}) < now() - interval '15 minutes'
  AND NOT EXISTS (SELECT FROM upkeep.dead_letters
                  WHERE kind = 'dispatch' AND is_open AND item_id = dispatch.id::text)

-- name: outbox_stuck
-- An alert without a channel has reached its readers, in the console.
SELECT id FROM upkeep.outbox
WHERE status = 'waiting' AND created_at < now() - %(outbox_slack)s
  AND (channel NOT IN ('telegram', 'slack', 'none') OR channel = ANY (%(channels)s::text[]))

-- name: unsendable
SELECT id FROM upkeep.outbox
WHERE status IN ('waiting', 'dead')
  AND (channel <> ALL (%(channels)s::text[]) OR channel = 'mail' AND recipient = '')

-- name: neglected_dead_letters
SELECT 'DL-' || id AS id FROM upkeep.dead_letters
WHERE is_open AND created_at < now() - %(dead_letter_slack)s

-- name: files_waiting
SELECT table_name || '.' || field || ' (' || coalesce(last_error, 'not tried yet') || ')' AS id
FROM upkeep.file_removals WHERE outcome = 'waiting' AND created_at < now() - %(outbox_slack)s
