-- Under a publication FOR ALL TABLES, a table without an identity refuses updates and deletes.
-- A new key would rewrite the log of attempts, and cost each request another index entry.
ALTER TABLE upkeep.dispatch_attempts REPLICA IDENTITY FULL;
ALTER TABLE upkeep.sign_in_attempts REPLICA IDENTITY FULL;

-- A SQL_ASCII database takes any bytes, but fails a query that would return some that are not UTF-8.
CREATE FUNCTION upkeep.readable(given text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN given COLLATE "C" ~ (
                    E'^(?:[\\x01-\\x7f]|(?:[\\xc2-\\xdf]'
                    '|(?:\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|[\\xe1-\\xec\\xee\\xef][\\x80-\\xbf])'
                    '|(?:\\xf0[\\x90-\\xbf]|\\xf4[\\x80-\\x8f]|[\\xf1-\\xf3][\\x80-\\xbf])[\\x80-\\xbf]'
                    ')[\\x80-\\xbf])*$')
                THEN given
                ELSE regexp_replace(given COLLATE "C", E'[^\\x01-\\x7f]', '?', 'g') END
$$;

-- The reference tables that a job or a check has found. One that is missing later is an error.
CREATE TABLE upkeep.known_tables (name text PRIMARY KEY);
INSERT INTO upkeep.known_tables
SELECT DISTINCT name
FROM (SELECT details FROM upkeep.audit_records WHERE action = 'checked' ORDER BY at DESC LIMIT 1000) run,
     (VALUES ('dispatch_errors', 'no_dispatch_is_overdue'),
             ('leads', 'no_warning_is_overdue'),
             ('leads', 'no_expiry_is_overdue'),
             ('leads', 'no_pseudonymization_is_overdue'),
             ('import_jobs', 'no_archival_is_overdue'),
             ('import_jobs', 'no_purge_is_overdue')) AS watched (name, by_check)
WHERE details -> by_check ->> 'passed' = 'true' OR details -> by_check ->> 'count' <> '0';

-- Every role reads an entry's cause and error. A workflow's own words stay in `details` alone.
UPDATE upkeep.dead_letters SET error = 'its workflow failed'
WHERE kind = 'order' AND NOT (cause = 'target_down' AND error LIKE 'orders were paused for %');
UPDATE upkeep.dead_letters SET cause = 'unknown'
WHERE kind = 'order' AND cause !~ '^[A-Za-z][A-Za-z0-9_.-]{0,60}$';
UPDATE upkeep.dead_letter_history SET notes = 'unknown'
WHERE action = 'opened' AND notes !~ '^[A-Za-z][A-Za-z0-9_.-]{0,60}$';
UPDATE upkeep.outbox
SET body = regexp_replace(body, '^Status: .*$', 'Status: unknown', 'n'),
    summary = regexp_replace(summary, 'Status: .* [|] Retries', 'Status: unknown | Retries')
WHERE kind = 'order_dead_letter' AND body !~ '(?n)^Status: [A-Za-z][A-Za-z0-9_.-]{0,60}$';
UPDATE upkeep.outbox
SET body = regexp_replace(body, '"failureStatus": .*, "retryCount":', format(
               '"failureStatus": %s, "failureReason": %s, "retryCount":', to_json(cause), to_json(error)))
FROM upkeep.dead_letters
WHERE channel = 'ticket' AND status <> 'sent' AND dead_letters.kind = 'order'
  AND substring(body FROM '^[{]"deadLetterId": "DL-([0-9]+)"') = dead_letters.id::text;

-- Messages that were only logged become dead letters, so that a person decides whether they go out.
WITH unsent AS (
    UPDATE upkeep.outbox SET status = 'dead'
    WHERE status = 'logged' AND channel IN ('mail', 'ticket', 'customer') AND body <> ''
    RETURNING *
), opened AS (
    INSERT INTO upkeep.dead_letters (kind, item_id, target, cause, error, attempts, details, occurred_at)
    SELECT 'outbox', id::text, channel,
           CASE last_error WHEN 'no recipient' THEN 'no_recipient' ELSE 'no_channel' END,
           'it was logged, and never sent', attempts,
           jsonb_build_object('template', kind, 'recipient', recipient_id), created_at
    FROM unsent ORDER BY unsent.id
    ON CONFLICT DO NOTHING
    RETURNING id, item_id, cause
), noted AS (
    INSERT INTO upkeep.dead_letter_history (dead_letter_id, action, notes, untold)
    SELECT id, 'opened', cause, '{}' FROM opened
), alerted AS (
    INSERT INTO upkeep.outbox (channel, kind, recipient, subject, summary, body)
    SELECT 'none', 'outbox_dead_letter', '', 'OUTBOX DEAD LETTER', 'Messages: ' || count(*),
           concat_ws(E'\n', 'OUTBOX DEAD LETTER', 'Messages: ' || count(*),
                     'They were logged, and never sent. A person must act.',
                     'Next: upkeep dlq list --kind outbox')
    FROM opened HAVING count(*) > 0
), recorded AS (
    INSERT INTO upkeep.audit_records (job, action, table_name, keys, settings, details)
    SELECT 'migrate', 'dead_lettered', 'upkeep.outbox', array_agg(item_id ORDER BY id), '{}', '{}'
    FROM opened HAVING count(*) > 0
    RETURNING id
)
INSERT INTO upkeep.audit_unsealed SELECT id FROM recorded;

-- The admin who, signed in, last set this account's password or made it a privacy officer's.
-- A password from the command line clears it.
ALTER TABLE upkeep.users ADD set_up_by text;
WITH change AS (
    SELECT id, action, operator, details ->> 'user' AS name, details ? 'authenticated_by' AS by_login,
           details -> 'roles' ? 'privacy_officer' AS is_officer,
           lag(details -> 'roles' ? 'privacy_officer')
               OVER (PARTITION BY details ->> 'user', details ? 'roles' ORDER BY id) AS was_officer
    FROM upkeep.audit_records WHERE action IN ('user_added', 'password_changed', 'roles_changed')
)
UPDATE upkeep.users SET set_up_by = (
    SELECT CASE WHEN by_login THEN operator END FROM change
    WHERE change.name = users.name
      AND CASE action WHEN 'roles_changed' THEN by_login AND is_officer AND was_officer IS NOT TRUE
                      ELSE NOT by_login OR operator <> change.name END
    ORDER BY id DESC LIMIT 1
)
WHERE oidc_subject IS NULL;

-- The login of `upkeep dev` is no longer kept in the database. Its account had every role.
DROP TABLE upkeep.sign_in_links;
DELETE FROM upkeep.sessions WHERE method = 'link';
WITH closed AS (
    UPDATE upkeep.users SET roles = '{viewer}', disabled_at = coalesce(disabled_at, now())
    WHERE password_hash IS NULL AND oidc_subject IS NULL
    RETURNING name, roles
), recorded AS (
    INSERT INTO upkeep.audit_records (job, action, keys, settings, details)
    SELECT 'migrate', 'user_disabled', '{}', '{}', jsonb_build_object('user', name, 'roles', roles)
    FROM closed
    RETURNING id
)
INSERT INTO upkeep.audit_unsealed SELECT id FROM recorded;
