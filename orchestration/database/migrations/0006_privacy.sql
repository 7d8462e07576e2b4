-- A hold remembers its table and key by name and by number, so that it can follow a rename.
-- The numbers count only while `holds_oid` is still that of this table: a restore changes all.
ALTER TABLE upkeep.holds
    ADD schema_name text,
    ADD relation_name text,
    ADD key_columns text[],
    ADD table_oid oid,
    ADD key_numbers smallint[],
    ADD holds_oid oid,
    ADD revision bigint GENERATED ALWAYS AS IDENTITY;
CREATE INDEX ON upkeep.holds (revision);

CREATE OR REPLACE VIEW upkeep.active_holds AS
SELECT * FROM upkeep.holds WHERE released_at IS NULL AND (ends_at IS NULL OR ends_at > now());

ALTER TABLE upkeep.erasures
    ADD identifier_kind text NOT NULL DEFAULT 'email',
    -- A few characters of the identifier, which let SQL narrow a search. Gone once it is complete.
    ADD hints text[] NOT NULL DEFAULT '{}',
    ADD state text NOT NULL DEFAULT 'open'
        CHECK (state IN ('open', 'held', 'refused', 'copies_remain', 'done')),
    ADD receipt jsonb NOT NULL DEFAULT '{}',
    ADD run_id text;
UPDATE upkeep.erasures SET state = 'done', run_id = '' WHERE completed_at IS NOT NULL;

CREATE TABLE upkeep.access_requests (
    id uuid PRIMARY KEY,
    identifier_kind text NOT NULL,
    requested_by text NOT NULL,
    requested_at timestamptz NOT NULL DEFAULT now(),
    receipt jsonb NOT NULL,
    run_id text
);

-- An erasure finds Upkeep's own copies by the row that they are about.
CREATE INDEX ON upkeep.outbox (about_key) WHERE about_key IS NOT NULL;
CREATE INDEX ON upkeep.events (about_key) WHERE about_key IS NOT NULL;
