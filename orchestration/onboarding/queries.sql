-- name: all_tables
SELECT nspname::text AS schema, relname::text AS name
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition
  AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'upkeep')
  AND has_schema_privilege(pg_namespace.oid, 'USAGE')
ORDER BY nspname <> 'public', 1, 2;
