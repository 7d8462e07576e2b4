"""A small shop with its data map, for trying access and erasure requests."""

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
        "owned_by": ["customers.address_id", "orders.shipping_address_id"],
        "personal": {"street": "null", "city": "null"},
        "when_shared": "keep",
    },
    "cards": {"personal": {"last_four": "null"}, "on_erasure": "delete"},
    "invoices": {
        "personal": {"billed_to": "null"},
        "on_erasure": "keep",
        "keep_reason": "Tax law asks for invoices to be kept.",
    },
}
MAP = {name: {"schema": "shop", **entry} for name, entry in _ENTRIES.items()}


def open_shop(tx: Transaction) -> None:
    if not tx.value(SQL.exists):
        tx.connection.execute(SQL.create)
