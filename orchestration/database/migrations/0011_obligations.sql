-- Each place to which the obligations have been written, as a hash. A file that is missing from
-- one of these is lost, and not merely yet to be made.
CREATE TABLE upkeep.obligations_files (
    place text PRIMARY KEY,
    first_written_at timestamptz NOT NULL DEFAULT now()
);

-- By this a restored database learns that the file knows a hold's newer place.
ALTER TABLE upkeep.holds ADD moved_at timestamptz;
