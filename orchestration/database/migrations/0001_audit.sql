-- Jobs append records unnumbered, so that they never wait for each other.
CREATE TABLE upkeep.audit_records (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    job text NOT NULL,
    action text NOT NULL,
    table_name text,
    keys text[] COLLATE "C" NOT NULL,
    run_id text,
    operator text,
    settings jsonb NOT NULL,
    details jsonb NOT NULL
);
CREATE INDEX ON upkeep.audit_records USING gin (keys);
CREATE INDEX ON upkeep.audit_records (at);
CREATE INDEX ON upkeep.audit_records (run_id);

CREATE TABLE upkeep.audit_unsealed (record_id bigint PRIMARY KEY);

-- The sealer numbers and chains them after they have committed.
CREATE TABLE upkeep.audit_seals (
    number bigint PRIMARY KEY,
    record_id bigint NOT NULL UNIQUE,
    hash text NOT NULL
);

-- The chain's two ends: the newest seal, and the last one that was pruned.
CREATE TABLE upkeep.audit_chain (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    head_number bigint NOT NULL DEFAULT 0,
    head_hash text NOT NULL DEFAULT '',
    pruned_number bigint NOT NULL DEFAULT 0,
    pruned_hash text NOT NULL DEFAULT ''
);
INSERT INTO upkeep.audit_chain DEFAULT VALUES;

CREATE FUNCTION upkeep.keep_append_only() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    seal_number bigint;
BEGIN
    IF TG_OP = 'DELETE' THEN
        IF TG_TABLE_NAME = 'audit_seals' THEN
            seal_number := OLD.number;
        ELSE
            SELECT number INTO seal_number FROM upkeep.audit_seals WHERE record_id = OLD.id;
        END IF;
        IF seal_number <= (SELECT pruned_number FROM upkeep.audit_chain) THEN
            RETURN OLD;
        END IF;
    END IF;
    RAISE EXCEPTION 'the audit trail is append-only';
END
$$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON upkeep.audit_records
    FOR EACH ROW EXECUTE FUNCTION upkeep.keep_append_only();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON upkeep.audit_seals
    FOR EACH ROW EXECUTE FUNCTION upkeep.keep_append_only();
CREATE TRIGGER no_truncate BEFORE TRUNCATE ON upkeep.audit_records
    EXECUTE FUNCTION upkeep.keep_append_only();
CREATE TRIGGER no_truncate BEFORE TRUNCATE ON upkeep.audit_seals
    EXECUTE FUNCTION upkeep.keep_append_only();

-- Rows changed, by job and action. The sealer adds to them; pruning leaves them alone.
CREATE TABLE upkeep.counters (
    job text,
    action text,
    total bigint NOT NULL,
    PRIMARY KEY (job, action)
);

CREATE TABLE upkeep.events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    number bigint UNIQUE,
    at timestamptz NOT NULL DEFAULT now(),
    type text NOT NULL,
    payload jsonb NOT NULL,
    about_table text,
    about_key text
);
CREATE INDEX ON upkeep.events (id) WHERE number IS NULL;

CREATE TABLE upkeep.event_numbers (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    last bigint NOT NULL DEFAULT 0
);
INSERT INTO upkeep.event_numbers DEFAULT VALUES;
