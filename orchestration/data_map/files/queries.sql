-- name: queue
INSERT INTO upkeep.file_removals (request, table_name, field, value)
SELECT %(request)s::uuid, %(table)s, %(field)s, value FROM json_array_elements_text(%(values)s) AS value
WHERE value NOT IN (SELECT value FROM upkeep.file_removals
                    WHERE request = %(request)s AND table_name = %(table)s AND field = %(field)s);

-- name: unfinished
-- Those that have failed most come last, so that they hold no others back.
SELECT id FROM upkeep.file_removals
WHERE (request = %(request)s OR (request IS NULL AND %(request)s::uuid IS NULL))
  AND outcome <> 'removed' AND value <> ''
ORDER BY attempts, id;

-- name: removals
SELECT id, request, table_name, field, value, was_seen, attempts FROM upkeep.file_removals
WHERE id = ANY (%(ids)s::bigint[]) ORDER BY attempts, id;

-- name: note_seen
UPDATE upkeep.file_removals SET was_seen = true
WHERE NOT was_seen AND (table_name, field, value) IN (
    SELECT table_name, field, value FROM upkeep.file_removals WHERE id = ANY (%(ids)s::bigint[])
);

-- name: store
-- Another process may have removed the file since this one looked.
WITH stored AS (
    UPDATE upkeep.file_removals removal
    SET outcome = CASE WHEN result.outcome = 'missing' AND removal.was_seen THEN 'removed' ELSE result.outcome END,
        attempts = result.attempts, last_error = result.error,
        next_attempt_at = now() + result.seconds * interval '1 second'
    FROM json_to_recordset(%(results)s) AS result (id bigint, outcome text, attempts integer, error text, seconds float)
    JOIN upkeep.file_removals earlier USING (id)
    WHERE removal.id = result.id AND removal.outcome <> 'removed'
    RETURNING removal.table_name, removal.outcome, earlier.outcome AS earlier
)
SELECT table_name, outcome FROM stored WHERE outcome NOT IN (earlier, 'waiting');

-- name: forget_finished
DELETE FROM upkeep.file_removals WHERE request IS NULL AND outcome <> 'waiting';

-- name: counts
SELECT table_name, field, outcome, count(*) AS files, max(last_error) AS last_error
FROM upkeep.file_removals WHERE request = %(request)s GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;

-- name: due_owners
SELECT DISTINCT request FROM upkeep.file_removals WHERE outcome = 'waiting' AND next_attempt_at <= now();
