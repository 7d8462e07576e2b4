-- These restate each duty's condition on purpose, so that a check cannot share a rule's mistake.

-- name: dispatch_overdue
SELECT id FROM {rows} dispatch
WHERE is_inside AND resolved_at IS NULL AND coalesce(attempt_count, 1) < coalesce(max_attempts, 3)
  AND coalesce(next_retry_at, last_attempt_at, created_at, '-infinity') < now() - %(dispatch_slack)s
  AND NOT EXISTS (SELECT FROM upkeep.dead_letters
                  WHERE kind = 'dispatch' AND is_open AND item_id = dispatch.id::text)

-- name: exhausted_without_entry
-- A row that has only just arrived gets the time of one scheduled sweep.
SELECT id FROM {rows} dispatch
WHERE is_inside AND resolved_at IS NULL AND coalesce(attempt_count, 1) >= coalesce(max_attempts, 3)
  AND coalesce(last_attempt_at, created_at, '-infinity') < now() - interval '15 minutes'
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
