-- One register for all requests, from their receipt on. `erasures` keeps what carrying one out needs.
ALTER TABLE upkeep.access_requests RENAME TO requests;
ALTER INDEX upkeep.access_requests_pkey RENAME TO requests_pkey;
ALTER TABLE upkeep.requests
    ADD type text NOT NULL DEFAULT 'access' CHECK (type IN ('access', 'erasure')),
    ADD state text CHECK (state IN ('entered', 'proposed', 'declined', 'open', 'held', 'refused',
                                    'copies_remain', 'unconfirmed', 'done', 'rejected', 'withdrawn')),
    -- NULL if nobody has stated it. The month then runs from the day of entry.
    ADD received_on date,
    ADD due_on date,
    ADD due_at timestamptz,
    ADD steps jsonb NOT NULL DEFAULT '[]',
    ALTER receipt SET DEFAULT '{}';

UPDATE upkeep.requests
SET state = CASE WHEN completed_at IS NOT NULL THEN 'done'
                 WHEN receipt -> 'refused' = '[]' THEN 'copies_remain' ELSE 'refused' END;

INSERT INTO upkeep.requests
    (id, type, identifier_kind, requested_by, requested_at, completed_at, state, receipt, run_id)
SELECT id, 'erasure', identifier_kind, requested_by, requested_at, completed_at, state, receipt, run_id
FROM upkeep.erasures;

INSERT INTO upkeep.requests (id, type, identifier_kind, requested_by, requested_at, state, fingerprints, steps)
SELECT id, 'erasure', identifier_kind, requested_by, requested_at, 'proposed', fingerprints,
       jsonb_build_array(jsonb_build_object('what', 'proposed', 'by', requested_by, 'at', requested_at))
FROM upkeep.proposed_erasures
ON CONFLICT DO NOTHING;

UPDATE upkeep.requests
SET due_at = requested_at + interval '1 month', due_on = requested_at + interval '1 month';
ALTER TABLE upkeep.requests
    ALTER type DROP DEFAULT, ALTER state SET NOT NULL, ALTER due_on SET NOT NULL, ALTER due_at SET NOT NULL;

DROP TABLE upkeep.proposed_erasures;
ALTER TABLE upkeep.erasures
    DROP state, DROP receipt, DROP completed_at, DROP run_id,
    ADD FOREIGN KEY (id) REFERENCES upkeep.requests ON DELETE CASCADE;

-- What an erasure has asked of another system, or of a person. A message in the outbox asks a system.
CREATE TABLE upkeep.confirmations (
    id uuid PRIMARY KEY,
    request uuid NOT NULL,
    recipient text NOT NULL,
    state text NOT NULL CHECK (state IN ('task', 'waiting', 'promised', 'confirmed', 'not needed')),
    -- Fingerprints of the values, so that a retry sends only new ones.
    sent text[] NOT NULL,
    token_hash text NOT NULL,
    confirmed_by text,
    confirmed_at timestamptz
);
CREATE INDEX ON upkeep.confirmations (request);

ALTER TABLE upkeep.outbox
    DROP CONSTRAINT outbox_channel_check,
    ADD CHECK (channel IN ('mail', 'telegram', 'slack', 'ticket', 'customer', 'none')
               OR channel ^@ 'recipient:');

-- The files of rows that have gone. Until a file is removed, this is the only pointer to it.
CREATE TABLE upkeep.file_removals (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    request uuid,
    table_name text NOT NULL,
    field text NOT NULL,
    value text NOT NULL,
    outcome text NOT NULL DEFAULT 'waiting'
        CHECK (outcome IN ('waiting', 'removed', 'shared', 'missing', 'outside', 'old versions')),
    -- Committed before the removal, so that after a crash a missing file counts as removed.
    was_seen boolean NOT NULL DEFAULT false,
    attempts integer NOT NULL DEFAULT 0,
    last_error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    next_attempt_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON upkeep.file_removals (request);

-- A hold on a person has fingerprints and no row. Each of their rows has a hold that is part of it.
ALTER TABLE upkeep.holds
    ADD part_of uuid,
    ADD key_id text,
    ADD fingerprints text[],
    ADD hints text[] NOT NULL DEFAULT '{}';
CREATE OR REPLACE VIEW upkeep.active_holds AS
SELECT * FROM upkeep.holds WHERE released_at IS NULL AND (ends_at IS NULL OR ends_at > now());
