-- Webhooks, mail, alerts and orders share one record of the paths that are failing.
DROP VIEW upkeep.ready_targets;
ALTER TABLE upkeep.failing_targets RENAME TO failing_paths;
ALTER TABLE upkeep.failing_paths
    DROP CONSTRAINT failing_targets_pkey,
    ADD kind text NOT NULL DEFAULT 'dispatch',
    ADD cause text NOT NULL DEFAULT 'requests failed',
    ADD blame text NOT NULL DEFAULT 'unclear',
    -- Items that this run of failures has cost an attempt. A confirmed pause gives those back.
    ADD counted text[] NOT NULL DEFAULT '{}',
    ADD is_confirmed boolean NOT NULL DEFAULT false,
    ADD PRIMARY KEY (kind, receiver, target);
ALTER TABLE upkeep.failing_paths RENAME last_failure_at TO failing_since;
UPDATE upkeep.failing_paths SET is_confirmed = paused_at IS NOT NULL;

-- Each item's last failure that was put down to its path.
CREATE TABLE upkeep.uncounted_failures (
    kind text,
    item_id text COLLATE "C",
    receiver text COLLATE "C" NOT NULL,
    target text COLLATE "C" NOT NULL,
    cause text NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (kind, item_id)
);

CREATE TABLE upkeep.manual_pauses (
    target text COLLATE "C" PRIMARY KEY,
    reason text NOT NULL,
    paused_by text NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT now()
);

-- Receivers that have answered with Retry-After, or with 429.
CREATE TABLE upkeep.throttled_receivers (
    receiver text COLLATE "C" PRIMARY KEY,
    held_until timestamptz NOT NULL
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
SELECT receiver, target FROM queued
WHERE target NOT IN (SELECT target FROM upkeep.manual_pauses)
  AND receiver NOT IN (SELECT receiver FROM upkeep.throttled_receivers WHERE held_until > now())
  AND (receiver, target) NOT IN (SELECT receiver, target FROM upkeep.failing_paths
                                 WHERE kind = 'dispatch' AND next_probe_at > now());

-- Lets a probe try another URL, without a copy of the URL and the secrets in it.
ALTER TABLE upkeep.dispatch_queue ADD url_hash integer NOT NULL DEFAULT 0;
ALTER TABLE upkeep.dispatch_queue RENAME probed_at TO tried_at;

ALTER TABLE upkeep.dispatch_attempts ADD target text COLLATE "C", ADD answer text;

-- By receiver too, so that two sweeps never update the same row.
CREATE TABLE upkeep.target_totals (
    target text COLLATE "C",
    receiver text COLLATE "C",
    outcome text,
    requests bigint NOT NULL,
    milliseconds bigint NOT NULL,
    last_error text,
    first_at timestamptz NOT NULL DEFAULT now(),
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (target, receiver, outcome)
);

-- When the item came about. For dispatches it is filled in from the application's table.
ALTER TABLE upkeep.dead_letters ADD occurred_at timestamptz;
UPDATE upkeep.dead_letters entry SET occurred_at = CASE kind
    WHEN 'order' THEN (details -> 'failure' ->> 'failedAt')::timestamptz
    ELSE (SELECT created_at FROM upkeep.outbox WHERE id = entry.item_id::bigint)
END
WHERE kind <> 'dispatch';
CREATE INDEX ON upkeep.dead_letters (id) WHERE kind = 'dispatch' AND is_open AND occurred_at IS NULL;

-- Some order services keep an error under its Idempotency-Key, so each error calls for a new key.
ALTER TABLE upkeep.order_attempts ADD refused_increments integer NOT NULL DEFAULT 0;

-- Pruning counts from these.
ALTER TABLE upkeep.orders ADD ended_at timestamptz;
UPDATE upkeep.orders SET ended_at = now() WHERE status IN ('completed', 'cancelled');
ALTER TABLE upkeep.order_attempts ADD order_ended_at timestamptz;
UPDATE upkeep.order_attempts SET order_ended_at = now()
WHERE order_id IN (SELECT order_id FROM upkeep.orders WHERE ended_at IS NOT NULL);
