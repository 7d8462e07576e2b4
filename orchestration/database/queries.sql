-- name: create_migrations_table
CREATE TABLE IF NOT EXISTS upkeep.migrations (
    name text PRIMARY KEY,
    checksum text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: record_migration
INSERT INTO upkeep.migrations (name, checksum) VALUES (%(name)s, %(checksum)s);

-- name: grant_own_tables
GRANT USAGE ON SCHEMA upkeep TO {role};
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA upkeep TO {role};

-- name: acquire
INSERT INTO upkeep.leases AS lease (name, holder, held_until)
VALUES (%(name)s, %(holder)s, now() + %(duration)s)
ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, held_until = excluded.held_until
WHERE lease.held_until < now();

-- name: renew
UPDATE upkeep.leases SET held_until = now() + %(duration)s
WHERE name = %(name)s AND holder = %(holder)s;

-- name: release
DELETE FROM upkeep.leases WHERE name = %(name)s AND holder = %(holder)s;

-- name: columns
SELECT attname::text AS name,
       format_type(atttypid, atttypmod) AS type,
       typcategory::text AS category,
       attnotnull OR typnotnull AS not_null,
       CASE WHEN base.type IN ('varchar'::regtype, 'bpchar'::regtype) AND base.modifier > 0
            THEN base.modifier - 4 END AS max_length,
       EXISTS (SELECT FROM pg_index
               WHERE indrelid = attrelid AND indisunique AND indisvalid AND indpred IS NULL
                 AND indnkeyatts = 1 AND indkey[0] = attnum) AS is_key,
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
WHERE attrelid = format('%%I.%%I', %(schema)s::text, %(name)s::text)::regclass
  AND attnum > 0 AND NOT attisdropped
ORDER BY attnum;

-- name: check_constraints
SELECT conname::text AS name,
       pg_get_expr(conbin, conrelid) AS condition,
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = conrelid AND attnum = ANY (conkey)) AS columns
FROM pg_constraint
WHERE contype = 'c' AND conrelid = format('%%I.%%I', %(schema)s::text, %(name)s::text)::regclass;

-- name: referencing_tables
SELECT conname::text AS constraint_name, nspname::text AS schema, relname::text AS name,
       confdeltype IN ('c', 'n', 'd') AS follows_delete,
       (SELECT attname::text FROM pg_attribute
        WHERE attrelid = conrelid AND attnum = conkey[1]) AS column_name
FROM pg_constraint
JOIN pg_class ON pg_class.oid = conrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE contype = 'f' AND conparentid = 0
  AND confrelid = format('%%I.%%I', %(schema)s::text, %(name)s::text)::regclass
ORDER BY 2, 3, 1;

-- name: row_security_active
SELECT row_security_active(format('%%I.%%I', %(schema)s::text, %(name)s::text));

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
SELECT CASE WHEN %(right)s = 'DELETE' THEN has_table_privilege(name, %(right)s)
            ELSE has_any_column_privilege(name, %(right)s) END
FROM format('%%I.%%I', %(schema)s::text, %(name)s::text) AS name;
