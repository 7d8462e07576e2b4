"""Asset keys. Upkeep's own are fixed; those of the application's tables make way for them."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import dagster as dg

from orchestration.common.errors import UsageError
from orchestration.database import Table
from orchestration.presets import all_rules
from orchestration.retention.rule import Rule
from orchestration.settings import Settings
from orchestration.settings.sections import AssetSettings
from orchestration.settings.values import suggestion

_FIXED = ("audit_trail", "compliance_report", "dead_letters", "outbox", "reprocessed_orders")


class AssetOptions(TypedDict):
    key: dg.AssetKey
    group_name: str
    owners: list[str]
    deps: list[dg.AssetKey]


def asset_key(settings: Settings, name: str) -> dg.AssetKey:
    """`name` is what follows `upkeep/` in the usual key."""
    return dg.AssetKey.from_user_string(_given(settings, name).key or f"upkeep/{name}")


def asset_options(
    settings: Settings, name: str, group: str, deps: Sequence[str] = ()
) -> AssetOptions:
    given = _given(settings, name)
    further = map(dg.AssetKey.from_user_string, given.deps)
    return {
        "key": asset_key(settings, name),
        "group_name": given.group or settings.dagster.group or group,
        "owners": list(given.owners or settings.dagster.owners),
        "deps": [*(asset_key(settings, dep) for dep in deps), *further],
    }


def is_defined_elsewhere(settings: Settings, name: str) -> bool:
    return _given(settings, name).defined_elsewhere


def require_known_assets(settings: Settings) -> None:
    rules = rules_with_tables(settings)
    tables = {"dispatch_errors", *(table for _, table in rules)}
    names = [*sorted(tables), *_FIXED, *(rule.asset for rule, _ in rules)]
    known = [f"upkeep/{name}" for name in names]
    for key, given in settings.dagster.assets.items():
        if key not in known:
            raise UsageError(f"dagster.assets: there is no asset {key}; {suggestion(key, known)}")
        if given.defined_elsewhere and key.removeprefix("upkeep/") not in tables:
            raise UsageError(f"dagster.assets: {key} is no table, so only Upkeep can define it")
    keys = Counter(asset_key(settings, name).to_user_string() for name in names)
    for key, count in keys.items():
        if count > 1:
            raise UsageError(f"dagster.assets: {count} assets have the key {key}")


def _given(settings: Settings, name: str) -> AssetSettings:
    return settings.dagster.assets.get(f"upkeep/{name}", AssetSettings())


def rules_with_tables(settings: Settings) -> list[tuple[Rule, str]]:
    """Each rule, with the name of its table. Different tables never share a name."""
    rules = all_rules(settings).values()
    dispatches = Table.reference(settings, "dispatch_errors")
    keys = {(dispatches.schema, dispatches.name): "dispatch_errors"}
    taken = {*keys.values(), *_FIXED, *(rule.asset for rule in rules)}

    def claim(rule: Rule) -> tuple[bool, bool, str]:
        """Built-in rules choose first, and then tables whose name needs no change."""
        label = rule.table.label
        return rule.job in settings.rules, label != _plain(label), label

    for rule in sorted(rules, key=claim):
        table = rule.table
        if (table.schema, table.name) not in keys:
            is_own = rule.job in settings.rules
            key = _plain(table.name) if is_own else table.setting.removeprefix("tables.")
            if key in taken:
                key = f"tables/{_distinct(table.schema)}/{_distinct(table.name)}"
            keys[table.schema, table.name] = key
            taken.add(key)
    return [(rule, keys[rule.table.schema, rule.table.name]) for rule in rules]


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _distinct(name: str) -> str:
    if name == _plain(name):
        return name
    return f"{_plain(name)}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
