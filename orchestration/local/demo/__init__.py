"""Sample data, and stand-ins for everything that Upkeep talks to."""

import base64
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from aiosmtpd.controller import Controller

from orchestration.database import Database, Queries
from orchestration.local.demo import shop
from orchestration.local.demo.history import add_history
from orchestration.local.demo.stand_ins import Mailbox, demo_app

SQL = Queries(__file__, "data.sql")


@contextmanager
def running_demo(
    database: Database, port: int, api: str, token: str, home: Path
) -> Iterator[dict[str, object]]:
    """Yield the settings that point Upkeep at the stand-ins."""
    base, mailbox = f"http://127.0.0.1:{port}", Mailbox()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        smtp_port = probe.getsockname()[1]
    smtp = Controller(mailbox, hostname="127.0.0.1", port=smtp_port, server_hostname="demo")
    app = demo_app(mailbox, api, token)
    web = uvicorn.Server(uvicorn.Config(app, port=port, log_level="warning"))
    thread = threading.Thread(target=web.run, daemon=True)
    smtp.start()
    thread.start()
    try:
        _load_data(database, base, uploads := home / "demo-uploads")
        billing = {
            "url": f"{base}/inbox/billing",
            "send": ["customers.id"],
            "description": "Our billing service",
            "signing_secrets": f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}",
        }
        yield {
            "outbox": {"language": "en"},
            "smtp_url": f"smtp://127.0.0.1:{smtp_port}",
            "mail_from": "upkeep@example.com",
            "manager_email": "manager@example.com",
            "base_url": "https://crm.example.com",
            "slack_webhook_url": f"{base}/inbox/alert",
            "ticket_webhook_url": f"{base}/inbox/ticket",
            "customer_webhook_url": f"{base}/inbox/customer",
            "map": shop.data_map(uploads),
            "recipients": {"billing": billing},
            "privacy": {"facts": shop.FACTS},
            "order_restart_url": f"{base}/workflows",
        }
    finally:
        web.should_exit = True
        smtp.stop()
        thread.join(5)


def _load_data(database: Database, base: str, uploads: Path) -> None:
    with database.transaction() as tx:
        if is_new := tx.value(SQL.is_empty):
            for query in (SQL.dispatches, SQL.users, SQL.leads, SQL.imports, SQL.orders):
                tx.run(query, base=base)
        shop.open_shop(tx, uploads)
        tx.run(SQL.follow_port, base=base)
    if is_new:
        add_history(database)
