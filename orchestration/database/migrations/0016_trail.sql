-- The references of the requests whose ids a record's details name, alone or in a list.
CREATE FUNCTION upkeep.requests_named(details jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT ARRAY(
        SELECT 'REQ-' || left(replace(id #>> '{}', '-', ''), 10)
        FROM unnest(ARRAY['erasure', 'erasures', 'request', 'access']) AS name,
             jsonb_path_query(details -> name, 'lax $[*]') AS id
    )
$$;

-- Partial, so that it costs the many records of deliveries and rules next to nothing.
CREATE INDEX audit_records_by_request ON upkeep.audit_records
    USING gin (upkeep.requests_named(details))
    WHERE details ?| ARRAY['erasure', 'erasures', 'request', 'access'];
