-- These restate each duty's condition on purpose, so that a check cannot share a rule's mistake.

-- name: warning_overdue
SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL
  AND progress_deadline < now() + %(warn_before)s - %(nightly_slack)s
  AND (progress_warning_sent_at IS NULL OR stored_deadline > lead_warnings.deadline)

-- name: expiry_overdue
SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL
  AND progress_deadline < now() - %(nightly_slack)s
  AND (%(grace)s = interval '0'
       OR (progress_warning_sent_at < now() - %(grace)s - %(nightly_slack)s
           AND (stored_deadline > lead_warnings.deadline) IS NOT TRUE))

-- name: pseudonymization_overdue
SELECT id FROM {rows} lead LEFT JOIN upkeep.lead_warnings ON lead_key = id::text
WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
  AND protection_until < now() - %(pseudonymize_after)s - %(nightly_slack)s
  AND (expired OR progress_deadline IS NULL
       OR (progress_deadline < now() - %(nightly_slack)s
           AND (%(grace)s = interval '0'
                OR (progress_warning_sent_at < now() - %(grace)s - %(nightly_slack)s
                    AND (stored_deadline > lead_warnings.deadline) IS NOT TRUE))))

-- name: spared_as_being_worked
SELECT id FROM {rows} lead
WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
  AND protection_until < now() - %(pseudonymize_after)s AND NOT expired
  AND (progress_deadline >= now()
       OR (%(grace)s > interval '0' AND progress_deadline IS NOT NULL
           AND (progress_warning_sent_at < now() - %(grace)s) IS NOT TRUE))

-- name: kept_by_a_stopped_clock
SELECT id FROM {rows} lead
WHERE NOT converted AND clock_stopped_at IS NOT NULL AND pseudonymized_at IS NULL
  AND (expired OR protection_until < now() - %(pseudonymize_after)s)

-- name: missing_progress_deadline
SELECT id FROM {rows} lead
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL AND progress_deadline IS NULL

-- name: missing_protection_end
SELECT id FROM {rows} lead
WHERE NOT converted AND clock_stopped_at IS NULL AND pseudonymized_at IS NULL
  AND protection_until IS NULL

-- name: pseudonymized_but_personal
SELECT id FROM {rows} lead WHERE pseudonymized_at IS NOT NULL AND is_personal
