-- name: is_name_taken
SELECT lower(%(name)s) IN (SELECT lower(name) FROM upkeep.users
                           UNION ALL SELECT lower(name) FROM upkeep.api_tokens);

-- name: add_user
INSERT INTO upkeep.users (name, roles, password_hash, oidc_subject, set_up_by)
VALUES (%(name)s, %(roles)s, %(hash)s, %(subject)s, %(admin)s);

-- name: users
SELECT name, roles, created_at, signed_in_at, disabled_at, set_up_by,
       CASE WHEN oidc_subject IS NOT NULL THEN 'oidc'
            WHEN password_hash IS NOT NULL THEN 'password'
            ELSE 'link' END AS signs_in_with
FROM upkeep.users WHERE %(name)s::text IS NULL OR lower(name) = lower(%(name)s)
ORDER BY disabled_at IS NOT NULL, lower(name);

-- name: password_hash
SELECT password_hash FROM upkeep.users WHERE name = %(name)s FOR NO KEY UPDATE;

-- name: name_of_subject
-- Some issuers, such as Auth0's, end in a slash, which the settings drop.
SELECT name FROM upkeep.users
WHERE oidc_subject IN (rtrim(%(issuer)s, '/') || ' ' || %(subject)s,
                       rtrim(%(issuer)s, '/') || '/ ' || %(subject)s);

-- name: links
SELECT name, rtrim(split_part(oidc_subject, ' ', 1), '/') AS issuer,
       substr(oidc_subject, strpos(oidc_subject, ' ') + 1) AS subject
FROM upkeep.users WHERE oidc_subject IS NOT NULL ORDER BY lower(name);

-- name: set_subject
UPDATE upkeep.users SET oidc_subject = %(subject)s WHERE name = %(name)s;

-- name: set_roles
UPDATE upkeep.users
SET roles = %(roles)s,
    set_up_by = CASE WHEN 'privacy_officer' = ANY (%(roles)s) AND 'privacy_officer' <> ALL (roles)
                     THEN coalesce(%(admin)s, set_up_by) ELSE set_up_by END
WHERE name = %(name)s;

-- name: set_password
-- Whoever knew the old password can choose the new one, so an owner's own change clears nothing.
UPDATE upkeep.users
SET password_hash = %(hash)s, set_up_by = CASE WHEN %(admin)s = name THEN set_up_by ELSE %(admin)s END
WHERE name = %(name)s;

-- name: set_disabled
UPDATE upkeep.users SET disabled_at = CASE WHEN %(disabled)s THEN now() END
WHERE name = %(name)s AND (disabled_at IS NOT NULL) <> %(disabled)s;

-- name: note_sign_in
UPDATE upkeep.users SET signed_in_at = now() WHERE name = %(name)s AND disabled_at IS NULL;

-- name: begin_session
WITH expired AS (DELETE FROM upkeep.sessions WHERE expires_at < now())
INSERT INTO upkeep.sessions VALUES (%(hash)s, %(name)s, %(method)s, now() + %(lifetime)s);

-- name: login_of_session
SELECT name, method, roles FROM upkeep.sessions JOIN upkeep.users ON name = user_name
WHERE secret_hash = %(hash)s AND expires_at > now() AND disabled_at IS NULL;

-- name: end_session
DELETE FROM upkeep.sessions WHERE secret_hash = %(hash)s;

-- name: end_sessions
DELETE FROM upkeep.sessions WHERE user_name = %(name)s;

-- name: forget_old_attempts
DELETE FROM upkeep.sign_in_attempts WHERE at < now() - %(window)s;

-- name: count_attempts
SELECT count(*) FILTER (WHERE name_digest = %(name)s) AS of_name,
       count(*) FILTER (WHERE address = %(address)s) AS from_address,
       count(*) FILTER (WHERE name_digest = %(name)s AND address = %(address)s) AS of_both
FROM upkeep.sign_in_attempts;

-- name: add_attempt
INSERT INTO upkeep.sign_in_attempts VALUES (%(name)s, %(address)s);

-- name: forget_attempts
DELETE FROM upkeep.sign_in_attempts WHERE name_digest = %(name)s AND address = %(address)s;

-- name: lift_lockout
-- A locked row is being deleted by a sign-in, which may be waiting for this account's row.
DELETE FROM upkeep.sign_in_attempts WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM upkeep.sign_in_attempts WHERE name_digest = %(name)s FOR UPDATE SKIP LOCKED
));

-- name: add_token
INSERT INTO upkeep.api_tokens (name, roles, secret_hash) VALUES (%(name)s, %(roles)s, %(hash)s);

-- name: tokens
SELECT name, roles, created_at, used_at, revoked_at FROM upkeep.api_tokens
ORDER BY revoked_at IS NOT NULL, lower(name);

-- name: revoke_token
UPDATE upkeep.api_tokens SET revoked_at = now() WHERE name = %(name)s AND revoked_at IS NULL;

-- name: login_of_token
-- Its use is noted once a minute, so that a client's requests do not queue up for the row.
WITH noted AS (
    UPDATE upkeep.api_tokens SET used_at = now()
    WHERE secret_hash = %(hash)s AND revoked_at IS NULL
      AND (used_at IS NULL OR used_at < now() - interval '1 minute')
)
SELECT name, 'token' AS method, roles FROM upkeep.api_tokens
WHERE secret_hash = %(hash)s AND revoked_at IS NULL;
