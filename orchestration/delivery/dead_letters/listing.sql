-- name: has_kind
kind = %(kind)s

-- name: has_target
target = %(target)s

-- name: has_cause
cause = %(cause)s

-- name: has_text
-- Folding only ASCII letters is several times faster than ILIKE.
-- Pages show a cause with spaces in place of its underscores.
strpos(lower(concat_ws(' ', 'DL-' || id, kind, item_id, target, cause, replace(cause, '_', ' '), error)
             COLLATE "C"), lower(%(text)s COLLATE "C")) > 0

-- name: has_older_than
created_at <= now() - %(older_than)s::interval

-- name: has_is_open
is_open = %(is_open)s

-- name: has_occurred_from
coalesce(occurred_at, created_at) >= %(occurred_from)s

-- name: has_occurred_before
coalesce(occurred_at, created_at) < %(occurred_before)s

-- name: has_numbers
id = ANY (%(numbers)s)

-- name: has_up_to_number
id <= %(up_to_number)s

-- name: list
SELECT * FROM upkeep.dead_letters WHERE {matches} ORDER BY id {order} LIMIT %(limit)s OFFSET %(offset)s;

-- name: count
SELECT count(*) FROM upkeep.dead_letters WHERE {matches};

-- name: by_cause
SELECT kind, target, cause, count(*), max(id) AS newest_number, {numbers} AS numbers
FROM upkeep.dead_letters WHERE {matches}
GROUP BY kind, target, cause ORDER BY count(*) DESC, kind, target, cause;

-- name: first_numbers
(array_agg(id ORDER BY id))[:%(most)s]

-- name: no_numbers
ARRAY[]::bigint[]

-- name: open_by_kind
SELECT kind, count(*) AS entries FROM upkeep.dead_letters WHERE is_open GROUP BY kind;
