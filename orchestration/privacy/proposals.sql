-- name: waiting
-- After a crash, one that has been approved may still be here.
SELECT * FROM upkeep.proposed_erasures WHERE id NOT IN (SELECT id FROM upkeep.erasures)

-- name: proposals
SELECT id, identifier_kind, requested_by, requested_at, requested_at + interval '1 month' AS due_at
FROM ({waiting}) waiting ORDER BY requested_at;

-- name: propose
INSERT INTO upkeep.proposed_erasures
SELECT * FROM json_populate_record(NULL::upkeep.proposed_erasures, %(erasure)s);

-- name: forget
DELETE FROM upkeep.proposed_erasures WHERE id = %(id)s;
