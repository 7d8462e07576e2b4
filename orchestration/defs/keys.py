"""Asset keys. Upkeep's own are fixed; those of the application's tables make way for them."""

import hashlib
import re

import dagster as dg

from orchestration.database import Table
from orchestration.presets import all_rules
from orchestration.retention.rule import Rule
from orchestration.settings import Settings

_FIXED = ("audit_trail", "compliance_report", "dead_letters", "outbox", "reprocessed_orders")


def asset_key(*path: str) -> dg.AssetKey:
    return dg.AssetKey(["upkeep", *path])


def rules_with_tables(settings: Settings) -> list[tuple[Rule, dg.AssetKey]]:
    """Each rule, with the key of its table. Different tables never share a key."""
    rules = all_rules(settings).values()
    dispatches = Table.reference(settings, "dispatch_errors")
    keys = {(dispatches.schema, dispatches.name): asset_key("dispatch_errors")}
    taken = {*keys.values(), *map(asset_key, [*_FIXED, *(rule.asset for rule in rules)])}

    def claim(rule: Rule) -> tuple[bool, bool, str]:
        """Built-in rules choose first, and then tables whose name needs no change."""
        label = rule.table.label
        return rule.job in settings.rules, label != _plain(label), label

    for rule in sorted(rules, key=claim):
        table = rule.table
        if (table.schema, table.name) not in keys:
            is_own = rule.job in settings.rules
            key = asset_key(_plain(table.name) if is_own else table.setting.removeprefix("tables."))
            if key in taken:
                key = asset_key("tables", _distinct(table.schema), _distinct(table.name))
            keys[table.schema, table.name] = key
            taken.add(key)
    return [(rule, keys[rule.table.schema, rule.table.name]) for rule in rules]


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _distinct(name: str) -> str:
    if name == _plain(name):
        return name
    return f"{_plain(name)}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
