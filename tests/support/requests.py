"""Requests through the core, with their results in a form that is short to compare."""

import io
import json
import zipfile

A, B = "a@example.org", "b@example.net"
USERS = f"""
DROP TABLE users CASCADE;
CREATE TABLE users (id int PRIMARY KEY, email text, phone text);
INSERT INTO users VALUES (1, '{A}', NULL), (2, '{B}', NULL);
"""
MAP = """
[map.users]
identifiers = { email = "email", phone = "phone" }
"""


def set_up(app, tables="", settings=""):
    """Two users, A and B. `settings` go on under [map.users]."""
    app.sql(USERS + tables)
    app.configure(MAP + settings)


def handed_over(app, identifier=A, **options):
    with app.open() as core:
        _, content = core.privacy.access(identifier, **options)
    return json.loads(zipfile.ZipFile(io.BytesIO(content)).read("data.json"))


def ids(data):
    return {table: [int(row["id"]) for row in rows] for table, rows in data.items()}


def erase(app, identifier=A, **options):
    with app.open() as core:
        return core.privacy.erase(identifier, **options).requests[0]


def values(app, column, table):
    return app.column(f"SELECT {column} FROM {table} ORDER BY id")
