-- name: oid
-- Unlike to_regclass, this needs no rights on the schema.
(SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
 WHERE nspname = %(schema)s AND relname = %(name)s)

-- name: with_descendants
(WITH RECURSIVE below (oid) AS (
    SELECT {oid} UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid
) SELECT oid FROM below)

-- name: relation
WITH RECURSIVE kin (oid) AS (
    SELECT {oid}
    UNION
    SELECT CASE WHEN inhparent = kin.oid THEN inhrelid ELSE inhparent END
    FROM pg_inherits JOIN kin ON kin.oid IN (inhparent, inhrelid)
)
SELECT oid, relkind::text AS kind, ARRAY(SELECT oid FROM kin) AS family,
       ARRAY(SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = pg_class.oid
             ORDER BY 1) AS children
FROM pg_class WHERE oid = {oid};

-- name: all_tables
SELECT nspname::text AS schema, relname::text AS name
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition
  AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'upkeep')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass
                                          AND objid = pg_class.oid AND deptype = 'e')
ORDER BY nspname <> 'public', 1, 2;

-- name: columns
SELECT attname::text AS name,
       attnum AS number,
       format_type(atttypid, atttypmod) AS type,
       format_type(base.type, NULL) AS base_type,
       typcategory::text AS category,
       attnotnull OR typnotnull AS not_null,
       CASE WHEN base.type IN ('varchar'::regtype, 'bpchar'::regtype) AND base.modifier > 0
            THEN base.modifier - 4 END AS max_length,
       attgenerated <> '' AS is_generated,
       EXISTS (SELECT FROM pg_index
               WHERE indrelid = attrelid AND indisunique
                 AND (attnum = ANY (indkey)
                      OR strpos(pg_get_expr(indexprs, indrelid), quote_ident(attname)) > 0)
              ) AS in_unique_index,
       EXISTS (SELECT FROM pg_index
               WHERE indrelid = attrelid AND indisvalid AND indkey[0] = attnum) AS is_indexed
FROM pg_attribute
JOIN pg_type ON pg_type.oid = atttypid,
LATERAL (SELECT CASE WHEN typtype = 'd' THEN typbasetype ELSE atttypid END AS type,
                greatest(atttypmod, typtypmod) AS modifier) base
WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped
ORDER BY attnum;

-- name: kin
-- Each table with each one that inherits from it, at any depth, and the other way round.
WITH RECURSIVE line (heir, forebear) AS (
    SELECT inhrelid, inhparent FROM pg_inherits JOIN pg_class ON pg_class.oid = inhparent
    WHERE relkind = 'r'
    UNION
    SELECT heir, inhparent FROM line JOIN pg_inherits ON inhrelid = forebear
)
SELECT own_schema.nspname::text, own.relname::text, kin_schema.nspname::text, kin.relname::text,
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = kin.oid)
FROM (TABLE line UNION SELECT forebear, heir FROM line) AS pair (own_oid, kin_oid)
JOIN pg_class own ON own.oid = own_oid
JOIN pg_namespace own_schema ON own_schema.oid = own.relnamespace
JOIN pg_class kin ON kin.oid = kin_oid
JOIN pg_namespace kin_schema ON kin_schema.oid = kin.relnamespace;

-- name: columns_of_heirs
SELECT attrelid::regclass || '.' || attname FROM pg_attribute
WHERE attrelid IN {with_descendants} AND attnum > 0 AND NOT attisdropped
  AND attname NOT IN (SELECT attname FROM pg_attribute WHERE attrelid = {oid})
ORDER BY 1;

-- name: estimated_rows
SELECT coalesce(sum(greatest(reltuples, 0)), 0) FROM pg_class
WHERE oid IN {with_descendants} AND relkind = 'r';

-- name: size
SELECT coalesce(sum(pg_table_size(oid)), 0)::bigint, coalesce(sum(greatest(reltuples, 0)), 0)::bigint
FROM pg_class WHERE oid IN {with_descendants} AND relkind <> 'p';

-- name: generated_from
SELECT source.attname::text
FROM pg_attribute generated
JOIN pg_attrdef ON adrelid = generated.attrelid AND adnum = generated.attnum
JOIN pg_attribute source ON source.attrelid = adrelid
WHERE adrelid = {oid} AND generated.attname = %(column)s
  AND strpos(pg_get_expr(adbin, adrelid), quote_ident(source.attname)) > 0;

-- name: unique_keys
SELECT ARRAY(SELECT attname::text FROM unnest(indkey) WITH ORDINALITY AS part (number, place)
             JOIN pg_attribute ON attrelid = indrelid AND attnum = number
             WHERE place <= indnkeyatts ORDER BY place)
FROM pg_index
WHERE indrelid = {oid} AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
ORDER BY NOT indisprimary, indnkeyatts, indexrelid;

-- name: check_constraints
SELECT conname::text AS name,
       pg_get_expr(conbin, conrelid) AS condition,
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = conrelid AND attnum = ANY (conkey)) AS columns
FROM pg_constraint WHERE contype = 'c' AND conrelid = {oid};

