-- name: read_notes
SELECT notes FROM upkeep.erasures WHERE id = %(id)s;

-- name: store_notes
UPDATE upkeep.erasures SET notes = %(notes)s WHERE id = %(id)s
  AND id IN (SELECT id FROM upkeep.requests WHERE completed_at IS NULL);

-- name: note_clean
UPDATE upkeep.erasures SET notes = notes || jsonb_build_object('clean', %(clean)s::jsonb)
WHERE id = %(id)s
  AND id IN (SELECT id FROM upkeep.requests WHERE completed_at IS NULL);

-- name: searchable
-- A parent's scan covers an heir that adds no column.
SELECT nspname::text, relname::text, relkind = 'm'
FROM pg_class own JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE (relkind IN ('r', 'p') OR (relkind = 'm' AND relispopulated)) AND NOT relispartition
  AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'upkeep')
  AND NOT EXISTS (SELECT FROM pg_depend
                  WHERE classid = 'pg_class'::regclass AND objid = own.oid AND deptype = 'e'
                    AND NOT EXISTS (SELECT FROM pg_extension WHERE own.oid = ANY (extconfig)))
  AND (NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = own.oid)
       OR EXISTS (SELECT FROM pg_attribute
                  WHERE attrelid = own.oid AND attnum > 0 AND attinhcount = 0 AND NOT attisdropped))
ORDER BY nspname <> 'public', 1, 2;

-- name: end_of_step
SELECT {key}::text FROM {table} upkeep_row WHERE {after} ORDER BY upkeep_row.{key} OFFSET %(rows)s LIMIT 1;

-- name: rarest_samples
SELECT pg_class.oid, attname::text,
       min(CASE WHEN histogram_bounds IS NULL AND most_common_elems IS NULL
                THEN (SELECT min(share) FROM unnest(most_common_freqs) share) * reltuples ELSE 0 END)
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
CROSS JOIN LATERAL (SELECT * FROM pg_stats WHERE schemaname = nspname AND tablename = relname OFFSET 0) sample
WHERE pg_class.oid = ANY (%(oids)s::oid[])
  AND num_nonnulls(histogram_bounds, most_common_elems, most_common_freqs) > 0
GROUP BY 1, 2;

-- name: in_statistics
-- A common value that others have too would stay in the statistics anyway.
WITH theirs AS (
    SELECT upkeep_name AS name, upkeep_value AS value, count(*) AS times
    FROM {table}, LATERAL (VALUES {values}) upkeep_cell (upkeep_name, upkeep_value)
    WHERE {chosen} GROUP BY 1, 2
)
SELECT true
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
CROSS JOIN LATERAL (SELECT * FROM pg_stats WHERE schemaname = nspname AND tablename = relname OFFSET 0) sample
JOIN theirs ON theirs.name = attname
WHERE pg_class.oid = ANY (%(oids)s::oid[]) AND (
    value = ANY (histogram_bounds::text::text[])
    OR most_common_freqs[array_position(most_common_vals::text::text[], value)] * reltuples <= 2 * times + 1
    OR EXISTS (SELECT FROM unnest(most_common_elems::text::text[]) part
               WHERE length(part) > 5 AND strpos(value, part) > 0 AND reltuples < 30000))
LIMIT 1;

-- name: may_analyze
SELECT pg_has_role(relowner, 'USAGE')
       OR pg_has_role((SELECT datdba FROM pg_database WHERE datname = current_database()), 'USAGE'),
       coalesce(greatest(pg_stat_get_last_analyze_time(oid), pg_stat_get_last_autoanalyze_time(oid))
                > %(since)s, false)
FROM pg_class WHERE oid = %(oid)s;

-- name: large_objects
SELECT oid, pg_has_role(lomowner, 'USAGE') FROM pg_largeobject_metadata
WHERE oid = ANY (%(oids)s::oid[]) ORDER BY oid;

-- name: columns_of_oids
SELECT nspname::text, relname::text, attname::text
FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace JOIN pg_type ON pg_type.oid = atttypid
WHERE 'oid'::regtype IN (atttypid, typbasetype) AND attnum > 0 AND NOT attisdropped
  AND relkind = 'r' AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'upkeep');

-- name: with_base64
(CASE WHEN mod(octet_length({text}), 4) = 0 AND {text} COLLATE "C" ~ {base64}
      THEN {text} || ' ' || encode(decode({text}, 'base64'), 'escape') ELSE {text} END)

-- name: like_any
convert_to(lower({text} COLLATE "C"), 'SQL_ASCII') LIKE ANY (%(likes)s::bytea[])

-- name: in_pieces
-- They overlap by more than the longest value that is sought.
SELECT row_key, {text}
FROM (SELECT {key} AS row_key, {content} AS content FROM {table} WHERE {where} OFFSET 0) whole,
     generate_series(1, octet_length(content), {size}) AS start,
     LATERAL (SELECT substring(content FROM start FOR {size} + 2000) AS piece OFFSET 0) part
WHERE {test};
