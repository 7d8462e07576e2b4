-- name: identifier_values
SELECT {key}, {value},
       CASE WHEN ({created})::timestamptz BETWEEN '0002-01-01' AND '9998-01-01'
            THEN ({created})::timestamptz END
FROM {table} WHERE {where} AND {value} COLLATE "C" ~* %(pattern)s;

-- name: row_digests
SELECT {key}, encode(sha256(convert_to(upkeep_row::text, 'UTF8')), 'hex')
FROM {table} upkeep_row WHERE {chosen};

-- name: open_requests
-- An obligations file in an older format has erasures, and no requests.
INSERT INTO upkeep.requests (id, type, identifier_kind, requested_by, requested_at, due_on, due_at, state)
SELECT id, 'erasure', identifier_kind, requested_by, requested_at, requested_at + interval '1 month',
       requested_at + interval '1 month', 'open'
FROM json_populate_recordset(NULL::upkeep.erasures, %(erasures)s)
WHERE id NOT IN (SELECT id FROM upkeep.erasures)
ON CONFLICT (id) DO UPDATE SET state = 'open', completed_at = NULL, receipt = '{}', run_id = NULL;

-- name: register_erasures
INSERT INTO upkeep.erasures AS known
    (id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints)
SELECT id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints
FROM json_populate_recordset(NULL::upkeep.erasures, %(erasures)s)
ON CONFLICT (id) DO UPDATE
SET fingerprints = ARRAY(SELECT DISTINCT unnest(known.fingerprints || excluded.fingerprints));

-- name: erasures_about
SELECT id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints
FROM upkeep.erasures
WHERE identifier_kind = %(kind)s AND fingerprints && %(fingerprints)s::text[] ORDER BY requested_at;

-- name: erasures
SELECT id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints
FROM upkeep.erasures
WHERE %(all)s OR id IN (SELECT id FROM upkeep.requests WHERE state NOT IN ('done', 'unconfirmed'))
ORDER BY requested_at;

-- name: add_fingerprints
UPDATE upkeep.erasures SET fingerprints = ARRAY(SELECT DISTINCT unnest(fingerprints || %(more)s::text[]))
WHERE id = %(id)s;

-- name: clock
SELECT clock_timestamp();

-- name: forget_hints
WITH files AS (UPDATE upkeep.file_removals SET value = '' WHERE request = %(id)s)
UPDATE upkeep.erasures SET hints = '{}', notes = '{}' WHERE id = %(id)s;

-- name: unfinished_before
SELECT earlier.id
FROM upkeep.requests own JOIN upkeep.erasures begun USING (id),
     upkeep.requests earlier JOIN upkeep.erasures begun_earlier USING (id)
WHERE own.id = %(id)s AND earlier.state = ANY (%(states)s::text[]) AND begun_earlier.requested_at < begun.requested_at
  AND begun_earlier.identifier_kind = own.identifier_kind AND begun_earlier.fingerprints && own.fingerprints;

-- name: has_fingerprint
SELECT EXISTS (SELECT FROM upkeep.erasures WHERE fingerprints && %(fingerprints)s::text[]);

-- name: call_off
DELETE FROM upkeep.erasures WHERE id = %(id)s;

-- name: erase_messages
UPDATE upkeep.outbox
SET recipient = '', subject = '', body = '', summary = '', about_key = NULL,
    status = CASE WHEN status IN ('waiting', 'dead') THEN 'cancelled' ELSE status END,
    finished_at = coalesce(finished_at, now())
WHERE id = ANY (%(ids)s::bigint[]) AND (body <> '' OR recipient <> '')
RETURNING id::text;

-- name: erase_events
-- The id of the row that an event is about stays, under whatever name it has.
UPDATE upkeep.events
SET payload = jsonb_build_object('erased', true) || coalesce(
    (SELECT jsonb_object_agg(key, value) FROM jsonb_each(payload)
     WHERE key ~ 'Id$' AND value #>> '{}' = about_key), '{}')
WHERE id = ANY (%(ids)s::bigint[]) AND NOT payload ? 'erased'
RETURNING id::text;

-- name: erase_in_holds
UPDATE upkeep.holds SET {column} = '[erased]'
WHERE id = ANY (%(ids)s::uuid[]) AND id NOT IN (SELECT id FROM upkeep.active_holds)
RETURNING id::text;

-- name: erase_notes
UPDATE upkeep.dead_letter_history SET notes = '[erased]' WHERE id = ANY (%(ids)s::bigint[])
RETURNING id::text;

-- name: erase_stored_answers
DELETE FROM upkeep.idempotency_keys WHERE key = ANY (%(ids)s) RETURNING key;

-- name: erase_kept_answers
UPDATE upkeep.dispatch_attempts SET answer = '[erased]'
WHERE dispatch_id = ANY (%(ids)s) AND answer <> '[erased]'
RETURNING dispatch_id;

-- name: copies_about
SELECT id::text FROM {table}
WHERE (about_table, about_key) IN (SELECT * FROM unnest(%(labels)s::text[], %(keys)s::text[]));

-- name: subjects_of_copies
SELECT id::text, about_table, about_key FROM {table} WHERE id = ANY (%(ids)s::bigint[]);

-- name: was_exported
SELECT EXISTS (SELECT FROM upkeep.obligations_file);

-- name: note_export
INSERT INTO upkeep.obligations_file DEFAULT VALUES ON CONFLICT DO NOTHING;

-- name: repeats
SELECT true FROM {table} WHERE {is_set} GROUP BY {end} HAVING count(*) > 1 LIMIT 1;

-- name: link_values
SELECT DISTINCT {end} FROM {table} WHERE {end} IS NOT NULL;

-- name: members_with_age
-- A placeholder such as 1970-01-01 is no age.
SELECT {key}, {end},
       CASE WHEN ({created})::timestamptz BETWEEN '1971-01-01' AND '9998-01-01'
            THEN ({created})::timestamptz END
FROM {table} WHERE {chosen};

-- name: reopen_since
UPDATE upkeep.requests SET state = 'open', completed_at = NULL, run_id = NULL
WHERE id IN (SELECT id FROM upkeep.erasures) AND (completed_at >= %(since)s OR state = 'unconfirmed')
RETURNING id::text;

-- name: has_list
SELECT true
FROM {table}
WHERE {value} ^@ '[' OR ({value} IS NULL AND EXISTS (SELECT FROM ({texts}) each WHERE upkeep_text IS NOT NULL))
LIMIT 1;

-- name: held_people
SELECT id, key_id, fingerprints, placed_by AS requested_by, placed_at AS requested_at,
       row_key AS identifier_kind, hints
FROM upkeep.active_holds WHERE fingerprints IS NOT NULL;

-- name: not_to_a_recipient
NOT channel ^@ 'recipient:'
