-- name: text_or_digest
CASE WHEN octet_length({value}) <= {longest} THEN {value}::text
     ELSE left(encode(sha256({value}), 'hex'), {digest}) END

-- name: binary_parts
-- OFFSET keeps the digest from being worked out again for each part.
SELECT digest, substring(content FOR 8192), octet_length(content), start,
       substring(content FROM start + 1 FOR %(chunk)s)
FROM (SELECT {digest} AS digest, {value} AS content FROM {table}
      WHERE {chosen} AND octet_length({value}) > %(longest)s OFFSET 0) whole,
     generate_series(0, octet_length(content) - 1, %(chunk)s) AS start;

-- name: large_object_part
SELECT lo_get(%(oid)s::oid, %(offset)s, %(chunk)s);
