-- name: protected
NOT item.converted AND item.clock_stopped_at IS NULL AND NOT item.expired

-- name: warned
-- A warning by Upkeep counts only for the deadline that it named.
(item.progress_warning_sent_at IS NOT NULL AND NOT EXISTS (
    SELECT FROM upkeep.lead_warnings
    WHERE lead_key = item.id::text AND deadline < item.stored_deadline
))

-- name: needs_warning
{protected} AND NOT {warned}

-- name: remember_warning
INSERT INTO upkeep.lead_warnings (lead_key, deadline)
SELECT id::text, stored_deadline FROM {chosen} item
ON CONFLICT (lead_key) DO UPDATE SET deadline = excluded.deadline;

-- name: after_grace
CASE WHEN item.progress_deadline IS NOT NULL AND {warned}
     THEN greatest(item.progress_deadline, item.progress_warning_sent_at + {grace}) END

-- name: needs_pseudonym
NOT item.converted AND item.clock_stopped_at IS NULL AND item.pseudonymized_at IS NULL
AND (item.expired OR item.progress_deadline IS NULL OR {protection_ends} < %(cutoff)s)

-- name: partners
SELECT id::text, email::text, first_name::text, concat_ws(' ', first_name, last_name) AS name
FROM {users} partner WHERE partner.id = ANY (%(ids)s);

-- name: partner_match
SELECT FROM {leads} lead JOIN {users} partner ON partner.id = lead.assigned_to;

-- name: unwarned
SELECT count(*) FROM {leads} lead
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL AND progress_deadline < now()
  AND progress_warning_sent_at IS NULL;

-- name: prune_warnings
DELETE FROM upkeep.lead_warnings WHERE NOT EXISTS (SELECT FROM {leads} lead WHERE id::text = lead_key);
