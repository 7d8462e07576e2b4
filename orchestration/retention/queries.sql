-- name: is_due
item.selected AND ({condition}) AND {clock} < %(cutoff)s::timestamptz - {period}

-- name: time_as_meant
-- The zero of a clock is 0001-01-01, 1753-01-01, 1899-12-30, 1900-01-01 or 1970-01-01, in any zone.
-- A time near the end of its type's range would overflow. The coalesce turns a domain into its base type.
CASE WHEN {spares_placeholders} AND ({time} < timestamptz '1900-01-02'
          OR ({time} >= timestamptz '1969-12-31' AND {time} < timestamptz '1970-01-02')) THEN NULL
     WHEN {time} > timestamptz '10000-01-02' THEN 'infinity'
     WHEN pg_typeof(coalesce({time}, NULL)) = 'date'::regtype
     THEN (({time}::date + 1)::timestamp AT TIME ZONE {zone}) - interval '1 microsecond'
     ELSE {time}::timestamptz END

-- name: python_time
CASE WHEN {time} BETWEEN '0002-01-01' AND '9998-01-01' THEN {time}::timestamptz END

-- name: due_on
(least(greatest({clock}::timestamptz, '2000-01-01') + {period}, %(cutoff)s) AT TIME ZONE %(zone)s)::date

-- name: all_due
SELECT item.id::text, {due_on} {places} FROM {items} item WHERE {is_due} ORDER BY {first} {clock}, item.id;

-- name: partitions_by_age
min({clock}) OVER (PARTITION BY upkeep_partition), upkeep_partition,

-- name: read_due
SELECT item.id::text, {clock} < (SELECT now() - {period} - %(slack)s), {due_on} {reads}
FROM {chosen} item WHERE ({is_due}) IS TRUE

-- name: still_due
SELECT item.id::text FROM {chosen} item WHERE ({is_due}) IS TRUE;

-- name: unfinished
SELECT true FROM {chosen} item WHERE item.unscrubbed OR {is_due} LIMIT 1;

-- name: due_before
SELECT %(cutoff)s::timestamptz - {period};

-- name: replica_lag
-- A role without pg_monitor sees each replica, but not its state.
SELECT bool_or(state IS NULL), max(replay_lag) FILTER (WHERE replay_lsn < sent_lsn)
FROM pg_stat_replication;

-- name: without_time
SELECT count(*) FROM {items} item WHERE item.selected AND ({condition}) AND {clock} IS NULL;

-- name: due_keys
SELECT item.id::text AS id FROM {items} item WHERE {is_due}

-- name: own_references
WITH due AS (
    SELECT {key} AS key, CASE WHEN {is_set} THEN {columns} END AS points_at, {targets} AS known_as
    FROM {table} WHERE {key} IN ({due})
)
SELECT target.key, referrer.key
FROM due target JOIN due referrer ON referrer.points_at = target.known_as AND referrer.key <> target.key;

-- name: has_caught_up
SELECT true FROM upkeep.job_successes WHERE job = %(job)s;

-- name: has_run
SELECT true FROM upkeep.audit_records WHERE job = %(job)s AND action IN ('run', 'run_failed') LIMIT 1;

-- name: unfinished_until
-- The latest cutoff of the runs that have left rows, since the rule last caught up.
SELECT max(coalesce((SELECT max((details ->> 'cutoff')::timestamptz) FROM upkeep.audit_records
                     WHERE run_id = run.run_id AND job = run.job), at))
FROM upkeep.audit_records run
WHERE job = %(job)s AND action = 'run'
  AND at >= coalesce((SELECT at FROM upkeep.job_successes WHERE job = %(job)s), '-infinity')
  AND (details ->> 'beyond_limit')::bigint + (details ->> 'locked')::bigint + (details ->> 'refused')::bigint > 0;
