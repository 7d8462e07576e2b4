-- name: store
INSERT INTO upkeep.requests AS known
    (id, type, identifier_kind, requested_by, requested_at, received_on, due_on, due_at, steps, state,
     completed_at, receipt, fingerprints)
SELECT id, type, identifier_kind, requested_by, requested_at, received_on, due_on, due_at, steps, state,
       completed_at, %(receipt)s, coalesce(%(fingerprints)s::text[], '{}')
FROM json_populate_record(NULL::upkeep.requests, %(request)s)
ON CONFLICT (id) DO UPDATE
SET identifier_kind = excluded.identifier_kind, received_on = excluded.received_on,
    due_on = excluded.due_on, due_at = excluded.due_at, steps = excluded.steps, state = excluded.state,
    completed_at = excluded.completed_at, receipt = excluded.receipt,
    fingerprints = CASE WHEN excluded.completed_at IS NOT NULL THEN '{}'
                        ELSE coalesce(%(fingerprints)s::text[], known.fingerprints) END,
    -- Dagster's run history is to show each new state, but not each night's retry.
    run_id = CASE WHEN excluded.state = 'open' OR excluded.state = known.state
                       OR (known.state = 'open' AND excluded.completed_at IS NULL)
                  THEN known.run_id END;

-- name: list
SELECT * FROM upkeep.requests
WHERE coalesce(%(state)s, state) = state
   OR %(state)s = CASE WHEN completed_at IS NULL THEN 'unfinished' ELSE 'finished' END
ORDER BY requested_at DESC, id LIMIT %(limit)s OFFSET %(offset)s;

-- name: open_between
SELECT * FROM upkeep.requests
WHERE least(received_on, requested_at) < %(until)s AND coalesce(completed_at, 'infinity') >= %(since)s
ORDER BY requested_at;

-- name: find
SELECT * FROM upkeep.requests WHERE replace(id::text, '-', '') ^@ %(start)s LIMIT 2;

-- name: lock
SELECT * FROM upkeep.requests WHERE id = %(id)s FOR NO KEY UPDATE;

-- name: about
SELECT * FROM upkeep.requests
WHERE type = %(type)s AND state = ANY (%(states)s::text[]) AND identifier_kind = %(kind)s
  AND fingerprints && %(fingerprints)s::text[]
ORDER BY requested_at LIMIT 1 FOR NO KEY UPDATE;

-- name: fingerprints
SELECT fingerprints FROM upkeep.requests WHERE id = %(id)s;

-- name: with_text
SELECT * FROM upkeep.requests
WHERE jsonb_path_exists(steps, '$[*] ? (@.text != "")') OR receipt -> 'accepted' <> '[]';

-- name: without_run
SELECT * FROM upkeep.requests WHERE run_id IS NULL AND state <> 'open' ORDER BY requested_at
LIMIT %(limit)s;

-- name: note_run
UPDATE upkeep.requests SET run_id = %(run_id)s WHERE id = ANY (%(ids)s);

-- name: for_obligations
SELECT * FROM upkeep.requests WHERE steps <> '[]' ORDER BY requested_at, id;
