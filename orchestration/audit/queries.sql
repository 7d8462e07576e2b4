-- name: append
WITH appended AS (
    INSERT INTO upkeep.audit_records
        (job, action, table_name, keys, run_id, operator, settings, details)
    VALUES (%(job)s, %(action)s, %(table)s, ARRAY(SELECT json_array_elements_text(%(keys)s)),
            %(run_id)s, %(operator)s, %(settings)s, %(details)s)
    RETURNING id
)
INSERT INTO upkeep.audit_unsealed SELECT id FROM appended;

-- name: recorded_tables
SELECT DISTINCT table_name FROM upkeep.audit_records WHERE table_name IS NOT NULL;

-- name: run_ids_beginning
(SELECT run_id FROM upkeep.audit_records WHERE run_id = %(start)s LIMIT 1)
UNION ALL
(SELECT DISTINCT run_id FROM upkeep.audit_records
 WHERE run_id ^@ %(start)s
   AND NOT EXISTS (SELECT FROM upkeep.audit_records WHERE run_id = %(start)s) LIMIT 2);

-- name: totals
SELECT job, action, sum(total)::bigint AS total
FROM (
    SELECT job, action, total FROM upkeep.counters
    UNION ALL
    SELECT job, action, cardinality(keys) FROM upkeep.audit_records
    WHERE id = ANY (ARRAY(SELECT record_id FROM upkeep.audit_unsealed))
) counted
GROUP BY job, action;

-- name: lock_head
SELECT head_number AS number, head_hash AS hash FROM upkeep.audit_chain FOR UPDATE;

-- name: ends
SELECT pruned_number, pruned_hash, head_number, head_hash FROM upkeep.audit_chain;

-- name: unsealed
SELECT NULL AS number, NULL AS hash, * FROM upkeep.audit_records
WHERE id = ANY (ARRAY(SELECT record_id FROM upkeep.audit_unsealed))
ORDER BY id LIMIT %(limit)s;

-- name: seal
WITH sealed AS (
    INSERT INTO upkeep.audit_seals
    SELECT * FROM json_populate_recordset(NULL::upkeep.audit_seals, %(seals)s)
    RETURNING record_id
), dequeued AS (
    DELETE FROM upkeep.audit_unsealed WHERE record_id IN (SELECT record_id FROM sealed)
), counted AS (
    INSERT INTO upkeep.counters AS counter
    SELECT job, action, sum(cardinality(keys))
    FROM upkeep.audit_records WHERE id = ANY (ARRAY(SELECT record_id FROM sealed))
    GROUP BY job, action
    ON CONFLICT (job, action) DO UPDATE SET total = counter.total + excluded.total
)
UPDATE upkeep.audit_chain SET head_number = %(number)s, head_hash = %(hash)s;

-- name: sealed
SELECT number, hash, audit_records.*
FROM upkeep.audit_seals LEFT JOIN upkeep.audit_records ON id = record_id
WHERE number > %(after)s AND number <= %(head)s
ORDER BY number;

-- name: strays
SELECT id FROM upkeep.audit_records
WHERE id >= %(from_id)s
  AND NOT EXISTS (SELECT FROM upkeep.audit_seals, upkeep.audit_chain
                  WHERE record_id = id AND number > pruned_number AND number <= head_number)
  AND NOT EXISTS (SELECT FROM upkeep.audit_unsealed WHERE record_id = id)
UNION ALL
SELECT record_id FROM upkeep.audit_unsealed
WHERE NOT EXISTS (SELECT FROM upkeep.audit_records WHERE id = record_id)
LIMIT %(limit)s;

-- name: last_prunable
SELECT number, hash FROM upkeep.audit_seals
WHERE number < ALL (
    SELECT min(number) FROM upkeep.audit_seals JOIN upkeep.audit_records ON id = record_id
    WHERE at >= now() - %(keep)s HAVING count(*) > 0
)
ORDER BY number DESC LIMIT 1;

-- name: move_checkpoint
UPDATE upkeep.audit_chain SET pruned_number = %(number)s, pruned_hash = %(hash)s;

-- name: prune_records
DELETE FROM upkeep.audit_records USING upkeep.audit_seals
WHERE record_id = id AND number <= %(number)s;

-- name: prune_seals
DELETE FROM upkeep.audit_seals WHERE number <= %(number)s;

-- name: publish
INSERT INTO upkeep.events (type, payload, about_table, about_key)
SELECT type, payload, %(table)s, about_key
FROM json_to_recordset(%(events)s) AS event (type text, payload jsonb, about_key text);

-- name: has_unnumbered
SELECT min(id) IS NOT NULL FROM upkeep.events WHERE number IS NULL;

-- name: number_events
WITH next AS (
    SELECT id, last + row_number() OVER (ORDER BY id) AS number
    FROM (SELECT id FROM upkeep.events WHERE number IS NULL ORDER BY id LIMIT %(limit)s) oldest,
         upkeep.event_numbers
), numbered AS (
    UPDATE upkeep.events SET number = next.number FROM next WHERE events.id = next.id
)
UPDATE upkeep.event_numbers SET last = last + (SELECT count(*) FROM next)
RETURNING (SELECT count(*) FROM next);

-- name: last_event_number
SELECT last FROM upkeep.event_numbers;

-- name: events_after
SELECT number, type, payload::text FROM upkeep.events
WHERE number > %(number)s ORDER BY number LIMIT %(limit)s;

-- name: checkpoint
SELECT number, hash, record_id, records, whole_at, whole_at < now() - interval '24 hours' AS is_stale
FROM upkeep.audit_checkpoint;

-- name: drop_checkpoint
DELETE FROM upkeep.audit_checkpoint;

-- name: set_checkpoint
INSERT INTO upkeep.audit_checkpoint (number, hash, record_id, records, whole_at)
SELECT number, hash, record_id, %(records)s, %(whole_at)s FROM upkeep.audit_seals
WHERE number = %(number)s AND hash = %(hash)s;

-- name: link
SELECT number, hash FROM upkeep.audit_seals WHERE number = %(number)s;

-- name: numbers_between
SELECT min(number), max(number) FROM upkeep.audit_records JOIN upkeep.audit_seals ON record_id = id
WHERE at >= %(since)s AND at < %(until)s;
