-- Each folder that has held an archive, as an absolute path or a URL without its password.
CREATE TABLE upkeep.archive_folders (place text PRIMARY KEY);

-- A table as it was when rows were archived, and where it and its columns were last seen.
-- The numbers in `seen` count only while `layouts_oid` is still that of this table, because
-- restoring a dump changes them all.
CREATE TABLE upkeep.archive_layouts (
    id text PRIMARY KEY,
    written jsonb NOT NULL,
    seen jsonb NOT NULL,
    layouts_oid oid NOT NULL,
    noted_at timestamptz NOT NULL DEFAULT now()
);

-- Each file is recorded in the transaction that deletes its rows.
CREATE TABLE upkeep.archive_files (
    path text COLLATE "C" PRIMARY KEY,
    place text NOT NULL REFERENCES upkeep.archive_folders,
    rule text NOT NULL,
    written_at timestamptz NOT NULL,
    batch text NOT NULL,
    position integer NOT NULL,
    layout text NOT NULL REFERENCES upkeep.archive_layouts,
    rows integer NOT NULL,
    checksum text NOT NULL,
    key_id text,  -- of the key behind the fingerprints in the file
    has_unowned_rows boolean NOT NULL,
    restored text CHECK (restored IN ('partly', 'wholly')),
    forgotten_at timestamptz
);
CREATE INDEX ON upkeep.archive_files (place, written_at);
CREATE INDEX ON upkeep.archive_files (rule, written_at);

-- Batches that were archived before files were recorded, until their files have been found.
-- A file's name holds the time of its transaction, and so does that batch's audit record.
CREATE TABLE upkeep.archive_batches_to_find (
    rule text,
    written_at timestamptz,
    may_be_gone boolean NOT NULL,
    forgotten_at timestamptz,
    PRIMARY KEY (rule, written_at)
);

-- An erasure used to remove a file once it had taken the file's last row.
WITH erased AS (
    SELECT line ->> 'table' AS table_name, array_agg(key) AS keys
    FROM upkeep.erasures, jsonb_array_elements(receipt -> 'erased') AS line,
         jsonb_array_elements_text(line -> 'keys') AS key
    WHERE line ->> 'note' = 'in the archive'
    GROUP BY 1
)
INSERT INTO upkeep.archive_batches_to_find
SELECT job, at, bool_and((record.keys <@ erased.keys) IS TRUE)
FROM upkeep.audit_records record LEFT JOIN erased USING (table_name)
WHERE action IN ('deleted', 'purged') AND settings ? 'archive'
GROUP BY job, at;
