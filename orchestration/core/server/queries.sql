-- name: stored_answer
SELECT request_hash, answer FROM upkeep.idempotency_keys WHERE key = %(key)s;

-- name: store_answer
INSERT INTO upkeep.idempotency_keys (key, request_hash, answer) VALUES (%(key)s, %(hash)s, %(answer)s);
