-- name: unwarned
SELECT count(*) FROM {leads} lead
WHERE NOT (converted OR expired) AND clock_stopped_at IS NULL AND progress_deadline < now()
  AND progress_warning_sent_at IS NULL;
