CREATE TABLE upkeep.sweeps (
    id uuid PRIMARY KEY,
    run_id text,
    alive_until timestamptz NOT NULL,
    taking_work boolean NOT NULL DEFAULT true,
    -- Tells a sweep that lost its connection whether its last commit went through.
    last_batch bigint NOT NULL DEFAULT 0
);

-- A sweep leases whole receivers, so it can keep their limits in memory.
CREATE TABLE upkeep.receiver_leases (
    receiver text PRIMARY KEY,
    sweep_id uuid NOT NULL REFERENCES upkeep.sweeps ON DELETE CASCADE,
    claimed text[] NOT NULL DEFAULT '{}'
);
ALTER TABLE upkeep.receiver_leases ALTER claimed SET STORAGE EXTERNAL;

-- An index by receiver of the rows that are due, which the application's table lacks.
-- It is rebuilt from that table whenever it is lost, so it needs no log.
CREATE UNLOGGED TABLE upkeep.dispatch_queue (
    dispatch_id text COLLATE "C" PRIMARY KEY,
    receiver text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    since timestamptz NOT NULL,
    probed_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX ON upkeep.dispatch_queue (receiver, target, since);

CREATE TABLE upkeep.failing_targets (
    receiver text COLLATE "C",
    target text COLLATE "C",
    failures integer NOT NULL,
    last_failure_at timestamptz NOT NULL DEFAULT now(),
    paused_at timestamptz,
    probes integer NOT NULL DEFAULT 0,
    next_probe_at timestamptz,
    PRIMARY KEY (receiver, target)
);

-- Targets with something to send. It hops along the index, so a long queue costs no more.
CREATE VIEW upkeep.ready_targets AS
WITH RECURSIVE queued AS (
    (SELECT receiver, target FROM upkeep.dispatch_queue ORDER BY receiver, target LIMIT 1)
    UNION ALL
    SELECT next.* FROM queued, LATERAL (
        SELECT receiver, target FROM upkeep.dispatch_queue
        WHERE (receiver, target) > (queued.receiver, queued.target)
        ORDER BY receiver, target LIMIT 1
    ) next
)
SELECT receiver, target FROM queued LEFT JOIN upkeep.failing_targets USING (receiver, target)
WHERE paused_at IS NULL OR next_probe_at <= now();

-- How often a sweep died while it had this row claimed.
CREATE TABLE upkeep.dispatch_crashes (
    dispatch_id text COLLATE "C" PRIMARY KEY,
    crashes integer NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE upkeep.dispatch_attempts (
    dispatch_id text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    outcome text NOT NULL,
    http_status integer,
    duration_ms integer NOT NULL,
    error text,
    run_id text
);
CREATE INDEX ON upkeep.dispatch_attempts (dispatch_id);
CREATE INDEX ON upkeep.dispatch_attempts USING brin (at);
