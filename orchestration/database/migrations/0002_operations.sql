CREATE TABLE upkeep.leases (
    name text PRIMARY KEY,
    holder uuid NOT NULL,
    held_until timestamptz NOT NULL
);

CREATE TABLE upkeep.job_successes (
    job text PRIMARY KEY,
    at timestamptz NOT NULL,
    run_id text
);

-- Troubles that have been announced and are not over yet.
CREATE TABLE upkeep.troubles (
    name text PRIMARY KEY,
    announced_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE upkeep.idempotency_keys (
    key text PRIMARY KEY,
    request_hash text NOT NULL,
    answer jsonb NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE upkeep.outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- What receivers see and dedupe on. Unlike `id`, a restored backup never reuses it.
    message_id uuid NOT NULL DEFAULT gen_random_uuid(),
    channel text NOT NULL
        CHECK (channel IN ('mail', 'telegram', 'slack', 'ticket', 'customer', 'none')),
    kind text NOT NULL,
    recipient text NOT NULL,
    recipient_id text,
    subject text NOT NULL,
    body text NOT NULL,
    summary text NOT NULL,
    about_table text,
    about_key text,
    status text NOT NULL DEFAULT 'waiting'
        CHECK (status IN ('waiting', 'sent', 'logged', 'digested', 'dead', 'cancelled')),
    is_digest boolean NOT NULL DEFAULT false,
    digest_id bigint,
    attempts integer NOT NULL DEFAULT 0,
    attempts_before_retry integer NOT NULL DEFAULT 0,
    next_attempt_at timestamptz NOT NULL DEFAULT now(),
    last_error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX ON upkeep.outbox (channel, next_attempt_at, id) WHERE status = 'waiting';
CREATE INDEX ON upkeep.outbox (digest_id) WHERE digest_id IS NOT NULL;
CREATE INDEX ON upkeep.outbox (finished_at) WHERE status = 'logged';

CREATE TABLE upkeep.dead_letters (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('dispatch', 'order', 'outbox')),
    item_id text NOT NULL,
    target text NOT NULL,
    cause text NOT NULL,
    error text NOT NULL,
    attempts integer NOT NULL,
    details jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- A decision that needs calls to another system, until those have gone through.
    pending_decision jsonb,
    resolution text CHECK (resolution IN ('manual_retry', 'cancelled', 'escalated', 'recovered')),
    resolved_at timestamptz,
    resolved_by text,
    is_open boolean NOT NULL GENERATED ALWAYS AS (
        resolution IS NULL OR resolution = 'escalated'
    ) STORED
);
CREATE UNIQUE INDEX ON upkeep.dead_letters (kind, item_id) WHERE is_open;
CREATE INDEX ON upkeep.dead_letters (item_id, kind);

CREATE TABLE upkeep.dead_letter_history (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    dead_letter_id bigint NOT NULL REFERENCES upkeep.dead_letters ON DELETE CASCADE,
    at timestamptz NOT NULL DEFAULT now(),
    action text NOT NULL,
    actor text,
    notes text NOT NULL,
    untold text[] NOT NULL
);
CREATE INDEX ON upkeep.dead_letter_history (dead_letter_id);
