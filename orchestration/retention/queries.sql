-- name: protected
NOT item.converted AND item.clock_stopped_at IS NULL AND NOT item.expired

-- name: warned
-- A warning by Upkeep counts only for the deadline that it named.
(item.progress_warning_sent_at IS NOT NULL AND NOT EXISTS (
    SELECT FROM upkeep.lead_warnings
    WHERE lead_key = item.id::text AND deadline < item.progress_deadline
))

-- name: needs_warning
{protected} AND NOT {warned}

-- name: remember_warning
INSERT INTO upkeep.lead_warnings (lead_key, deadline)
SELECT id::text, progress_deadline FROM {items} item WHERE id = ANY (%(keys)s)
ON CONFLICT (lead_key) DO UPDATE SET deadline = excluded.deadline;

-- name: after_grace
CASE WHEN item.progress_deadline IS NOT NULL AND {warned}
     THEN greatest(item.progress_deadline, item.progress_warning_sent_at + {grace}) END

-- name: needs_pseudonym
NOT item.converted AND item.clock_stopped_at IS NULL AND item.pseudonymized_at IS NULL
AND (item.expired OR item.progress_deadline IS NULL OR item.progress_deadline < %(cutoff)s)

-- name: is_due
({condition}) AND {clock} < %(cutoff)s::timestamptz - {period}

-- name: python_time
CASE WHEN {time} BETWEEN '0002-01-01' AND '9998-01-01' THEN {time}::timestamptz END

-- name: not_a_pseudonym
(strpos({column}, '@') > 0
 OR NOT ({column} ^@ 'sha256:' OR {column} ^@ 'hmac-sha256:' OR {column} ^@ 'erased#'))

-- name: all_due
SELECT item.id::text AS key, (least(greatest({clock}::timestamptz, '2000-01-01') + {period}, %(cutoff)s) AT TIME ZONE %(zone)s)::date AS due_on FROM {items} item WHERE {is_due} ORDER BY {clock}, item.id;

-- name: read_due
SELECT item.id::text AS key, {clock} < (SELECT now() - {period} - %(slack)s) AS is_late, (least(greatest({clock}::timestamptz, '2000-01-01') + {period}, %(cutoff)s) AT TIME ZONE %(zone)s)::date AS due_on {reads}
FROM {items} item WHERE item.id = ANY (%(keys)s) AND ({is_due}) IS TRUE

-- name: still_due
SELECT item.id::text FROM {items} item WHERE item.id = ANY (%(keys)s) AND ({is_due}) IS TRUE;

-- name: unfinished
SELECT true FROM {items} item
WHERE item.id = ANY (%(keys)s) AND (item.unscrubbed OR {is_due}) LIMIT 1;

-- name: partners
SELECT id::text, email::text, first_name::text, concat_ws(' ', first_name, last_name) AS name
FROM {users} partner WHERE partner.id = ANY (%(ids)s);

-- name: partner_match
SELECT FROM {leads} lead JOIN {users} partner ON partner.id = lead.assigned_to;

-- name: held_keys
SELECT table_name, array_agg(DISTINCT row_key) AS keys FROM upkeep.active_holds GROUP BY table_name;

-- name: place_hold
INSERT INTO upkeep.holds (table_name, row_key, reason, placed_by, ends_at)
VALUES (%(table)s, %(key)s, %(reason)s, %(by)s, %(ends_at)s) RETURNING *;

-- name: release_hold
UPDATE upkeep.holds SET released_at = now(), released_by = %(by)s
WHERE id::text = %(id)s AND released_at IS NULL RETURNING *;

-- name: list_holds
SELECT *, id IN (SELECT id FROM upkeep.active_holds) AS active FROM upkeep.holds
WHERE %(all)s OR id IN (SELECT id FROM upkeep.active_holds) ORDER BY placed_at;

-- name: restore_holds
INSERT INTO upkeep.holds AS known
SELECT * FROM json_populate_recordset(NULL::upkeep.holds, %(holds)s)
ON CONFLICT (id) DO UPDATE SET released_at = excluded.released_at, released_by = excluded.released_by
WHERE known.released_at IS NULL AND excluded.released_at IS NOT NULL
RETURNING id::text;

-- name: addresses
SELECT item.id::text AS key, item.address::text, item.pseudonymized_at IS NOT NULL AS pseudonymized,
       {registered_at} AS registered_at
FROM {items} item WHERE item.address IS NOT NULL;

-- name: mentions
SELECT {key}::text AS key, {column}::text AS text FROM {table}
WHERE strpos({column}::text, '@') > 0 OR strpos({column}::text, 'sha256:') > 0;

-- name: request_erasure
INSERT INTO upkeep.erasures (id, key_id, fingerprints, requested_by, requested_at)
SELECT id, key_id, fingerprints, requested_by, requested_at
FROM json_populate_recordset(NULL::upkeep.erasures, %(erasures)s)
ON CONFLICT (id) DO UPDATE SET completed_at = NULL;

-- name: erasures
SELECT id, key_id, fingerprints, requested_by, requested_at FROM upkeep.erasures
WHERE %(all)s OR completed_at IS NULL ORDER BY requested_at;

-- name: complete_erasures
UPDATE upkeep.erasures SET completed_at = now() WHERE id = ANY (%(ids)s) AND completed_at IS NULL;

-- name: erase_messages
UPDATE upkeep.outbox
SET recipient = '', subject = '', body = '', summary = '',
    status = CASE WHEN status IN ('waiting', 'dead') THEN 'cancelled' ELSE status END,
    finished_at = coalesce(finished_at, now())
WHERE (id = ANY (%(ids)s::bigint[]) OR (about_table = %(table)s AND about_key = ANY (%(keys)s)))
  AND (body <> '' OR recipient <> '')
RETURNING id::text;

-- name: erase_events
UPDATE upkeep.events
SET payload = jsonb_strip_nulls(jsonb_build_object('leadId', payload -> 'leadId', 'erased', true))
WHERE (id = ANY (%(ids)s::bigint[]) OR (about_table = %(table)s AND about_key = ANY (%(keys)s)))
  AND NOT payload ? 'erased';

-- name: erase_notes
UPDATE upkeep.dead_letter_history SET notes = '[erased]' WHERE id = ANY (%(ids)s::bigint[]);

-- name: erase_answers
DELETE FROM upkeep.idempotency_keys WHERE key = ANY (%(ids)s);
