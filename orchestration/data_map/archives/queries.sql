-- name: timeouts
SELECT json_object_agg(name, current_setting(name))
FROM unnest(ARRAY['lock_timeout', 'statement_timeout']) AS name;

-- name: note_layout
INSERT INTO upkeep.archive_layouts (id, written, seen, layouts_oid)
SELECT %(id)s, %(written)s, %(seen)s, 'upkeep.archive_layouts'::regclass
WHERE NOT EXISTS (SELECT FROM upkeep.archive_layouts WHERE id = %(id)s)
ON CONFLICT DO NOTHING;

-- name: see_layout
UPDATE upkeep.archive_layouts SET seen = %(seen)s, layouts_oid = 'upkeep.archive_layouts'::regclass
WHERE id = %(id)s;

-- name: layouts
SELECT id, written, seen, nspname::text, relname::text
FROM upkeep.archive_layouts
LEFT JOIN pg_class ON pg_class.oid = (seen ->> 'oid')::oid AND relkind IN ('r', 'p')
                  AND layouts_oid = 'upkeep.archive_layouts'::regclass
LEFT JOIN pg_namespace ON pg_namespace.oid = relnamespace
ORDER BY noted_at, id;

-- name: folders
SELECT place FROM upkeep.archive_folders ORDER BY place;

-- name: note_folder
INSERT INTO upkeep.archive_folders VALUES (%(place)s) ON CONFLICT DO NOTHING;

-- name: folder_is_needed
SELECT EXISTS (SELECT FROM upkeep.archive_files WHERE place = %(place)s AND forgotten_at IS NULL);

-- name: drop_folder
WITH forgotten AS (DELETE FROM upkeep.archive_files WHERE place = %(place)s)
DELETE FROM upkeep.archive_folders WHERE place = %(place)s;

-- name: record_file
INSERT INTO upkeep.archive_files
    (path, place, rule, written_at, batch, position, layout, rows, checksum, key_id,
     has_unowned_rows, restored)
VALUES (%(path)s, %(place)s, %(rule)s, %(written_at)s, %(batch)s, %(position)s, %(layout)s,
        %(rows)s, %(checksum)s, %(key_id)s, %(has_unowned_rows)s, %(restored)s);

-- name: files
SELECT path, place, layout, checksum, key_id, restored, has_unowned_rows FROM upkeep.archive_files
WHERE forgotten_at IS NULL AND rule = coalesce(%(rule)s, rule)
  AND written_at >= coalesce(%(since)s::timestamptz, '-infinity')
  AND written_at < coalesce(%(until)s::timestamptz, 'infinity')
ORDER BY {order};

-- name: records_of
SELECT path, place, layout, checksum, forgotten_at IS NOT NULL AS is_forgotten
FROM upkeep.archive_files WHERE path = ANY (%(paths)s);

-- name: newest_file
SELECT path FROM upkeep.archive_files WHERE place = %(place)s AND forgotten_at IS NULL
ORDER BY written_at DESC LIMIT 1;

-- name: totals
SELECT rule, place, count(*) AS files, sum(rows) AS rows FROM upkeep.archive_files
WHERE forgotten_at IS NULL GROUP BY 1, 2 ORDER BY 1, 2;

-- name: layouts_with_files
SELECT DISTINCT layout FROM upkeep.archive_files WHERE forgotten_at IS NULL ORDER BY layout;

-- name: layouts_with_unowned_rows
SELECT DISTINCT layout FROM upkeep.archive_files WHERE has_unowned_rows;

-- name: note_content
UPDATE upkeep.archive_files SET checksum = %(checksum)s, rows = %(rows)s WHERE path = %(path)s;

-- name: add_rewrites
INSERT INTO upkeep.archive_rewrites SELECT unnest(%(ids)s::uuid[]) ON CONFLICT DO NOTHING RETURNING id;

-- name: note_restore
UPDATE upkeep.archive_files SET restored = %(restored)s
WHERE path = %(path)s AND restored IS DISTINCT FROM 'wholly';

-- name: move_file
UPDATE upkeep.archive_files SET place = %(place)s, forgotten_at = NULL WHERE path = %(path)s;

-- name: forgotten
SELECT path, forgotten_at FROM upkeep.archive_files WHERE forgotten_at IS NOT NULL
UNION ALL
SELECT rule || ' ' || written_at, forgotten_at FROM upkeep.archive_batches_to_find
WHERE forgotten_at IS NOT NULL;

-- name: forget_file
UPDATE upkeep.archive_files SET forgotten_at = now() WHERE path = %(path)s;

-- name: batches_to_find
SELECT rule, count(*) FROM upkeep.archive_batches_to_find WHERE NOT may_be_gone
GROUP BY rule ORDER BY rule;

-- name: has_committed
-- A batch that is older than all that is left of a pruned audit trail is taken to have committed.
SELECT EXISTS (SELECT FROM upkeep.archive_batches_to_find
               WHERE rule = %(rule)s AND written_at = %(written_at)s
                 AND (forgotten_at IS NULL OR %(forgotten_too)s))
    OR EXISTS (SELECT FROM upkeep.archive_files
               WHERE rule = %(rule)s AND written_at = %(written_at)s AND batch = %(batch)s)
    OR (SELECT pruned_number > 0 AND %(written_at)s < (SELECT min(at) FROM upkeep.audit_records)
        FROM upkeep.audit_chain);

-- name: batch_was_found
DELETE FROM upkeep.archive_batches_to_find WHERE rule = %(rule)s AND written_at = %(written_at)s;

-- name: forget_batches
UPDATE upkeep.archive_batches_to_find SET may_be_gone = true, forgotten_at = now()
WHERE NOT may_be_gone AND rule = %(rule)s
  AND written_at >= coalesce(%(since)s::timestamptz, '-infinity')
  AND written_at < coalesce(%(until)s::timestamptz, 'infinity');

-- name: restored_batches
SELECT DISTINCT details ->> 'rule', (details ->> 'archived_at')::timestamptz
FROM upkeep.audit_records WHERE action = 'restored' AND details ? 'archived_at';

-- name: column_defaults
SELECT attname::text, pg_get_expr(adbin, adrelid)
FROM pg_attribute JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attrelid = {oid};

-- name: as_table
(SELECT upkeep_place, {columns}
 FROM jsonb_array_elements(%(rows)s::jsonb) WITH ORDINALITY AS given (archived, upkeep_place)
) AS {name}

-- name: insert
INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {rows};

-- name: rows_with_key
SELECT archived.upkeep_place, {values} FROM {rows} JOIN {table} AS live ON {same_key};

-- name: equal_rows
-- Two archived rows that are equal need two rows in the table.
WITH archived AS (
    SELECT upkeep_place, {content} AS content,
           row_number() OVER (PARTITION BY {content} ORDER BY upkeep_place) AS copy
    FROM {rows}
), live AS (
    SELECT {content} AS content, count(*) AS copies FROM {table}
    WHERE {content} IN (SELECT content FROM archived) GROUP BY 1
)
SELECT upkeep_place, content FROM archived JOIN live USING (content) WHERE copy <= copies;

-- name: repeated
SELECT value FROM (SELECT {column} AS value FROM {table} LIMIT 2000) sample
GROUP BY value HAVING count(value) > 1;
