-- name: fields
id, table_name, row_key, reason, placed_by, placed_at, ends_at, released_at, released_by,
schema_name, relation_name, key_columns, moved_at, key_id, fingerprints, part_of,
released_at IS NULL AND (ends_at IS NULL OR ends_at > now()) AS active

-- name: where_it_points
table_name = %(label)s, schema_name = %(schema)s, relation_name = %(name)s,
key_columns = %(columns)s, table_oid = %(oid)s, key_numbers = %(numbers)s,
holds_oid = 'upkeep.holds'::regclass, revision = DEFAULT

-- name: place
INSERT INTO upkeep.holds (table_name, row_key, reason, placed_by, ends_at)
VALUES ('', %(key)s, %(reason)s, %(by)s, %(ends_at)s) RETURNING id::text;

-- name: place_on_person
INSERT INTO upkeep.holds (table_name, row_key, reason, placed_by, ends_at, key_id, fingerprints, hints)
VALUES (%(table)s, %(kind)s, %(reason)s, %(by)s, %(ends_at)s, %(key_id)s, %(fingerprints)s, %(hints)s)
RETURNING {fields};

-- name: add_rows
-- The lock keeps a release from missing a row that is added meanwhile.
INSERT INTO upkeep.holds (table_name, row_key, reason, placed_by, ends_at, part_of)
SELECT '', key, '', placed_by, ends_at, id
FROM (SELECT * FROM upkeep.holds WHERE id = %(id)s AND released_at IS NULL FOR UPDATE) person,
     unnest(%(keys)s::text[]) AS key
WHERE key NOT IN (SELECT row_key FROM upkeep.active_holds WHERE part_of = %(id)s AND table_name = %(table)s)
RETURNING id::text;

-- name: point
UPDATE upkeep.holds SET {where_it_points}, row_key = coalesce(%(key)s, row_key)
WHERE id = ANY (%(ids)s::uuid[]) RETURNING {fields};

-- name: note_move
UPDATE upkeep.holds SET moved_at = clock_timestamp() WHERE id = %(id)s;

-- name: release
UPDATE upkeep.holds SET released_at = now(), released_by = %(by)s, hints = '{{}}'
WHERE %(id)s IN (id::text, part_of::text) AND released_at IS NULL RETURNING {fields};

-- name: list
SELECT * FROM (SELECT {fields} FROM upkeep.holds) hold WHERE %(all)s OR active ORDER BY placed_at;

-- name: ended_and_unmasked
SELECT * FROM (SELECT {fields} FROM upkeep.holds) hold
WHERE NOT active AND fingerprints IS NULL AND row_key !~ '^(masked:|[[]erased[]]$)';

-- name: set_key
UPDATE upkeep.holds SET row_key = %(key)s WHERE id = %(id)s;

-- name: restore
INSERT INTO upkeep.holds AS known (id, table_name, row_key, reason, placed_by, placed_at, ends_at,
                                   released_at, released_by, schema_name, relation_name, key_columns,
                                   moved_at, key_id, fingerprints, part_of)
SELECT id, table_name, row_key, reason, placed_by, placed_at, ends_at,
       released_at, released_by, schema_name, relation_name, key_columns, moved_at, key_id,
       fingerprints, part_of
FROM json_populate_recordset(NULL::upkeep.holds, %(holds)s)
ON CONFLICT (id) DO UPDATE SET released_at = excluded.released_at, released_by = excluded.released_by
WHERE known.released_at IS NULL AND excluded.released_at IS NOT NULL
RETURNING id::text;

-- name: move_again
UPDATE upkeep.holds AS known
SET table_name = given.table_name, schema_name = given.schema_name, relation_name = given.relation_name,
    key_columns = given.key_columns, row_key = given.row_key, moved_at = given.moved_at,
    table_oid = NULL, key_numbers = NULL, holds_oid = NULL, revision = DEFAULT
FROM json_populate_recordset(NULL::upkeep.holds, %(holds)s) AS given
WHERE known.id = given.id AND given.moved_at > coalesce(known.moved_at, '-infinity')
RETURNING known.id::text;

-- name: revision
SELECT max(revision) FROM upkeep.holds;

-- name: groups
SELECT table_name, schema_name, relation_name, key_columns, ids, keys,
       nspname::text AS schema_now, relname::text AS name_now,
       ARRAY(SELECT attname::text FROM unnest(key_numbers) WITH ORDINALITY AS part (number, place)
             JOIN pg_attribute ON attrelid = pg_class.oid AND attnum = number AND NOT attisdropped
             ORDER BY place) AS columns_now
FROM (
    SELECT table_name, schema_name, relation_name, key_columns, table_oid, key_numbers,
           (holds_oid = 'upkeep.holds'::regclass) IS TRUE AS is_numbered,
           array_agg(id::text) AS ids, array_agg(row_key) AS keys
    FROM upkeep.active_holds WHERE fingerprints IS NULL
      AND (part_of IS NULL OR part_of IN (SELECT id FROM upkeep.active_holds))
    GROUP BY 1, 2, 3, 4, 5, 6, 7
) held
LEFT JOIN pg_class ON pg_class.oid = table_oid AND is_numbered AND relkind IN ('r', 'p')
LEFT JOIN pg_namespace ON pg_namespace.oid = relnamespace;

-- name: rows_changed
SELECT coalesce(sum(pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)), 0)
FROM unnest(%(oids)s::oid[]) AS oid;

-- name: any_is_ours
-- A row's xmin has 32 bits; the rest are those of the nearest id. A version that is visible while
-- its transaction is in progress can only be our own.
SELECT bool_or(pg_xact_status((own + (id - own + 2147483648 & 4294967295) - 2147483648)::text::xid8)
               = 'in progress')
FROM unnest(%(ids)s::bigint[]) AS id, (SELECT pg_current_xact_id()::text::bigint AS own) current;
