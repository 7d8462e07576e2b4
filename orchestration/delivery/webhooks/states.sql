-- name: with_states
(SELECT {columns} FROM {rows} mapped
 LEFT JOIN upkeep.dispatch_states state ON state.dispatch_id = mapped.id::text COLLATE "C")

-- name: taken_out
-- The rows that left the filter as dead letters. Merging both ways compares the shared keys alone.
(SELECT dispatch_id, EXISTS (
     SELECT FROM {table} WHERE {key} = upkeep_state.dispatch_id::{key_type}
       AND upkeep_state.after_dead || {dead_columns} = {dead_columns} || upkeep_state.after_dead
 ) AS is_untouched
 FROM upkeep.dispatch_states upkeep_state WHERE after_dead IS NOT NULL) taken_out

-- name: none_taken_out
(SELECT NULL::text AS dispatch_id, false AS is_untouched WHERE false) taken_out

-- name: changes
json_to_recordset(%(changes)s) AS upkeep_change (
    upkeep_id text, upkeep_attempts bigint, upkeep_error text, upkeep_status integer, upkeep_wait float
)

-- name: update
UPDATE {table} SET {assignments} FROM {changes}
WHERE {key} = ANY (%(ids)s) AND {key}::text = upkeep_id;

-- name: keep
INSERT INTO upkeep.dispatch_states (dispatch_id, {columns}) SELECT upkeep_id, {values} FROM {changes}
ON CONFLICT (dispatch_id) DO UPDATE SET ({columns}) = ROW({excluded});

-- name: forget
DELETE FROM upkeep.dispatch_states WHERE dispatch_id = ANY (%(ids)s);

-- name: note_left
INSERT INTO upkeep.dispatch_states (dispatch_id, left_with_resolved_at)
SELECT {key}::text, {resolved_at} FROM {table} WHERE {key} = ANY (%(ids)s) AND {resolved_at} IS NOT NULL;

-- name: forget_unresolved
WITH forgotten AS (
    DELETE FROM upkeep.dispatch_states WHERE dispatch_id = ANY (%(ids)s) AND resolved_at IS NULL
    RETURNING dispatch_id, left_with_resolved_at
)
INSERT INTO upkeep.dispatch_states (dispatch_id, left_with_resolved_at)
SELECT * FROM forgotten WHERE left_with_resolved_at IS NOT NULL;

-- name: outside
SELECT {key}::text FROM {table} WHERE {key} = ANY (%(ids)s) AND {filter} IS NOT TRUE;

-- name: note_before_dead
INSERT INTO upkeep.dispatch_states (dispatch_id, before_dead)
SELECT {key}::text, {dead_columns} FROM {table} WHERE {key} = ANY (%(ids)s)
ON CONFLICT (dispatch_id) DO UPDATE SET before_dead = excluded.before_dead;

-- name: note_after_dead
UPDATE upkeep.dispatch_states upkeep_state SET after_dead = (
    SELECT {dead_columns} FROM {table}
    WHERE {key} = upkeep_state.dispatch_id::{key_type} AND {filter} IS NOT TRUE
) WHERE dispatch_id = ANY (%(ids)s);

-- name: before_dead
(SELECT (jsonb_populate_record({row}.*, upkeep_state.before_dead)).{column}
 FROM upkeep.dispatch_states upkeep_state WHERE upkeep_state.dispatch_id = upkeep_id)

-- name: note_put_back
UPDATE upkeep.dispatch_states SET before_dead = NULL, after_dead = NULL WHERE dispatch_id = ANY (%(ids)s);

-- name: lock
SELECT {key}::text FROM {table} WHERE {key} = ANY (%(ids)s) FOR NO KEY UPDATE {skip};

-- name: current
SELECT id, attempts, max_attempts, is_open IS TRUE AS is_open,
       resolved_at IS NULL AND EXISTS (SELECT FROM {taken_out} WHERE dispatch_id = dispatch.id AND is_untouched)
           AS is_taken_out
FROM {dispatches} WHERE key = ANY (%(ids)s);

-- name: prune
DELETE FROM upkeep.dispatch_states upkeep_state
WHERE NOT EXISTS (SELECT FROM {table} WHERE {key} = upkeep_state.dispatch_id::{key_type});

-- name: note_source
-- While states exist, the name stays that of the table which they belong to.
INSERT INTO upkeep.dispatch_source AS known (table_name, is_reference) VALUES (%(name)s, %(is_reference)s)
ON CONFLICT (is_the_one) DO UPDATE SET is_reference = excluded.is_reference, table_name =
    CASE WHEN EXISTS (SELECT FROM upkeep.dispatch_states) THEN known.table_name ELSE excluded.table_name END;

-- name: owner_of_states
SELECT table_name FROM upkeep.dispatch_source WHERE EXISTS (SELECT FROM upkeep.dispatch_states);
