-- name: exists
SELECT to_regnamespace('shop') IS NOT NULL;

-- name: create
CREATE SCHEMA shop;
CREATE TABLE shop.addresses (id integer PRIMARY KEY, street text, city text);
CREATE TABLE shop.customers (
    id integer PRIMARY KEY,
    email text NOT NULL UNIQUE,
    phone text,
    name text,
    password_hash text,
    address_id integer REFERENCES shop.addresses,
    referrer_id integer REFERENCES shop.customers,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE shop.orders (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES shop.customers,
    shipping_address_id integer REFERENCES shop.addresses,
    note text,
    total numeric(8, 2) NOT NULL
);
CREATE TABLE shop.cards (
    id integer PRIMARY KEY, customer_id integer NOT NULL REFERENCES shop.customers, last_four text
);
CREATE TABLE shop.invoices (
    id integer PRIMARY KEY, order_id integer NOT NULL REFERENCES shop.orders, billed_to text
);
-- Left out of the map, so that `upkeep discover` has something to find.
CREATE TABLE shop.newsletter (id integer PRIMARY KEY, recipient text);
CREATE INDEX ON shop.customers (address_id);
CREATE INDEX ON shop.orders (customer_id);
CREATE INDEX ON shop.orders (shipping_address_id);
CREATE INDEX ON shop.cards (customer_id);
CREATE INDEX ON shop.invoices (order_id);

-- Everybody has one order sent to address 9, a parcel shop.
INSERT INTO shop.addresses SELECT n, 'Sample Street ' || n, 'Berlin' FROM generate_series(1, 9) n;
INSERT INTO shop.customers
SELECT n, 'customer' || n || '@example.org', '+49 30 23125 10' || n, 'Sample customer ' || n,
       md5(n::text), n, nullif(n - 1, 0)
FROM generate_series(1, 8) n;
INSERT INTO shop.orders
SELECT n, (n + 1) / 2, CASE WHEN mod(n, 2) = 0 THEN 9 ELSE (n + 1) / 2 END, 'Ring twice', 9.90 * n
FROM generate_series(1, 16) n;
INSERT INTO shop.cards SELECT n, n, '111' || n FROM generate_series(1, 8) n;
INSERT INTO shop.invoices SELECT id, id, 'Sample customer ' || customer_id FROM shop.orders;
INSERT INTO shop.newsletter SELECT n, 'reader' || n || '@example.org' FROM generate_series(1, 5) n;

-- name: has_uploads
SELECT to_regclass('shop.uploads') IS NOT NULL;

-- name: create_uploads
CREATE TABLE shop.uploads (
    id integer PRIMARY KEY, customer_id integer NOT NULL REFERENCES shop.customers, path text NOT NULL
);
CREATE INDEX ON shop.uploads (customer_id);
INSERT INTO shop.uploads SELECT id, id, 'note-' || id || '.txt' FROM shop.customers;
