-- The row's own `resolved_at` as it was when Upkeep took the row out of the filter. If the
-- application puts the row back and leaves that time in it, the time no longer counts.
ALTER TABLE upkeep.dispatch_states ADD left_with_resolved_at timestamptz;

-- Due rows that carry no time at all, and when a check first saw them.
CREATE TABLE upkeep.undated_dispatches (
    dispatch_id text COLLATE "C" PRIMARY KEY,
    first_seen_at timestamptz NOT NULL DEFAULT now()
);
