-- What an unfinished erasure needs in order to go on once the person's rows no longer name them:
-- fingerprints of what to search for, its rows' keys as records show them, and how far it has come.
ALTER TABLE upkeep.erasures ADD COLUMN notes jsonb NOT NULL DEFAULT '{}';
