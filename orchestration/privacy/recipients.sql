-- name: sent
SELECT recipient, array_remove(array_agg(digest), NULL)
FROM upkeep.confirmations LEFT JOIN unnest(sent) AS digest ON true
WHERE request = %(request)s GROUP BY recipient;

-- name: add
INSERT INTO upkeep.confirmations (id, request, recipient, state, sent, token_hash)
VALUES (%(id)s, %(request)s, %(recipient)s, %(state)s, %(sent)s::text[], %(token_hash)s);

-- name: with_token
SELECT request, recipient, id FROM upkeep.confirmations WHERE token_hash = %(token_hash)s;

-- name: confirm
UPDATE upkeep.confirmations SET state = 'confirmed', confirmed_by = %(by)s, confirmed_at = now()
WHERE request = %(request)s AND recipient = %(recipient)s AND id = coalesce(%(id)s, id)
  AND state NOT IN ('confirmed', 'not needed');

-- name: states
SELECT DISTINCT ON (recipient) recipient, state, by, at
FROM (
    SELECT recipient, confirmed_by AS by, confirmed_at AS at,
           CASE WHEN state = 'waiting' AND NOT EXISTS (
                         SELECT FROM upkeep.outbox
                         WHERE status = 'waiting' AND channel = 'recipient:' || asked.recipient
                           AND message_id = asked.id)
                THEN 'undelivered' ELSE state END AS state
    FROM upkeep.confirmations asked WHERE request = %(request)s
) each
ORDER BY recipient,
         array_position(ARRAY['undelivered', 'task', 'waiting', 'promised', 'confirmed', 'not needed'], state),
         at DESC;

-- name: forget_values
-- A recipient may confirm before the sender has noted that its message went.
WITH blanked AS (
    UPDATE upkeep.outbox
    SET body = '', finished_at = coalesce(finished_at, now()),
        status = CASE WHEN status = 'dead' OR (status = 'waiting' AND asked.confirmed_by <> asked.recipient)
                      THEN 'cancelled' WHEN status = 'waiting' THEN 'sent' ELSE status END
    FROM upkeep.confirmations asked
    WHERE asked.request = %(request)s AND asked.state = 'confirmed' AND message_id = asked.id
      AND about_key = %(reference)s AND body <> ''
    RETURNING outbox.id, status
)
SELECT id::text FROM blanked WHERE status = 'cancelled';
