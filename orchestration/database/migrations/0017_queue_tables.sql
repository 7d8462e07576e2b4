-- What a table with a `filter` has no column for.
CREATE TABLE upkeep.dispatch_states (
    dispatch_id text COLLATE "C" PRIMARY KEY,
    attempt_count bigint,
    last_attempt_at timestamptz,
    http_status integer,
    next_retry_at timestamptz,
    resolved_at timestamptz,
    -- Set while Upkeep's own write keeps a dead letter's row out of the filter. They hold the
    -- columns that `on_dead` writes and the filter reads, so that a retry can undo that write.
    before_dead jsonb,
    after_dead jsonb
);

-- The table that those states belong to, and whether sweeps would see what `send` inserts.
CREATE TABLE upkeep.dispatch_source (
    is_the_one boolean PRIMARY KEY DEFAULT true CHECK (is_the_one),
    table_name text NOT NULL,
    is_reference boolean NOT NULL
);
GRANT SELECT ON upkeep.dispatch_source TO PUBLIC;

CREATE FUNCTION upkeep.send(target text, event_type text, payload jsonb) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    new_event uuid := gen_random_uuid();
    new_dispatch uuid := gen_random_uuid();
BEGIN
    IF num_nulls(target, event_type, payload) > 0 THEN
        RAISE 'upkeep.send needs a target, an event type and a payload, and one is NULL';
    ELSIF EXISTS (SELECT FROM upkeep.dispatch_source WHERE NOT is_reference) THEN
        RAISE 'Upkeep is set to deliver from tables of your own, so insert the row there';
    ELSIF to_regclass('public.dispatch_errors') IS NULL OR to_regclass('public.events') IS NULL THEN
        RAISE 'upkeep.send needs the reference tables; run `upkeep migrate --app-tables`';
    END IF;
    INSERT INTO public.events (id, event_type, payload)
    VALUES (new_event, send.event_type, send.payload);
    -- Unlike now(), the clock keeps the order of several calls in one transaction.
    INSERT INTO public.dispatch_errors (id, event_id, event_type, target_workflow, attempt_count,
                                        last_attempt_at, next_retry_at, created_at)
    VALUES (new_dispatch, new_event, send.event_type, send.target, 0, NULL, now(), clock_timestamp());
    RETURN new_dispatch;
END $$;

-- A retiring sweep has used up its time, and goes on only until another takes over.
ALTER TABLE upkeep.sweeps ADD is_retiring boolean NOT NULL DEFAULT false;

-- Targets that have been answered with Retry-After, or with 429.
CREATE TABLE upkeep.throttled_targets (
    receiver text COLLATE "C",
    target text COLLATE "C",
    held_until timestamptz NOT NULL,
    PRIMARY KEY (receiver, target)
);
INSERT INTO upkeep.throttled_targets
SELECT DISTINCT receiver, target, held_until
FROM upkeep.throttled_receivers JOIN upkeep.target_totals USING (receiver);
DROP VIEW upkeep.ready_targets;
DROP TABLE upkeep.throttled_receivers;

CREATE VIEW upkeep.throttled_receivers AS
SELECT receiver FROM upkeep.throttled_targets WHERE held_until > now()
GROUP BY receiver HAVING count(*) > 1;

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
  AND receiver NOT IN (TABLE upkeep.throttled_receivers)
  AND (receiver, target) NOT IN (
      SELECT receiver, target FROM upkeep.throttled_targets WHERE held_until > now()
      UNION ALL
      SELECT receiver, target FROM upkeep.failing_paths WHERE kind = 'dispatch' AND next_probe_at > now()
  );
