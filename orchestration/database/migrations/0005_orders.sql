-- Upkeep's own order ledger, for applications that have no order service.
CREATE TABLE upkeep.orders (
    order_id text PRIMARY KEY,
    status text NOT NULL CHECK (status IN (
        'processing', 'failed', 'retry_scheduled', 'in_dlq', 'cancelled', 'completed'
    )),
    content jsonb NOT NULL,
    retry_count integer NOT NULL DEFAULT 0,
    workflow_id text NOT NULL DEFAULT '',
    run_id text NOT NULL DEFAULT '',
    failure_status text NOT NULL DEFAULT '',
    failure_reason text NOT NULL DEFAULT '',
    failed_at timestamptz NOT NULL DEFAULT now(),
    -- Lets a late repeat of an old report be told from a new failure.
    failed_runs jsonb NOT NULL DEFAULT '[]'
);
CREATE INDEX ON upkeep.orders (failed_at) WHERE status = 'failed';

-- Written before any call, so that a later run can finish what a crash cut off.
CREATE TABLE upkeep.order_attempts (
    order_id text,
    number integer,
    step text NOT NULL
        CHECK (step IN ('planned', 'counted', 'reset', 'started', 'ended', 'abandoned')),
    failure jsonb NOT NULL,
    -- The retry count at which the current set of attempts began; a manual retry begins one.
    first_count integer NOT NULL,
    dead_letter_id bigint,
    -- By the service's own clock, so that a later value means a new failure.
    last_failure_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (order_id, number)
);
CREATE INDEX ON upkeep.order_attempts (step) WHERE step NOT IN ('ended', 'abandoned');
