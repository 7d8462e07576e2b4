-- It has a row once the obligations have been written. From then on a missing file is lost, and
-- not merely yet to be made.
CREATE TABLE upkeep.obligations_file (
    is_written boolean PRIMARY KEY DEFAULT true CHECK (is_written),
    first_written_at timestamptz NOT NULL DEFAULT now()
);

-- By this a restored database learns that the file knows a hold's newer place.
ALTER TABLE upkeep.holds ADD moved_at timestamptz;
