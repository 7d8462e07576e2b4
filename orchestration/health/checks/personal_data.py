"""Checks on where personal data is, or might be."""

import re
from collections import defaultdict

from orchestration.database import Queries, Query, catalog
from orchestration.database.queries import compose, identifier, join, literal
from orchestration.errors import NotApplicableError
from orchestration.health.checks.check import CheckContext, Finding
from orchestration.retention.holds import Holds
from orchestration.retention.preflight import require_readable
from orchestration.retention.rule import Rule
from orchestration.retention.rules import all_rules
from orchestration.retention.steps import Step
from orchestration.settings.tables import Constant

SQL = Queries(__file__)

_PSEUDONYM = "^((sha256|hmac-sha256:[0-9a-f]{8}):[A-Za-z0-9+/]{43}=(#.*)?|erased#.*)$"
_PERSONAL_PARTS = re.compile(
    "mail|phone|telefon|mobil|handy|birth|geburt|address|adresse|anschrift|street|stra(ss|ß)e|"
    "postcode|postal|postleitzahl|firstname|lastname|fullname|surname|vorname|nachname|contact|"
    "kontakt|ansprech|person|note|notiz|comment|kommentar|bemerkung|iban|passport|ausweis|"
    "gender|geschlecht|salutation|anrede|steuer|linkedin|xing"
)
_PERSONAL_WORDS = {"name", "tel", "fax", "ip", "dob", "ssn", "zip", "plz"}


def looks_personal(column: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-ZÄÖÜ]*[a-zäöüß]+|[A-ZÄÖÜ]+", column)]
    return bool(_PERSONAL_PARTS.search("".join(words)) or _PERSONAL_WORDS & set(words))


def left_in_pseudonymized_leads(rule: Rule, context: CheckContext) -> Finding:
    require_readable(context.tx, rule)
    related = [
        SQL.related_is_personal.format(
            link=step.table.read(step.link), table=step.table.sql, is_personal=_is_personal(step)
        )
        for step in rule.related
    ]
    rows = rule.table.view(is_personal=_is_personal(rule.change))
    query = SQL.pseudonymized_but_personal.format(rows=rows, or_related=join(" ", related))
    return context.find(query, list(Holds(context.tx, context.settings).blocking(rule.steps)))


def unkeyed_pseudonyms(rule: Rule, context: CheckContext) -> Finding:
    require_readable(context.tx, rule)
    columns = [f"{step.table.label}.{c}" for step in rule.steps for c in step.pseudonym_columns]
    return Finding.of([] if context.settings.pseudonym_keys else columns)


def unclassed_columns(context: CheckContext) -> Finding:
    rules = [
        rule
        for job, rule in all_rules(context.settings).items()
        if context.settings.job(job).enabled
    ]
    steps = [step for rule in rules for step in rule.steps if step.table.exists(context.tx)]
    if not steps:
        raise NotApplicableError("there is no ruled table")
    classed: dict[str, set[object]] = defaultdict(set)
    for step in steps:
        table = step.table
        classed[table.label] |= {*map(table.column_name, table.sources), *table.not_personal}
        classed[table.label] |= {*table.unused, *table.on_update, *step.personal, *step.set}
    unclassed = [
        (not looks_personal(column), f"{label}.{column}")
        for label, table in {step.table.label: step.table for step in steps}.items()
        for column in catalog.columns(context.tx, table)
        if column not in classed[label]
    ]
    return Finding.of(
        [name if harmless else f"{name} (looks personal)" for harmless, name in sorted(unclassed)]
    )


def _is_personal(step: Step) -> Query:
    tests = [compose("true" if step.deletes else "false")]
    for name, how in step.personal.items():
        column = identifier(name)
        if isinstance(how, Constant):
            tests.append(compose("{} <> {}", column, literal(how.constant)))
        elif how == "null":
            tests.append(compose("{} IS NOT NULL", column))
        else:
            tests.append(compose("{}::text ~ '@'", column))
        if how == "pseudonym":
            tests.append(compose("{}::text !~ {}", column, literal(_PSEUDONYM)))
    return compose("({})", join(" OR ", tests))
