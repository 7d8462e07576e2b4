-- An access request that cannot be answered yet is on record all the same, so that its month runs.
-- Until it is answered, it keeps the fingerprints by which a second try finds it.
ALTER TABLE upkeep.access_requests
    ADD COLUMN completed_at timestamptz,
    ADD COLUMN fingerprints text[] NOT NULL DEFAULT '{}';

UPDATE upkeep.access_requests SET completed_at = requested_at;
