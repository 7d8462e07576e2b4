-- name: matching
-- A failing item has no dead letter, and so no number to be searched for.
SELECT kind, item_id, target, cause, error, attempts, since, next_attempt_at, is_paused
FROM (SELECT *, NULL::bigint AS id FROM ({items}) item) item WHERE {matches}

-- name: page_and_causes
-- Telling failing rows from dead ones is the costly part, and is done once.
WITH matching AS MATERIALIZED ({matching}),
     page AS (SELECT * FROM matching ORDER BY since DESC NULLS LAST, item_id
              LIMIT %(limit)s OFFSET %(offset)s),
     grouped AS (SELECT kind, target, cause, count(*) FROM matching GROUP BY kind, target, cause)
SELECT (SELECT json_agg(page ORDER BY since DESC NULLS LAST, item_id) FROM page),
       (SELECT json_agg(grouped ORDER BY count DESC, kind, target, cause) FROM grouped);

-- name: one
SELECT * FROM ({items}) item WHERE kind = %(kind)s AND item_id = %(item_id)s;
