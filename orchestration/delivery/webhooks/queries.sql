-- name: dispatches
-- NULL in a nullable column means its default.
(SELECT id AS key, id::text COLLATE "C" AS id, event_id, event_type::text AS stored_event_type,
        {readable}(coalesce(event_type::text, '')) AS event_type,
        {readable}(left(coalesce(target_workflow::text, ''), 200)) COLLATE "C" AS target,
        webhook_url::text AS url,
        {readable}(coalesce(own_receiver, array_to_string(
            (string_to_array(coalesce(webhook_url::text, ''), '/'))[1:3], '/'
        ))) AS origin,
        hashtext(coalesce(own_receiver, webhook_url::text, '') COLLATE "C") AS url_hash,
        coalesce(attempt_count, 1) AS attempts, coalesce(max_attempts, 3) AS max_attempts,
        http_status, last_attempt_at, next_retry_at, resolved_at, created_at,
        is_inside, (resolved_at IS NULL AND is_inside) AS is_open,
        payload AS own_payload, signing_secret::text AS secret,
        -- A person who asks for a retry knows the row's age.
        CASE WHEN created_at < now() - {max_age}::interval THEN NOT EXISTS (
            SELECT FROM upkeep.dead_letters entry
            WHERE entry.kind = 'dispatch' AND entry.item_id = source.id::text
              AND entry.resolution = 'manual_retry'
        ) ELSE false END AS too_old
 -- A target's `url` overrides that of its rows. Only its receiver is sent to the database.
 FROM (SELECT *, {own_receivers}::jsonb ->> target_workflow::text AS own_receiver
       FROM {rows} mapped) source) dispatch

-- name: is_due
dispatch.is_open AND dispatch.attempts < dispatch.max_attempts
AND (dispatch.next_retry_at <= now() OR dispatch.next_retry_at IS NULL)

-- name: has_no_entry
NOT EXISTS (SELECT FROM upkeep.dead_letters entry
            WHERE entry.kind = 'dispatch' AND entry.is_open
              AND entry.item_id = dispatch.id COLLATE "default")

-- name: is_new
{is_due} AND {has_no_entry}
AND NOT EXISTS (SELECT FROM upkeep.dispatch_queue WHERE dispatch_id = dispatch.id)

-- name: join_events
LEFT JOIN LATERAL (
    SELECT project_id::text, payload::text FROM {events} event
    WHERE event.id = dispatch.event_id LIMIT 1
) event ON true

-- name: no_events
CROSS JOIN LATERAL (SELECT NULL::text AS project_id, own_payload::text AS payload OFFSET 0) event

-- name: is_garbled
(SELECT upkeep.readable(sent) <> sent FROM concat_ws(' ', stored_event_type, url, project_id, payload, secret) sent)

-- name: read
SELECT dispatch.id, event_id::text, event_type, target, {readable}(url) AS url, origin, attempts,
       max_attempts, too_old, {is_garbled} AS is_garbled, {readable}(project_id) AS project_id,
       coalesce(octet_length(payload), 0) AS size,
       CASE WHEN octet_length(payload) <= %(inline)s THEN {readable}(payload) END AS payload,
       {readable}(secret) AS secret,
       coalesce((SELECT crashes FROM upkeep.dispatch_crashes WHERE dispatch_id = dispatch.id), 0)
           AS crashes
FROM {dispatches} {events}
WHERE key = ANY (%(ids)s) AND ({is_due}) IS TRUE AND {has_no_entry};

-- name: has_new
SELECT EXISTS (SELECT FROM {dispatches} WHERE {is_new} AND {window});

-- name: new_origins
SELECT DISTINCT origin FROM {dispatches} WHERE {is_new} AND {window};

-- name: enqueue
-- In the order of the queue's key, a long backlog goes in much faster.
INSERT INTO upkeep.dispatch_queue (dispatch_id, receiver, target, url_hash, since)
SELECT DISTINCT ON (id) id, %(receivers)s::jsonb ->> origin, target, url_hash,
       coalesce(created_at, next_retry_at, '-infinity')
-- OFFSET keeps the URL's SQL from being run for a dead letter, for which it may fail.
FROM (SELECT id, origin, target, url_hash, created_at, next_retry_at FROM {dispatches}
      WHERE {is_new} AND {window} OFFSET 0) new
WHERE %(receivers)s::jsonb ->> origin IS NOT NULL
ORDER BY id;

-- name: ready_targets
SELECT receiver, array_agg(target) AS targets, bool_or(taking_work) AS holder_takes_work
FROM upkeep.ready_targets
LEFT JOIN (SELECT receiver COLLATE "C", taking_work
           FROM upkeep.receiver_leases JOIN upkeep.sweeps ON id = sweep_id
           WHERE alive_until > now()) leased USING (receiver)
GROUP BY receiver;

-- name: live_sweeps
SELECT run_id, taking_work, is_retiring FROM upkeep.sweeps WHERE alive_until > now();

-- name: count_new
SELECT count(*) FROM (
    SELECT FROM {dispatches}
    WHERE {is_new} AND target NOT IN (SELECT target FROM upkeep.manual_pauses) LIMIT %(limit)s
) new;

-- name: count_queued
SELECT count(*) FROM (
    SELECT FROM upkeep.ready_targets JOIN upkeep.dispatch_queue USING (receiver, target)
    LIMIT %(limit)s
) queued;

