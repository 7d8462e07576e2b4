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

-- name: blockers
-- Those of these backends that have a lock on a table for which another backend waits.
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE locktype = 'relation')
SELECT DISTINCT held.pid FROM locks held JOIN locks waiting USING (database, relation)
WHERE held.granted AND held.pid = ANY (%(pids)s) AND NOT waiting.granted
  AND held.pid = ANY (pg_blocking_pids(waiting.pid));

-- name: is_schema_changing
SELECT true FROM pg_locks
WHERE locktype = 'relation' AND pid <> pg_backend_pid()
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
LIMIT 1;