-- name: foreign_keys
-- A key that was declared on a single partition counts for the partitioned table.
SELECT DISTINCT own_schema.nspname::text AS schema, own.relname::text AS name,
       ARRAY(SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS part (number, place)
             JOIN pg_attribute ON attrelid = conrelid AND attnum = number ORDER BY place) AS columns,
       other_schema.nspname::text AS target_schema, other.relname::text AS target_name,
       ARRAY(SELECT attname::text FROM unnest(confkey) WITH ORDINALITY AS part (number, place)
             JOIN pg_attribute ON attrelid = confrelid AND attnum = number ORDER BY place
            ) AS target_columns,
       confdeltype = 'c' AS deletes_along,
       confdeltype IN ('c', 'n', 'd') AS follows_delete,
       confupdtype IN ('c', 'n', 'd') AS follows_update,
       EXISTS (SELECT FROM pg_operator
               WHERE pg_operator.oid = ANY (conpfeqop) AND oprname IN ('&&', '<@')) AS is_temporal
FROM pg_constraint
JOIN pg_class own ON own.oid = coalesce(pg_partition_root(conrelid), conrelid)
JOIN pg_namespace own_schema ON own_schema.oid = own.relnamespace
JOIN pg_class other ON other.oid = coalesce(pg_partition_root(confrelid), confrelid)
JOIN pg_namespace other_schema ON other_schema.oid = other.relnamespace
WHERE contype = 'f' AND {which}
ORDER BY 1, 2, 3;

-- name: rewrite_rules
SELECT rulename::text FROM pg_rewrite
WHERE ev_class = {oid} AND ev_enabled <> 'D'
  AND ev_type::text = CASE %(command)s WHEN 'UPDATE' THEN '2' WHEN 'DELETE' THEN '4' END;

-- name: triggers
SELECT DISTINCT tgname::text, tgfoid FROM pg_trigger
WHERE tgrelid = ANY (ARRAY{with_descendants}) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
  AND tgtype & CASE %(command)s WHEN 'INSERT' THEN 4 WHEN 'DELETE' THEN 8 ELSE 16 END > 0
ORDER BY 1;

-- name: functions
-- The one with this number, and those that bear any of these names, if SQL is their language.
SELECT pg_proc.oid, coalesce(nullif(prosrc, ''), pg_get_functiondef(pg_proc.oid)), prosecdef
FROM pg_proc JOIN pg_language ON pg_language.oid = prolang
WHERE (pg_proc.oid = %(oid)s OR proname = ANY (%(names)s))
  AND lanname IN ('plpgsql', 'sql') AND pronamespace <> 'pg_catalog'::regnamespace;

-- name: tables_called
-- A name in a function's text, on the search path if it can be found there.
SELECT nspname::text AS schema, relname::text AS name
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p') AND relname = %(name)s
  AND coalesce(nspname = %(schema)s, nspname <> 'upkeep')
ORDER BY NOT pg_table_is_visible(pg_class.oid) LIMIT 1;

-- name: rows_written
SELECT nspname::text, relname::text, sum(n_tup_ins)::bigint, sum(n_tup_upd + n_tup_del)::bigint
FROM (SELECT relid, n_tup_ins, n_tup_upd, n_tup_del FROM pg_stat_xact_user_tables) written
JOIN pg_class ON pg_class.oid = coalesce(pg_partition_root(relid), relid)
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE n_tup_ins + n_tup_upd + n_tup_del > 0 AND nspname <> 'upkeep' AND nspname !~ '^pg_'
GROUP BY 1, 2;

-- name: row_security_active
SELECT row_security_active({oid});

-- name: lacking_policy
-- Without a policy for the command, row-level security lets it reach no row, and says nothing.
SELECT NOT EXISTS (
    SELECT FROM pg_policies, unnest(roles) AS role
    WHERE schemaname = %(schema)s AND tablename = %(name)s AND permissive = 'PERMISSIVE'
      AND cmd IN ('ALL', %(command)s) AND (role = 'public' OR pg_has_role(role, 'USAGE'))
);

-- name: schema_usable
SELECT has_schema_privilege(%(schema)s, 'USAGE');

-- name: has_right
SELECT CASE WHEN %(right)s = 'DELETE' THEN has_table_privilege({oid}, %(right)s)
            ELSE has_any_column_privilege({oid}, %(right)s) END;

-- name: unusable_sequences
SELECT DISTINCT format('%%I.%%I', nspname, relname)
FROM pg_attrdef
JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid
JOIN pg_class ON refclassid = 'pg_class'::regclass AND pg_class.oid = refobjid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE adrelid = {oid}
  AND CASE WHEN relkind = 'S' THEN NOT has_sequence_privilege(pg_class.oid, 'USAGE, UPDATE') END;

-- name: exists
SELECT true FROM pg_class WHERE oid = {oid};

-- name: denied_columns
SELECT attname::text FROM pg_attribute
WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped
  AND NOT has_column_privilege(attrelid, attnum, %(right)s)
ORDER BY attnum;

-- name: partition_columns
-- At any level. An expression has no number, and so is left out.
SELECT DISTINCT attname::text FROM pg_partitioned_table
JOIN pg_attribute ON attrelid = partrelid AND attnum = ANY (partattrs)
WHERE partrelid IN {with_descendants} ORDER BY 1;

-- name: for_each_table
SELECT each_schema::text, each_name::text, answer.*
FROM unnest(%(schemas)s::name[], %(names)s::name[]) AS wanted (each_schema, each_name),
     LATERAL (SELECT *, row_number() OVER () AS each_place FROM ({question}
     ) question) answer
ORDER BY each_place;
