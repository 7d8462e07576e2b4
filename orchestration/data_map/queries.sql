-- name: with_json_field
(SELECT CASE WHEN upkeep_whole #>> {path} IS NULL THEN upkeep_whole
             ELSE jsonb_set(upkeep_whole, {path}, coalesce(to_jsonb(({new})::text), 'null')) END
 FROM (SELECT ({whole})::jsonb AS upkeep_whole) upkeep_json)

-- name: differs
-- The CASE gives the constant the column's type. Some types have no <>, and some print one value
-- in several ways; JSON sees through both.
({value}::text <> (CASE WHEN false THEN {value} ELSE {constant} END)::text
 AND (pg_typeof(CASE WHEN false THEN {value} ELSE {constant} END) = 'json'::regtype
      OR to_jsonb({value}) <> to_jsonb(CASE WHEN false THEN {value} ELSE {constant} END)))

-- name: not_a_pseudonym
(strpos({text}, '@') > 0
 OR NOT ({text} ^@ 'sha256:' OR {text} ^@ 'hmac-sha256:' OR {text} ^@ 'erased#'))
