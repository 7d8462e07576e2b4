-- The rewrites of archived files that the audit trail has. Each is noted in its folder first.
CREATE TABLE upkeep.archive_rewrites (id uuid PRIMARY KEY);
