"""A small shop: customer 1 is the one who asks, and customer 2 must not notice."""

ADDRESS = "one@example.org"
TABLES = """
CREATE TABLE address (id int PRIMARY KEY, street text);
CREATE TABLE customer (
    id int PRIMARY KEY, email text NOT NULL UNIQUE, phone text, name text, password_hash text,
    address_id int REFERENCES address, referrer_id int REFERENCES customer,
    do_not_contact boolean DEFAULT false, created timestamptz DEFAULT now()
);
CREATE TABLE orders (
    id int PRIMARY KEY, customer_id int REFERENCES customer, recipient_id int REFERENCES customer,
    shipping_address_id int REFERENCES address, note text, placed date DEFAULT '2020-01-01'
);
CREATE TABLE items (
    order_id int REFERENCES orders ON DELETE CASCADE, line int, engraving text,
    PRIMARY KEY (order_id, line)
);
CREATE TABLE invoices (id int PRIMARY KEY, customer_id int REFERENCES customer, sent_to text);

INSERT INTO address VALUES (1, 'ONE street'), (2, 'TWO street'), (3, 'BOTH street');
INSERT INTO customer (id, email, phone, name, password_hash, address_id, referrer_id) VALUES
    (1, 'one@example.org', '030 23125 001', 'ONE', 'SECRET', 1, NULL),
    (2, 'two@example.org', '030 23125 002', 'TWO', 'SECRET', 2, 1);
INSERT INTO orders VALUES (1, 1, 2, 3, '=ONE note'), (2, 2, 1, 3, 'TWO note');
INSERT INTO items VALUES (1, 1, '<b>ONE</b>'), (1, 2, NULL), (2, 1, 'TWO');
INSERT INTO invoices VALUES (1, 1, 'one@example.org'), (2, 2, 'two@example.org')"""

MAP = """
[map.customer]
identifiers = { email = "email", phone = "phone" }
personal = { name = "null", email = "pseudonym", password_hash = "null" }
not_personal = ["created"]
refers_to = ["referrer_id"]
set = { do_not_contact = "true" }

[map.orders]
refers_to = ["recipient_id"]
personal = { note = "null" }

[map.items]
on_erasure = "delete"

[map.invoices]
on_erasure = "keep"
keep_reason = "tax law"

[map.address]
owned_by = ["customer.address_id", "orders.shipping_address_id"]
personal = { street = "null" }
when_shared = "keep"
"""


def open_shop(app):
    app.sql(TABLES)
    app.configure(MAP)
    return app


def rows_by_table(lines):
    """From a part of a receipt, as JSON."""
    return {line["table"]: line["rows"] for line in lines}
