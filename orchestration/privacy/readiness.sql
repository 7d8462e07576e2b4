-- name: newest_note
SELECT settings ->> %(note)s FROM upkeep.audit_records
WHERE action = 'run' AND at > now() - %(slack)s AND settings ? %(note)s
ORDER BY at DESC LIMIT 1;

-- name: was_seen
SELECT true FROM upkeep.known_tables WHERE 'tables.' || name = %(setting)s;

-- name: pseudonym_key_ids
SELECT DISTINCT split_part({value}, ':', 2) FROM {table}
WHERE {value} ^@ 'hmac-sha256:' AND {value} COLLATE "C" ~ '^hmac-sha256:[0-9a-f]{{8}}:';
