-- These restate each duty's condition on purpose, so that a check cannot share a rule's mistake.

-- name: archival_overdue
SELECT id FROM {rows} import
WHERE completed AND NOT archived AND ttl_expires_at < now() - %(nightly_slack)s

-- name: purge_overdue
SELECT id FROM {rows} import
WHERE archived AND archived_at < now() - %(purge_after)s - %(nightly_slack)s

-- name: missing_time_to_live
SELECT id FROM {rows} import WHERE completed AND NOT archived AND ttl_expires_at IS NULL

-- name: missing_archival_time
SELECT id FROM {rows} import WHERE archived AND archived_at IS NULL

-- name: failed_or_stuck
SELECT id FROM {rows} import
WHERE (failed OR running) AND coalesce(created_at, '-infinity') < now() - %(import_slack)s
