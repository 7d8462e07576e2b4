"""What `doctor` says about the rules."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from orchestration.audit import Actor
from orchestration.common.errors import NotApplicableError
from orchestration.common.wording import counted
from orchestration.database import Database, Table
from orchestration.database.problems import Problem, has_error, table_problems
from orchestration.presets import leads
from orchestration.presets.meanings import meanings_of
from orchestration.retention.decisions import open_decisions
from orchestration.retention.preflight import rule_problems
from orchestration.retention.rule import Rule
from orchestration.retention.runner import run_rule
from orchestration.settings import Settings
from orchestration.settings.reference import REFERENCE


def rule_findings(database: Database, settings: Settings, rule: Rule) -> Iterator[Problem | str]:
    with database.transaction(read_only=True) as tx:
        problems = rule_problems(tx, settings, rule)
    yield from problems
    if has_error(problems):
        return
    trial = run_rule(database, settings, rule, Actor(rule.job), dry_run=True)
    with database.transaction(read_only=True) as tx:
        decisions = open_decisions(tx, settings, rule, trial.due) + trial.copies
    for each in decisions:  # until the job is live, they stop nothing
        yield each if settings.is_live(rule.job) else replace(each, severity="warning")
    yield from (note for note in trial.notes if not any(each.text in note for each in decisions))
    for reason, rows in Counter(trial.refusals.values()).most_common(5):
        text = f"{counted(rows, 'row')} of the next batch would be refused: {reason}"
        fix = "correct those rows, or the constraint, policy, trigger or grant that refuses them"
        yield Problem(text, fix, "warning" if trial.done else "error")
    if not settings.is_live(rule.job):
        mails = f", with {counted(trial.mails.total(), 'mail')}" if trial.mails else ""
        yield f"After its first run {counted(trial.done, 'row')} would be {rule.action}{mails}."
        with database.transaction(read_only=True) as tx:
            yield from leads.advice_before_going_live(tx, settings, rule)
        yield settings.how_to_go_live(rule.job)


def meaning_findings(database: Database, settings: Settings) -> Iterator[Problem | str]:
    with database.transaction(read_only=True) as tx:
        tables = {
            name: Table.reference(settings, name) for name in REFERENCE if REFERENCE[name].meanings
        }
        usable = {
            name: table
            for name, table in tables.items()
            if not has_error(table_problems(tx, table))
        }
        if not usable:
            raise NotApplicableError("no table of the built-in rules can be read")
        for name, table in usable.items():
            for meaning in meanings_of(tx, table, name):
                if meaning.name in getattr(settings.tables, name).meanings:
                    yield f"In {table.label}, {meaning}"
                else:
                    line = f"meanings.{meaning.name} = {json.dumps(meaning.sql)}"
                    fix = f"if that is right, put it into [{table.setting}]: {line}"
                    yield Problem(f"In {table.label}, by default, {meaning}", fix, "warning")
