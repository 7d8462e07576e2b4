CREATE TABLE organisations (
    id serial PRIMARY KEY,
    name text NOT NULL,
    plan text,
    billing_email text,
    vat_number text,
    created_at timestamptz
);
CREATE TABLE accounts (
    id serial PRIMARY KEY,
    organisation_id int REFERENCES organisations,
    "emailAddress" text NOT NULL UNIQUE,
    email_verified boolean,
    display_name varchar(80) NOT NULL,
    handle text,
    password_digest text NOT NULL,
    avatar_url text,
    locale text,
    settings jsonb,
    last_sign_in_from inet,
    manager_id int REFERENCES accounts
);
CREATE TABLE sessions (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    account_id int REFERENCES accounts,
    client text,
    user_agent text,
    app_version text,
    expires_at timestamptz
);
CREATE TABLE tickets (
    id serial PRIMARY KEY,
    account_id int REFERENCES accounts,
    subject text,
    description text,
    state text,
    tags text[]
);
CREATE TABLE replies (
    id serial PRIMARY KEY,
    ticket_id int REFERENCES tickets,
    body text NOT NULL,
    is_internal boolean
);
CREATE TABLE payouts (
    id serial PRIMARY KEY,
    account_id int REFERENCES accounts,
    destination text,
    reference text,
    amount numeric
);
CREATE TABLE mail_templates (
    id serial PRIMARY KEY,
    name text,
    body text,
    email_type text
);
CREATE TABLE servers (
    id serial PRIMARY KEY,
    name text,
    ip inet,
    region text
);
INSERT INTO organisations SELECT n, 'Org ' || n, 'pro', 'billing' || n || '@example.com', 'DE12345678' || n % 10 FROM generate_series(1, 20) n;
INSERT INTO accounts SELECT n, n, 'user' || n || '@example.org', true, 'User ' || n, 'user' || n, md5(n::text), 'https://example.com/' || n, 'en',
    jsonb_build_object('theme', 'dark', 'recovery', jsonb_build_object('sms', '+49 30 23125 0' || 10 + n)), ('192.0.2.' || n)::inet FROM generate_series(1, 20) n;
INSERT INTO sessions (account_id, client, user_agent, app_version) SELECT n, '198.51.100.' || n, 'Mozilla/5.0 Chrome/120.0.0.0', '1.2.3.' || n FROM generate_series(1, 20) n;
INSERT INTO tickets SELECT n, n, 'Cannot sign in', CASE WHEN n % 5 = 0 THEN 'Write to me at other' || n || '@example.org' ELSE 'It fails' END, 'open', '{bug}' FROM generate_series(1, 20) n;
INSERT INTO replies SELECT n, n, 'Thank you' FROM generate_series(1, 20) n;
INSERT INTO payouts SELECT n, n, 'DE89370400440532013000', '4000' || 100000000000 + n * 7919, 10 FROM generate_series(1, 20) n;
INSERT INTO mail_templates VALUES (1, 'welcome', 'Hello {{ name }}', 'onboarding');
INSERT INTO servers VALUES (1, 'web-1', '10.0.0.1', 'eu');
