-- The deadline that each lead was last warned about.
CREATE TABLE upkeep.lead_warnings (
    lead_key text PRIMARY KEY,
    deadline timestamptz NOT NULL
);

CREATE TABLE upkeep.holds (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    table_name text NOT NULL,
    row_key text NOT NULL,
    reason text NOT NULL,
    placed_by text NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT now(),
    ends_at timestamptz,
    released_at timestamptz,
    released_by text
);
CREATE INDEX ON upkeep.holds (table_name, row_key);

CREATE VIEW upkeep.active_holds AS
SELECT * FROM upkeep.holds WHERE released_at IS NULL AND (ends_at IS NULL OR ends_at > now());

-- Keyed fingerprints stand in for the address, which is stored nowhere.
CREATE TABLE upkeep.erasures (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    key_id text NOT NULL,
    fingerprints text[] NOT NULL,
    requested_by text NOT NULL,
    requested_at timestamptz NOT NULL DEFAULT now(),
    completed_at timestamptz
);
