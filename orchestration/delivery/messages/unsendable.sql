-- name: has_waited_in_vain
-- A manual retry sets `next_attempt_at`, and so begins a new wait.
status = 'waiting' AND {lack} IS NOT NULL AND next_attempt_at <= now() - %(give_up_after)s

-- name: has_work
SELECT EXISTS (SELECT FROM upkeep.outbox WHERE {has_waited_in_vain})
    OR %(has_alert_channel)s AND EXISTS (
        SELECT FROM upkeep.outbox WHERE status = 'waiting' AND channel = 'none'
    );

-- name: give_up
UPDATE upkeep.outbox
SET status = CASE WHEN {is_alert} THEN 'logged' ELSE 'dead' END, finished_at = now()
WHERE id = ANY (ARRAY(
    SELECT id FROM upkeep.outbox WHERE {has_waited_in_vain}
    ORDER BY id LIMIT %(limit)s FOR UPDATE SKIP LOCKED
))
RETURNING id, message_id::text, channel, kind, recipient, recipient_id, subject, body, is_digest,
          attempts, attempts_before_retry, created_at, status, {lack} AS cause;

-- name: route_alerts
WITH unrouted AS (DELETE FROM upkeep.outbox WHERE status = 'waiting' AND channel = 'none' RETURNING *)
INSERT INTO upkeep.outbox (channel, kind, recipient, subject, body, summary, created_at)
SELECT new_channel, kind, recipient, subject, body, summary, created_at
FROM unrouted, unnest(%(channels)s::text[]) AS new_channel ORDER BY unrouted.id;

-- name: unaddressed
SELECT id, recipient_id, about_table, about_key FROM upkeep.outbox
WHERE status = 'waiting' AND channel = 'mail' AND recipient = '';

-- name: partners
SELECT lead.id::text, partner.id::text, trim(partner.email::text)
FROM {leads} lead JOIN {users} partner ON partner.id = lead.assigned_to
WHERE lead.id = ANY (%(keys)s) AND trim(partner.email::text) <> '';

-- name: address
UPDATE upkeep.outbox SET recipient = found.recipient, recipient_id = found.recipient_id
FROM json_populate_recordset(NULL::upkeep.outbox, %(addresses)s) found
WHERE outbox.id = found.id AND outbox.status = 'waiting' AND outbox.recipient = '';
