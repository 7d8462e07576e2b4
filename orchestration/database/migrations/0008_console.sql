CREATE TABLE upkeep.users (
    name text PRIMARY KEY,
    roles text[] NOT NULL,
    password_hash text,
    -- The issuer and the subject, for an account that OpenID Connect made.
    oidc_subject text UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    signed_in_at timestamptz,
    disabled_at timestamptz
);
CREATE UNIQUE INDEX ON upkeep.users (lower(name));

CREATE TABLE upkeep.sessions (
    secret_hash text PRIMARY KEY,
    user_name text NOT NULL REFERENCES upkeep.users,
    method text NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE upkeep.sign_in_links (
    secret_hash text PRIMARY KEY,
    user_name text NOT NULL REFERENCES upkeep.users,
    expires_at timestamptz NOT NULL
);

CREATE TABLE upkeep.sign_in_attempts (
    name_digest text NOT NULL,
    address text NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE upkeep.api_tokens (
    name text PRIMARY KEY,
    roles text[] NOT NULL,
    secret_hash text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz,
    revoked_at timestamptz
);

-- Erasures that wait for a second person. They are kept apart from upkeep.erasures, whose rows are
-- carried out without anybody being asked.
CREATE TABLE upkeep.proposed_erasures (
    id uuid PRIMARY KEY,
    key_id text NOT NULL,
    fingerprints text[] NOT NULL,
    identifier_kind text NOT NULL,
    requested_by text NOT NULL,
    requested_at timestamptz NOT NULL
);

CREATE INDEX ON upkeep.audit_records (operator, at) WHERE operator IS NOT NULL;
CREATE INDEX ON upkeep.audit_records (table_name, at);
CREATE INDEX ON upkeep.audit_records (action, at);
CREATE INDEX ON upkeep.audit_records (job, at) WHERE action IN ('run', 'run_failed');

-- Rows changed in the last month, so that a chart costs the same however busy those days were.
-- Every time zone's day begins on a quarter of an hour.
CREATE TABLE upkeep.activity (
    quarter_hour timestamptz,
    action text,
    total bigint NOT NULL,
    PRIMARY KEY (quarter_hour, action)
);

CREATE FUNCTION upkeep.add_activity(record_ids bigint[]) RETURNS void LANGUAGE sql AS $$
    DELETE FROM upkeep.activity WHERE quarter_hour < now() - interval '31 days';
    INSERT INTO upkeep.activity AS known
    SELECT to_timestamp(floor(extract(epoch FROM at) / 900) * 900), action, sum(cardinality(keys))
    FROM upkeep.audit_records WHERE id = ANY (record_ids) AND cardinality(keys) > 0
    GROUP BY 1, 2
    ON CONFLICT (quarter_hour, action) DO UPDATE SET total = known.total + excluded.total;
$$;

-- Only one transaction seals at a time, so nobody waits for these rows.
CREATE FUNCTION upkeep.count_sealed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM upkeep.add_activity(ARRAY(SELECT record_id FROM sealed));
    RETURN NULL;
END
$$;
CREATE TRIGGER count_sealed AFTER INSERT ON upkeep.audit_seals REFERENCING NEW TABLE AS sealed
    EXECUTE FUNCTION upkeep.count_sealed();

SELECT upkeep.add_activity(ARRAY(
    SELECT id FROM upkeep.audit_records JOIN upkeep.audit_seals ON record_id = id
    WHERE at > now() - interval '31 days'
));
