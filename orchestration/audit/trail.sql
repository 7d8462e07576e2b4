-- name: excerpts
-- A search for one key shows no other, since a batch's other keys may be other people's.
SELECT id, number, hash, at, job, action, table_name, run_id, operator, settings, details,
       CASE WHEN %(key)s::text IS NULL THEN keys[:%(most_keys)s] ELSE ARRAY[%(key)s::text] END AS keys,
       cardinality(keys) AS rows
FROM upkeep.audit_records LEFT JOIN upkeep.audit_seals ON record_id = id
WHERE id = ANY (ARRAY({ids}))
ORDER BY at {order}, id {order};

-- name: one_record
SELECT id, number, hash, at, job, action, table_name, run_id, operator, settings, details,
       keys[%(first)s:%(last)s] AS keys, cardinality(keys) AS rows
FROM upkeep.audit_records LEFT JOIN upkeep.audit_seals ON record_id = id
WHERE id = %(id)s;

-- name: walk
SELECT id FROM upkeep.audit_records WHERE {tests} ORDER BY at {order}, id {order} LIMIT %(limit)s

-- name: find_then_sort
WITH found AS MATERIALIZED (SELECT id, at FROM upkeep.audit_records WHERE {tests})
SELECT id FROM found ORDER BY at {order}, id {order} LIMIT %(limit)s

-- name: has_table
table_name = %(table)s

-- name: has_key
keys && %(spellings)s::text[]

-- name: has_operator
operator = %(operator)s

-- name: has_run_id
run_id = %(run_id)s

-- name: has_start_of_run_id
-- The range lets the index help, which ^@ does only under the collation C.
run_id BETWEEN %(start_of_run_id)s AND %(start_of_run_id)s || 'z' AND run_id ^@ %(start_of_run_id)s

-- name: has_request
-- The test with ?| is the condition of the index audit_records_by_request.
(details ?| ARRAY['erasure', 'erasures', 'request', 'access']
     AND upkeep.requests_named(details) @> ARRAY[%(request)s::text]
 OR table_name = 'upkeep.requests' AND keys @> ARRAY[%(request)s::text])

-- name: has_action
action = %(action)s

-- name: has_day
at >= %(since)s AND at < %(until)s

-- name: has_last_day
at < %(until)s

-- name: has_before_id
(at, id) < ((SELECT at FROM upkeep.audit_records WHERE id = %(before_id)s), %(before_id)s)

-- name: distinct_values
-- It hops along the index, so a long trail costs no more.
WITH RECURSIVE found (value) AS (
    SELECT min({column}) FROM upkeep.audit_records
    UNION ALL
    SELECT (SELECT min({column}) FROM upkeep.audit_records WHERE {column} > value)
    FROM found WHERE value IS NOT NULL
)
SELECT value FROM found WHERE value IS NOT NULL LIMIT 1000;
