-- name: due_channels
SELECT DISTINCT channel FROM upkeep.outbox
WHERE status = 'waiting' AND next_attempt_at <= now() AND {lack} IS NULL
  AND 'outbox:' || channel NOT IN (SELECT name FROM upkeep.leases WHERE held_until > now())
  AND channel NOT IN (SELECT target FROM upkeep.failing_paths
                      WHERE kind = 'outbox' AND next_probe_at > now());

-- name: channels_in_demand
SELECT DISTINCT channel FROM upkeep.outbox WHERE status = 'waiting' AND {lack} IS NULL;

-- name: log_mail
UPDATE upkeep.outbox SET status = 'logged', finished_at = now()
WHERE id = ANY (ARRAY(
    SELECT id FROM upkeep.outbox WHERE status = 'waiting' AND channel = 'mail'
    LIMIT %(limit)s FOR UPDATE SKIP LOCKED
))
RETURNING id;

-- name: subjects
-- The rows that these messages are about. A digest is about those of its members.
SELECT channel, kind, recipient_id, coalesce(about_table, 'upkeep.outbox') AS about,
       array_agg(coalesce(about_key, id::text) ORDER BY id) AS keys
FROM upkeep.outbox
WHERE (id = ANY (%(ids)s::bigint[]) OR digest_id = ANY (%(ids)s::bigint[])) AND NOT is_digest
GROUP BY 1, 2, 3, 4;

-- name: take_next
UPDATE upkeep.outbox SET attempts = attempts + 1
WHERE id = (
    SELECT id FROM upkeep.outbox
    WHERE status = 'waiting' AND channel = %(channel)s AND next_attempt_at <= now()
      AND (channel <> 'mail' OR recipient <> '')
    ORDER BY next_attempt_at, id LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING id, message_id::text, channel, kind, recipient, recipient_id, subject, body, is_digest,
          attempts, attempts_before_retry, created_at;

-- name: take
UPDATE upkeep.outbox SET attempts = attempts + 1 WHERE id = %(id)s AND status = 'waiting'
RETURNING id, message_id::text, channel, kind, recipient, recipient_id, subject, body, is_digest,
          attempts, attempts_before_retry, created_at;

-- name: waiting
SELECT id, message_id::text, channel, kind, recipient, recipient_id, subject, body, is_digest,
       attempts, attempts_before_retry, created_at
FROM upkeep.outbox
WHERE status = 'waiting' AND channel = %(channel)s AND (%(only)s::bigint IS NULL OR id = %(only)s)
  AND (channel <> 'mail' OR recipient <> '')
ORDER BY id;

-- name: waiting_ids
SELECT id::text FROM upkeep.outbox
WHERE status = 'waiting' AND channel = %(channel)s AND (channel <> 'mail' OR recipient <> '')
ORDER BY outbox.id;

-- name: finish
UPDATE upkeep.outbox SET status = %(status)s, finished_at = now()
WHERE id = %(id)s AND status = 'waiting';

-- name: postpone
UPDATE upkeep.outbox SET last_error = %(error)s, next_attempt_at = now() + %(wait)s WHERE id = %(id)s;

-- name: uncount
-- An attempt that may have arrived stays on record, but brings the limit no closer.
UPDATE upkeep.outbox
SET last_error = %(error)s, attempts = attempts - (NOT %(was_sent)s)::integer,
    attempts_before_retry = attempts_before_retry + %(was_sent)s::integer
WHERE id = %(id)s;

-- name: refund
UPDATE upkeep.outbox
SET status = 'waiting', next_attempt_at = now(), finished_at = NULL,
    attempts_before_retry = least(attempts_before_retry + %(attempts)s, attempts)
WHERE id = %(id)s AND status IN ('waiting', 'dead') AND NOT EXISTS (
    SELECT FROM upkeep.dead_letters
    WHERE kind = 'outbox' AND item_id = outbox.id::text AND resolution = 'escalated'
);

-- name: combine
-- A message that was already tried may have arrived, and keeps its id for the repeat.
WITH candidates AS (
    SELECT *, count(*) OVER alike AS siblings,
           (row_number() OVER (alike ORDER BY id) - 1) / %(size)s AS part
    FROM (SELECT id, kind, recipient, recipient_id, subject, created_at, next_attempt_at
          FROM upkeep.outbox
          WHERE status = 'waiting' AND channel = %(channel)s AND NOT is_digest AND attempts = 0
            AND (channel <> 'mail' OR recipient <> '')) waiting
    WINDOW alike AS (PARTITION BY kind, recipient)
), parts AS (
    SELECT gen_random_uuid() AS message_id, kind, recipient, min(recipient_id) AS recipient_id,
           CASE WHEN %(channel)s = 'mail' THEN '' ELSE min(subject) END AS subject,
           min(created_at) AS created_at, min(next_attempt_at) AS next_attempt_at,
           array_agg(id) AS members
    FROM candidates WHERE siblings > %(above)s GROUP BY kind, recipient, part
), digests AS (
    INSERT INTO upkeep.outbox (message_id, channel, kind, recipient, recipient_id, subject, body,
                               summary, is_digest, created_at, next_attempt_at)
    SELECT message_id, %(channel)s, kind, recipient, recipient_id, subject, '',
           '', true, created_at, next_attempt_at
    FROM parts
    RETURNING id, message_id
)
UPDATE upkeep.outbox SET status = 'digested', digest_id = digests.id, finished_at = now()
FROM parts JOIN digests USING (message_id), unnest(members) AS member
WHERE outbox.id = member AND status = 'waiting';

-- name: digest_lines
SELECT summary FROM upkeep.outbox WHERE digest_id = %(id)s AND summary <> ''
ORDER BY id LIMIT %(limit)s;

-- name: digest_size
SELECT count(*) FROM upkeep.outbox WHERE digest_id = %(id)s;

-- name: requeue
UPDATE upkeep.outbox
SET status = 'waiting', attempts_before_retry = attempts, next_attempt_at = now(), finished_at = NULL
WHERE id = ANY (%(ids)s::bigint[]) AND status = 'dead';

-- name: cancel
UPDATE upkeep.outbox SET status = 'cancelled', finished_at = now()
WHERE id = ANY (%(ids)s::bigint[]) AND status = 'dead';

-- name: note_answer
UPDATE upkeep.confirmations
SET state = %(state)s, confirmed_by = CASE WHEN %(state)s = 'confirmed' THEN recipient END, confirmed_at = now()
WHERE id = %(id)s AND state = 'waiting';
