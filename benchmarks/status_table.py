"""A table with a status column, whose endpoints are in another, and nothing of the reference's."""

import json

TABLES = """
CREATE TABLE endpoints (id int PRIMARY KEY, url text NOT NULL);
CREATE TABLE webhooks (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(), endpoint_id int NOT NULL REFERENCES endpoints,
    topic text NOT NULL, body jsonb NOT NULL, status text NOT NULL DEFAULT 'failed',
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON webhooks (status) WHERE status = 'failed'"""
ENDPOINTS = (
    "INSERT INTO endpoints SELECT n - 1, url FROM unnest(%s::text[]) WITH ORDINALITY e (url, n)"
)


def settings(**columns: object) -> dict[str, str]:
    """For `Rig.environment`."""
    url = {"sql": "SELECT url FROM endpoints WHERE id = endpoint_id"}
    section = {
        "table": "webhooks",
        "filter": "status = 'failed'",
        "on_delivered": {"status": "'succeeded'"},
        "on_dead": {"status": "'given_up'"},
        "columns": {"target_workflow": "topic", "payload": "body", "webhook_url": url, **columns},
    }
    return {"tables": json.dumps({"dispatch_errors": section})}
