-- name: json_members
SELECT jsonb_path_query(node, {path}) AS node FROM ({nodes}) nodes

-- name: json_item
SELECT node #> ARRAY[{step}] AS node FROM ({nodes}) nodes

-- name: json_texts
SELECT node #>> ARRAY[]::text[] AS upkeep_text FROM ({nodes}) nodes

-- name: json_value
coalesce(to_jsonb(({new})::text), 'null')

-- name: with_json_field
-- Anything but a list is changed as a list of one item.
(SELECT CASE WHEN upkeep_is_list THEN coalesce(upkeep_items, '[]')
             WHEN upkeep_whole IS NOT NULL THEN upkeep_items -> 0 END
 FROM (SELECT ({whole})::jsonb AS upkeep_whole) upkeep_json,
      LATERAL (SELECT {through_lists} AND jsonb_typeof(upkeep_whole) = 'array' AS upkeep_is_list) upkeep_kind,
      LATERAL (
          SELECT jsonb_agg(CASE WHEN {item} #>> ARRAY[{step}] IS NULL THEN {item}
                                ELSE jsonb_set({item}, ARRAY[{step}], {new}) END
                           ORDER BY upkeep_place) AS upkeep_items
          FROM jsonb_array_elements(
              CASE WHEN upkeep_is_list THEN upkeep_whole ELSE jsonb_build_array(upkeep_whole) END
          ) WITH ORDINALITY AS upkeep_each ({item}, upkeep_place)
      ) upkeep_changed)

-- name: recorded_as_erased
SELECT DISTINCT unnest(keys) FROM upkeep.audit_records
WHERE keys && %(keys)s::text[] AND table_name = %(table)s AND action IN ('erased', 'erased_along');

-- name: category
SELECT typcategory FROM pg_type WHERE oid = pg_typeof((SELECT {value} FROM {table} LIMIT 0));

-- name: differs
-- The CASE gives the constant the column's type. Some types have no <>, and some print one value
-- in several ways; JSON sees through both.
({value}::text <> (CASE WHEN false THEN {value} ELSE {constant} END)::text
 AND (pg_typeof(CASE WHEN false THEN {value} ELSE {constant} END) = 'json'::regtype
      OR to_jsonb({value}) <> to_jsonb(CASE WHEN false THEN {value} ELSE {constant} END)))

-- name: not_a_pseudonym
(strpos({text}, '@') > 0
 OR NOT ({text} ^@ 'sha256:' OR {text} ^@ 'hmac-sha256:' OR {text} ^@ 'erased#'))
