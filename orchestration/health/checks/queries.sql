-- These restate each duty's condition on purpose, so that a check cannot share a rule's mistake.

-- name: summarize
WITH found AS (SELECT id::text, id::text = ANY (%(held)s::text[]) AS held FROM ({offenders}) offender)
SELECT count(*) FILTER (WHERE NOT held), ARRAY(SELECT id FROM found WHERE NOT held LIMIT %(most)s),
       count(*) FILTER (WHERE held)
FROM found;

-- name: troubles
SELECT substr(name, length(%(prefix)s) + 1) FROM upkeep.troubles WHERE name ^@ %(prefix)s ORDER BY 1;

-- name: warning_overdue
SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL
  AND progress_deadline < now() + %(warn_before)s - %(nightly_slack)s
  AND (progress_warning_sent_at IS NULL OR progress_deadline > lead_warnings.deadline)

-- name: expiry_overdue
SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL
  AND progress_deadline < now() - %(nightly_slack)s
  AND (%(grace)s = interval '0'
       OR (progress_warning_sent_at < now() - %(grace)s - %(nightly_slack)s
           AND (progress_deadline > lead_warnings.deadline) IS NOT TRUE))

-- name: pseudonymization_overdue
SELECT id FROM {rows} lead
WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
  AND protection_until < now() - %(pseudonymize_after)s - %(nightly_slack)s
  AND (NOT expired AND progress_deadline >= now() - %(nightly_slack)s) IS NOT TRUE

-- name: spared_as_being_worked
SELECT id FROM {rows} lead
WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
  AND protection_until < now() - %(pseudonymize_after)s
  AND NOT expired AND progress_deadline >= now()

-- name: missing_progress_deadline
SELECT id FROM {rows} lead
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL AND progress_deadline IS NULL

-- name: missing_protection_end
SELECT id FROM {rows} lead
WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
  AND protection_until IS NULL

-- name: pseudonymized_but_personal
SELECT id FROM {rows} lead WHERE pseudonymized_at IS NOT NULL AND (is_personal {or_related})

-- name: related_is_personal
OR lead.id IN (SELECT {link} FROM {table} WHERE {is_personal})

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

-- name: own_rule_overdue
SELECT id FROM {rows} item WHERE selected AND counts_from < now() - %(period)s - %(nightly_slack)s

-- name: active_holds
SELECT table_name || ' ' || row_key AS id FROM upkeep.active_holds

-- name: erasure_overdue
-- Each night's run finds anew whether a hold still makes an erasure wait.
SELECT id FROM upkeep.erasures erasure
WHERE completed_at IS NULL AND requested_at < now() - %(nightly_slack)s
  AND NOT EXISTS (
      SELECT FROM upkeep.audit_records
      WHERE action = 'erasure_waits' AND at > now() - %(nightly_slack)s
        AND details -> 'erasures' ? erasure.id::text
  )
