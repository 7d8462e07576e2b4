-- name: summarize
WITH found AS (SELECT id::text, id::text = ANY (%(held)s::text[]) AS held FROM ({offenders}) offender)
SELECT count(*) FILTER (WHERE NOT held), ARRAY(SELECT id FROM found WHERE NOT held LIMIT %(most)s),
       count(*) FILTER (WHERE held)
FROM found;
