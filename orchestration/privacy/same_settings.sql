-- name: newest_note
SELECT settings ->> %(note)s FROM upkeep.audit_records
WHERE action = 'run' AND at > now() - %(slack)s AND settings ? %(note)s
ORDER BY at DESC LIMIT 1;
