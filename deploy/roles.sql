-- The least that Upkeep needs on the reference tables. Run it as their owner, in their database,
-- and then give the role a password with psql's \password upkeep.
CREATE ROLE upkeep LOGIN;
-- An owner who is no superuser can hand a schema only to a role that they are a member of.
GRANT upkeep TO CURRENT_USER;
CREATE SCHEMA upkeep AUTHORIZATION upkeep;

GRANT SELECT ON dispatch_errors, events, leads, users, import_jobs TO upkeep;
GRANT UPDATE (attempt_count, max_attempts, last_attempt_at, next_retry_at, error_message,
              http_status, resolved_at, resolved_by) ON dispatch_errors TO upkeep;
GRANT UPDATE (progress_warning_sent_at, protection_expired, pseudonymized_at,
              email, phone, contact_person, notes) ON leads TO upkeep;
GRANT UPDATE (status, archived_at), DELETE ON import_jobs TO upkeep;

-- Only with outbox.mail = "table". An erasure searches it for copies.
GRANT SELECT, INSERT ON outbox_emails TO upkeep;
