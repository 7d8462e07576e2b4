"""The five built-in duties, declared as rules, and joined here with a user's own."""

from dataclasses import replace

from orchestration.audit.checks import Check
from orchestration.data_map.entries import MapEntry, entry_of, merged
from orchestration.presets import imports, lead_checks, leads
from orchestration.retention.checks import own_rule_checks, progress_checks
from orchestration.retention.own_rules import own_rule
from orchestration.retention.rule import Rule
from orchestration.settings import Settings


def all_rules(settings: Settings) -> dict[str, Rule]:
    entries = map_entries(settings)
    return {rule.job: replace(rule, entries=entries) for rule in _declared(settings)}


def map_entries(settings: Settings) -> tuple[MapEntry, ...]:
    """The data map: what `[map]` says, and what the rules imply."""
    rules = _declared(settings)
    own = [*leads.map_entries(settings), *(entry_of(rule.change) for rule in rules)]
    return merged(own, (entry_of(each) for rule in rules for each in rule.related), settings)


def rule_checks(settings: Settings) -> list[Check]:
    rules = all_rules(settings)
    own = [check for name in settings.rules for check in own_rule_checks(rules[name])]
    of_all = [check for rule in rules.values() for check in progress_checks(settings, rule)]
    return [*lead_checks.checks(rules), *imports.checks(rules), *own, *of_all]


def _declared(settings: Settings) -> list[Rule]:
    own = [own_rule(settings, name, given) for name, given in settings.rules.items()]
    return [*leads.rules(settings), *imports.rules(settings), *own]
