-- name: known
SELECT name FROM upkeep.known_tables;

-- name: remember
INSERT INTO upkeep.known_tables SELECT unnest(%(names)s::text[]) ON CONFLICT DO NOTHING;
