-- name: identifier_values
SELECT {key}, {value},
       CASE WHEN ({created})::timestamptz BETWEEN '0002-01-01' AND '9998-01-01'
            THEN ({created})::timestamptz END
FROM {table} WHERE {where} AND {value} COLLATE "C" ~* %(pattern)s;

-- name: row_digests
SELECT {key}, encode(sha256(convert_to(upkeep_row::text, 'UTF8')), 'hex')
FROM {table} upkeep_row WHERE {chosen};

-- name: requests
(SELECT *, requested_at + interval '1 month' AS due_at FROM (
    SELECT id, 'erasure' AS type, identifier_kind, requested_by, requested_at, completed_at, state,
           receipt, run_id
    FROM upkeep.erasures
    UNION ALL
    SELECT id, 'access', identifier_kind, requested_by, requested_at, completed_at,
           CASE WHEN completed_at IS NOT NULL THEN 'done'
                WHEN receipt -> 'refused' = '[]' THEN 'copies_remain' ELSE 'refused' END,
           receipt, run_id
    FROM upkeep.access_requests
) request)

-- name: list_requests
SELECT * FROM {requests} request
WHERE coalesce(%(state)s, state) = state OR (%(state)s = 'unfinished' AND state <> 'done')
ORDER BY requested_at DESC, id LIMIT %(limit)s OFFSET %(offset)s;

-- name: open_between
SELECT * FROM {requests} request
WHERE requested_at < %(until)s AND coalesce(completed_at, 'infinity') >= %(since)s
ORDER BY requested_at;

-- name: find_request
SELECT * FROM {requests} request WHERE replace(id::text, '-', '') ^@ %(start)s LIMIT 2;

-- name: without_run
SELECT * FROM {requests} request WHERE run_id IS NULL AND state <> 'open' ORDER BY requested_at
LIMIT %(limit)s;

-- name: note_run
WITH erasure AS (UPDATE upkeep.erasures SET run_id = %(run_id)s WHERE id = ANY (%(ids)s))
UPDATE upkeep.access_requests SET run_id = %(run_id)s WHERE id = ANY (%(ids)s);

-- name: register_erasures
INSERT INTO upkeep.erasures AS known
    (id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints)
SELECT id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints
FROM json_populate_recordset(NULL::upkeep.erasures, %(erasures)s)
ON CONFLICT (id) DO UPDATE
SET fingerprints = ARRAY(SELECT DISTINCT unnest(known.fingerprints || excluded.fingerprints));

-- name: register_access
INSERT INTO upkeep.access_requests AS known
    (id, identifier_kind, requested_by, receipt, fingerprints, completed_at)
VALUES (%(id)s, %(kind)s, %(by)s, %(receipt)s, %(fingerprints)s, CASE WHEN %(is_done)s THEN now() END)
ON CONFLICT (id) DO UPDATE
SET receipt = excluded.receipt, fingerprints = excluded.fingerprints,
    completed_at = excluded.completed_at, run_id = NULL
WHERE known.completed_at IS NULL;

-- name: complete_access
UPDATE upkeep.access_requests
SET receipt = %(receipt)s, completed_at = now(), fingerprints = '{}', run_id = NULL WHERE id = %(id)s;

-- name: open_access
SELECT id FROM upkeep.access_requests
WHERE completed_at IS NULL AND identifier_kind = %(kind)s AND fingerprints && %(fingerprints)s::text[]
ORDER BY requested_at LIMIT 1;

-- name: erasures_about
SELECT id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints
FROM upkeep.erasures
WHERE identifier_kind = %(kind)s AND fingerprints && %(fingerprints)s::text[] ORDER BY requested_at;

-- name: erasures
SELECT id, key_id, fingerprints, requested_by, requested_at, identifier_kind, hints
FROM upkeep.erasures WHERE %(all)s OR completed_at IS NULL ORDER BY requested_at;

-- name: add_fingerprints
UPDATE upkeep.erasures SET fingerprints = ARRAY(SELECT DISTINCT unnest(fingerprints || %(more)s::text[]))
WHERE id = %(id)s;

-- name: clock
SELECT clock_timestamp();

-- name: lock_receipt
SELECT receipt FROM upkeep.erasures WHERE id = %(id)s FOR UPDATE;

-- name: store_receipt
UPDATE upkeep.erasures
SET receipt = %(receipt)s, state = %(state)s,
    run_id = CASE WHEN %(state)s <> 'done' THEN run_id END,
    completed_at = CASE WHEN %(state)s = 'done' THEN coalesce(completed_at, now()) END,
    hints = CASE WHEN %(state)s = 'done' THEN '{}' ELSE hints END,
    notes = CASE WHEN %(state)s = 'done' THEN '{}' ELSE notes END
WHERE id = %(id)s;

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

-- name: erase_keys_of_holds
UPDATE upkeep.holds SET row_key = '[erased]'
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
SELECT id::text FROM {table} WHERE about_table = %(table)s AND about_key = ANY (%(keys)s);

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
UPDATE upkeep.erasures SET state = 'open', completed_at = NULL, run_id = NULL
WHERE completed_at >= %(since)s RETURNING id::text;

-- name: has_list
SELECT true
FROM {table}
WHERE {value} ^@ '[' OR ({value} IS NULL AND EXISTS (SELECT FROM ({texts}) each WHERE upkeep_text IS NOT NULL))
LIMIT 1;
