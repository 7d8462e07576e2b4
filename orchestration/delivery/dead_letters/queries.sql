-- name: open
WITH opened AS (
    INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details, occurred_at)
    SELECT %(kind)s, item_id, target, cause, error, attempts, details, occurred_at
    FROM json_populate_recordset(NULL::upkeep.dead_letters, %(entries)s)
    ON CONFLICT (kind, item_id) WHERE is_open DO NOTHING
    RETURNING id, item_id, cause
), noted AS (
    INSERT INTO upkeep.dead_letter_history (dead_letter_id, action, notes, untold)
    SELECT id, 'opened', cause, '{}' FROM opened
)
SELECT id, item_id FROM opened;

-- name: by_id
SELECT * FROM upkeep.dead_letters WHERE id = %(id)s;

-- name: newest_by_kind
SELECT DISTINCT ON (kind) * FROM upkeep.dead_letters WHERE item_id = %(item_id)s
ORDER BY kind, id DESC;

-- name: open_for_item
SELECT * FROM upkeep.dead_letters WHERE kind = %(kind)s AND item_id = %(item_id)s AND is_open;

-- name: history
SELECT 'DL-' || entry.id AS entry, at, action, actor AS by, notes, untold AS not_told
FROM upkeep.dead_letter_history step
JOIN upkeep.dead_letters entry ON entry.id = dead_letter_id
WHERE kind = %(kind)s AND item_id = %(item_id)s
ORDER BY step.id;

-- name: statistics
SELECT count(*) AS total_entries,
       count(*) FILTER (WHERE is_open) AS unresolved_count,
       count(*) FILTER (WHERE NOT is_open) AS resolved_count,
       (SELECT coalesce(json_object_agg(cause, n), '{}')
        FROM (SELECT cause, count(*) AS n FROM upkeep.dead_letters GROUP BY 1) causes
       ) AS by_failure_status,
       (SELECT coalesce(json_object_agg(resolution, n), '{}')
        FROM (SELECT resolution, count(*) AS n FROM upkeep.dead_letters
              WHERE resolution IS NOT NULL GROUP BY 1) resolutions
       ) AS by_resolution,
       coalesce(round(avg(attempts), 2), 0)::float AS average_retries,
       min(created_at) FILTER (WHERE is_open) AS oldest_unresolved
FROM upkeep.dead_letters;

-- name: lock
SELECT * FROM upkeep.dead_letters WHERE id = ANY (%(ids)s) ORDER BY id FOR UPDATE;

-- name: conclude
WITH concluded AS (
    UPDATE upkeep.dead_letters
    SET resolution = %(resolution)s, resolved_by = %(by)s, resolved_at = now(),
        pending_decision = NULL
    WHERE id = ANY (%(ids)s)
    RETURNING id
)
INSERT INTO upkeep.dead_letter_history (dead_letter_id, action, actor, notes, untold)
SELECT id, %(resolution)s, %(by)s, %(notes)s, %(untold)s FROM concluded;

-- name: set_pending
UPDATE upkeep.dead_letters SET pending_decision = %(decision)s WHERE id = %(id)s;

-- name: add_note
INSERT INTO upkeep.dead_letter_history (dead_letter_id, action, actor, notes, untold)
VALUES (%(id)s, %(action)s, %(by)s, %(notes)s, '{}');

-- name: close_recovered
WITH closed AS (
    UPDATE upkeep.dead_letters
    SET resolution = 'recovered', resolved_at = now(), resolved_by = NULL
    WHERE kind = %(kind)s AND item_id = ANY (%(item_ids)s) AND is_open AND pending_decision IS NULL
    RETURNING *
), noted AS (
    INSERT INTO upkeep.dead_letter_history (dead_letter_id, action, notes, untold)
    SELECT id, 'recovered', %(why)s, '{}' FROM closed
)
SELECT * FROM closed;
