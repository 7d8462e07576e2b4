-- name: note_success
INSERT INTO upkeep.job_successes (job, at, run_id) VALUES (%(job)s, now(), %(run_id)s)
ON CONFLICT (job) DO UPDATE SET at = excluded.at, run_id = excluded.run_id;

-- name: last_successes
SELECT job, at FROM upkeep.job_successes;

-- name: prune
DELETE FROM {table} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {table} old WHERE {old} LIMIT %(limit)s));

-- name: old_by_time
at < now() - %(working_data)s

-- name: old_messages
-- A digest is worded from its members, so they stay as long as it may still be sent.
status IN ('sent', 'logged', 'cancelled', 'digested') AND finished_at < now() - %(working_data)s
AND NOT EXISTS (SELECT FROM upkeep.outbox digest
                WHERE digest.id = old.digest_id AND digest.status IN ('waiting', 'dead'))

-- name: old_events
-- Only a prefix goes, so that a reader can tell whether it has missed any.
number < coalesce((SELECT min(number) FROM upkeep.events WHERE at >= now() - %(working_data)s),
                  (SELECT last + 1 FROM upkeep.event_numbers))

-- name: old_dead_letters
NOT is_open AND resolved_at < now() - %(audit)s

-- name: old_leases
held_until < now() - %(working_data)s

-- name: old_failures
paused_at IS NULL AND failing_since < now() - %(working_data)s

-- name: old_totals
-- A target's counters go together, so that none falls while the target is in use.
target NOT IN (SELECT target FROM upkeep.target_totals WHERE at >= now() - %(working_data)s)

-- name: old_order_attempts
-- While an order may be restarted, its attempts keep a workflow id from being used twice.
order_id IN (
    SELECT order_id FROM upkeep.order_attempts GROUP BY order_id
    HAVING max(order_ended_at) < now() - %(working_data)s AND max(order_ended_at) >= max(created_at)
)

-- name: old_orders
status IN ('completed', 'cancelled') AND ended_at < now() - %(working_data)s
AND NOT EXISTS (SELECT FROM upkeep.dead_letters WHERE kind = 'order' AND item_id = order_id AND is_open)
