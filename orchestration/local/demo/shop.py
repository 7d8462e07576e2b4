"""A small shop with its data map, for trying access and erasure requests."""

from collections.abc import Mapping
from pathlib import Path

from orchestration.database import Queries, Transaction

SQL = Queries(__file__, "shop.sql")

_ENTRIES: dict[str, dict[str, object]] = {
    "customers": {
        "refers_to": ["referrer_id"],
        "purpose": "Running the customer's account.",
        "identifiers": {"email": "email", "phone": "phone"},
        "personal": {
            "email": "pseudonym",
            "phone": "null",
            "name": "null",
            "password_hash": "null",
        },
    },
    "orders": {"purpose": "Delivering what was ordered.", "personal": {"note": "null"}},
    "addresses": {
        "purpose": "Delivering what was ordered.",
        "owned_by": ["customers.address_id", "orders.shipping_address_id"],
        "personal": {"street": "null", "city": "null"},
        "when_shared": "keep",
    },
    "cards": {
        "purpose": "Taking payments.",
        "personal": {"last_four": "null"},
        "on_erasure": "delete",
    },
    "invoices": {
        "purpose": "Bookkeeping.",
        "personal": {"billed_to": "null"},
        "on_erasure": "keep",
        "keep_reason": "Tax law asks for invoices to be kept.",
    },
}
FACTS = {
    "controller": "The sample shop, Sample Street 1, Berlin",
    "contact": "privacy@example.com",
    "authority": "The data protection authority of Berlin",
    "people": "Customers, and sales leads",
    "source": "You gave us this data yourself.",
    "recipients": "Our hosting provider",
    "transfers": "None.",
    "storage": "For as long as you have an account.",
    "automated_decisions": "None.",
    "security": "None: this is sample data.",
}


def data_map(uploads: Path) -> dict[str, dict[str, object]]:
    with_files = {
        "purpose": "Keeping what you sent us.",
        "files": {"path": str(uploads)},
        "on_erasure": "delete",
    }
    entries: dict[str, Mapping[str, object]] = {**_ENTRIES, "uploads": with_files}
    return {name: {"schema": "shop", **entry} for name, entry in entries.items()}


def open_shop(tx: Transaction, uploads: Path) -> None:
    if not tx.value(SQL.exists):
        tx.connection.execute(SQL.create)
    if not tx.value(SQL.has_uploads):
        tx.connection.execute(SQL.create_uploads)
        uploads.mkdir(parents=True, exist_ok=True)
        for name in tx.column("SELECT path FROM shop.uploads"):
            (uploads / name).write_text("A sample upload.\n")
