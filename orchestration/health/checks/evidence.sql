-- name: erasure_overdue
-- Each night's run finds anew whether a hold still makes an erasure wait.
SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) AS id
FROM upkeep.erasures erasure JOIN upkeep.requests USING (id)
WHERE state IN ('refused', 'copies_remain')
   OR (state IN ('open', 'held') AND erasure.requested_at < now() - %(nightly_slack)s AND NOT EXISTS (
        SELECT FROM upkeep.audit_records
        WHERE action = 'erasure_waits' AND at > now() - %(nightly_slack)s
          AND details -> 'erasures' ? erasure.id::text
    ))

-- name: nearly_overdue
SELECT 'REQ-' || left(replace(id::text, '-', ''), 10) AS id FROM upkeep.requests
WHERE completed_at IS NULL AND due_at < now() + %(warn_before_due)s
  AND NOT (state = 'held' AND coalesce(receipt @> '{"accepted": [{"places": ["the hold"]}]}', false))
