-- name: queue
INSERT INTO upkeep.outbox
    (channel, kind, recipient, recipient_id, subject, body, summary, about_table, about_key)
SELECT channel, kind, recipient, recipient_id, subject, body, summary, about_table, about_key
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