-- name: due_soon
SELECT EXISTS (
    SELECT FROM {dispatches}
    WHERE is_open AND next_retry_at > now() AND next_retry_at <= now() + %(within)s
      AND attempts < max_attempts AND {has_no_entry}
      AND target NOT IN (SELECT target FROM upkeep.manual_pauses)
);

-- name: first_probe_is_near
SELECT EXISTS (
    SELECT FROM upkeep.failing_paths LEFT JOIN upkeep.throttled_targets USING (receiver, target)
    WHERE kind = 'dispatch' AND paused_at IS NOT NULL AND NOT is_confirmed
      AND greatest(next_probe_at, held_until) - now() BETWEEN interval '0.000001 s' AND interval '30 s'
);

-- name: spent
SELECT id, event_type, target, attempts, max_attempts, http_status FROM {dispatches}
WHERE is_open AND (attempts >= max_attempts OR too_old) AND {has_no_entry}
LIMIT %(limit)s;

-- name: recovered
SELECT item_id FROM upkeep.dead_letters entry
WHERE kind = 'dispatch' AND entry.is_open
  AND NOT EXISTS (SELECT FROM {dispatches} WHERE dispatch.is_open AND dispatch.id COLLATE "default" = item_id)
  AND NOT EXISTS (SELECT FROM {taken_out} WHERE dispatch_id = item_id)
UNION ALL
SELECT item_id FROM upkeep.dead_letters JOIN {taken_out} ON dispatch_id = item_id
WHERE kind = 'dispatch' AND is_open AND NOT is_untouched
LIMIT %(limit)s;

-- name: backlog
SELECT count(*) AS due,
       coalesce(extract(epoch FROM now()) - extract(epoch FROM min(coalesce(next_retry_at, created_at))
                FILTER (WHERE isfinite(coalesce(next_retry_at, created_at)))::timestamptz), 0)::float
           AS age_seconds
FROM {dispatches} WHERE {is_due} AND {has_no_entry};

-- name: open_origins
SELECT DISTINCT origin FROM {dispatches} WHERE is_open AND {has_no_entry};

-- name: preview
SELECT target,
       count(*) FILTER (WHERE {is_due} AND can_go) AS due,
       count(*) FILTER (WHERE {is_due} AND can_go AND created_at < now() - %(stale)s) AS stale,
       count(*) FILTER (WHERE attempts >= max_attempts OR too_old OR {is_due} AND NOT can_go) AS spent
FROM {dispatches}, LATERAL (SELECT NOT too_old AND origin <> ALL (%(unusable)s::text[]) AS can_go) judged
WHERE is_open AND {has_no_entry}
GROUP BY target ORDER BY target;

-- name: due_ids
SELECT id FROM {dispatches}
WHERE {is_due} AND NOT too_old AND origin <> ALL (%(unusable)s::text[]) AND {has_no_entry}
ORDER BY coalesce(created_at, next_retry_at) NULLS FIRST LIMIT %(limit)s;

-- name: recent_failures
-- A row from `upkeep.send` has no URL, and counts once its first attempt has failed.
SELECT count(*) FROM {dispatches}
WHERE created_at > now() - interval '1 hour' AND is_inside
  AND (url IS NOT NULL OR attempts > (resolved_at IS NOT NULL)::integer);

-- name: retried_by_others
SELECT count(*) FROM {dispatches}
WHERE is_inside AND attempts > 1 AND last_attempt_at > now() - interval '24 hours'
  AND last_attempt_at > coalesce(created_at, '-infinity') + interval '1 minute'
  AND NOT EXISTS (SELECT FROM upkeep.dispatch_attempts logged
                  WHERE dispatch_id = dispatch.id AND logged.attempt = dispatch.attempts);

-- name: rows_held_back
SELECT target, count(*) FROM upkeep.dispatch_queue
WHERE target IN (SELECT target FROM upkeep.manual_pauses)
   OR receiver IN (TABLE upkeep.throttled_receivers)
   OR (receiver, target) IN (SELECT receiver, target FROM upkeep.throttled_targets WHERE held_until > now())
   OR (receiver, target) IN (SELECT receiver, target FROM upkeep.failing_paths
                             WHERE kind = 'dispatch' AND paused_at IS NOT NULL)
GROUP BY target ORDER BY target;

-- name: undated_entries
SELECT item_id FROM upkeep.dead_letters WHERE kind = 'dispatch' AND is_open AND occurred_at IS NULL;

-- name: date_entries
UPDATE upkeep.dead_letters entry SET occurred_at = dispatch.created_at FROM {dispatches}
WHERE key = ANY (%(ids)s) AND isfinite(dispatch.created_at)
  AND kind = 'dispatch' AND entry.is_open AND item_id = dispatch.id COLLATE "default";

-- name: dequeue
WITH forgotten AS (DELETE FROM upkeep.dispatch_crashes WHERE dispatch_id = ANY (%(ids)s))
DELETE FROM upkeep.dispatch_queue WHERE dispatch_id = ANY (%(ids)s);

-- name: first_limits
SELECT item_id, greatest(min((details ->> 'max_attempts')::bigint), 1) FROM upkeep.dead_letters
WHERE kind = 'dispatch' AND item_id = ANY (%(ids)s) GROUP BY item_id;

-- name: migrations
SELECT count(*) FROM upkeep.migrations;

-- name: open_ids
SELECT id FROM {dispatches} WHERE is_open AND {has_no_entry} LIMIT %(limit)s;

-- name: try_reading
SELECT count({value}) FROM {table} WHERE {key} = ANY (%(ids)s);
