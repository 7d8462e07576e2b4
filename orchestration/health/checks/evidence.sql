-- name: erasure_overdue
-- Each night's run finds anew whether a hold still makes an erasure wait.
SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) AS id FROM upkeep.erasures erasure
WHERE completed_at IS NULL AND (
    state IN ('refused', 'copies_remain')
    OR (requested_at < now() - %(nightly_slack)s AND NOT EXISTS (
        SELECT FROM upkeep.audit_records
        WHERE action = 'erasure_waits' AND at > now() - %(nightly_slack)s
          AND details -> 'erasures' ? erasure.id::text
    ))
)

-- name: nearly_overdue
SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) AS id FROM upkeep.erasures
WHERE completed_at IS NULL AND requested_at + interval '1 month' < now() + %(warn_before_due)s
  AND NOT (state = 'held' AND coalesce(receipt @> '{"accepted": [{"places": ["the hold"]}]}', false))
UNION
SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) FROM upkeep.access_requests
WHERE completed_at IS NULL AND requested_at + interval '1 month' < now() + %(warn_before_due)s
UNION
SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) FROM upkeep.proposed_erasures
WHERE requested_at + interval '1 month' < now() + %(warn_before_due)s
  AND id NOT IN (SELECT id FROM upkeep.erasures)
