-- name: distinct
SELECT DISTINCT {column}::text FROM (SELECT {column} FROM {table} LIMIT 1000000) some_rows
WHERE {column} IS NOT NULL LIMIT 200;

-- name: content_types
SELECT id, app_label || '_' || model FROM {table};

-- name: occurring
-- Applications write 0 or -1 for "none".
SELECT count(*), count(*) FILTER (WHERE upkeep_value IN (SELECT {key} FROM {target}))
FROM (SELECT DISTINCT upkeep_value
      FROM (SELECT {value} AS upkeep_value FROM {table} WHERE {where} LIMIT 5000) some_rows
      WHERE upkeep_value::text NOT IN ('', '0', '-1') LIMIT 100) tried;

-- name: spread
SELECT count(*), count(DISTINCT upkeep_value)
FROM (SELECT {value} AS upkeep_value FROM {table} WHERE {value} IS NOT NULL LIMIT 1000) some_rows;

-- name: agreement
-- How many addresses there are in rows with an owner, how many are the owner's, and how many have none.
SELECT count(*) FILTER (WHERE upkeep_owner IS NOT NULL),
       count(*) FILTER (WHERE (upkeep_owner, upkeep_address) IN (SELECT {key}, lower({known}) FROM {owners})),
       count(*) FILTER (WHERE upkeep_owner IS NULL)
FROM (SELECT {link} AS upkeep_owner, lower({address}) AS upkeep_address
      FROM {table} WHERE {address} <> '' LIMIT 200) some_rows;
