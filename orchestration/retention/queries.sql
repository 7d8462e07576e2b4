-- name: is_due
item.selected AND ({condition}) AND {clock} < %(cutoff)s::timestamptz - {period}

-- name: python_time
CASE WHEN {time} BETWEEN '0002-01-01' AND '9998-01-01' THEN {time}::timestamptz END

-- name: due_on
(least(greatest({clock}::timestamptz, '2000-01-01') + {period}, %(cutoff)s) AT TIME ZONE %(zone)s)::date

-- name: all_due
SELECT item.id::text, {due_on} FROM {items} item WHERE {is_due} ORDER BY {clock}, item.id;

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

-- name: own_rule_overdue
-- This restates the rule's condition on purpose, so that it cannot share the runner's mistake.
SELECT id FROM {rows} item WHERE pending AND counts_from < now() - %(period)s - %(nightly_slack)s
