-- How far the audit chain was found whole, so that the hourly check can go on from there.
CREATE TABLE upkeep.audit_checkpoint (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    number bigint NOT NULL,
    hash text NOT NULL,
    record_id bigint NOT NULL,
    records bigint NOT NULL,
    -- When all of it was last recomputed.
    whole_at timestamptz NOT NULL
);
