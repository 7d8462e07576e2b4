-- name: queue
INSERT INTO upkeep.outbox
    (channel, kind, recipient, recipient_id, subject, body, summary, about_table, about_key, message_id)
SELECT channel, kind, recipient, recipient_id, subject, body, summary, about_table, about_key,
       coalesce(message_id, gen_random_uuid())
FROM json_populate_recordset(NULL::upkeep.outbox, %(messages)s);

-- name: begin_trouble
INSERT INTO upkeep.troubles AS trouble (name) VALUES (%(name)s)
ON CONFLICT (name) DO UPDATE SET announced_at = now()
WHERE trouble.announced_at <= now() - %(remind_after)s::interval;

-- name: end_trouble
DELETE FROM upkeep.troubles WHERE name = %(name)s;

-- name: announced_within
SELECT EXISTS (SELECT FROM upkeep.troubles WHERE name = %(name)s AND announced_at > now() - %(period)s);

-- name: waiting_by_channel
SELECT channel, count(*) AS waiting FROM upkeep.outbox WHERE status = 'waiting' GROUP BY channel;

-- name: lack
CASE WHEN channel <> ALL ({channels}::text[]) THEN 'no_channel'
     WHEN channel = 'mail' AND recipient = '' AND {needs_recipient} THEN 'no_recipient' END

-- name: unsendable
SELECT channel, {lack} AS cause, count(*) FROM upkeep.outbox
WHERE status = 'waiting' AND {lack} IS NOT NULL AND NOT {is_alert}
GROUP BY 1, 2 ORDER BY 1, 2;

-- name: unsent_alerts
SELECT subject, summary, created_at FROM upkeep.outbox
WHERE {is_alert} AND (status = 'logged' OR status = 'waiting' AND {lack} IS NOT NULL)
  AND subject <> '' AND (%(within)s::interval IS NULL OR created_at > now() - %(within)s::interval)
ORDER BY id DESC LIMIT %(limit)s OFFSET %(offset)s;

-- name: failing
SELECT 'outbox', id::text, channel, coalesce({lack}, last_error), '', attempts, created_at,
       CASE WHEN {lack} IS NULL THEN next_attempt_at END, false
FROM upkeep.outbox
WHERE status = 'waiting'
  AND CASE WHEN {lack} IS NULL THEN last_error IS NOT NULL ELSE NOT {is_alert} END
