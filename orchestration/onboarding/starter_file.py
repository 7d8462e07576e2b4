"""Looks at the database, and drafts an `upkeep.toml` for it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from orchestration.common.redaction import one_line
from orchestration.data_map.links import as_setting
from orchestration.database import Table, Transaction, catalog
from orchestration.database.problems import has_error, is_of_kind, missing_rights, quoted
from orchestration.database.queries import verbatim
from orchestration.onboarding.queue_draft import draft_queue
from orchestration.onboarding.toml_text import as_toml
from orchestration.presets.meanings import meanings_of
from orchestration.privacy.detectors import looks_personal
from orchestration.settings.reference import REFERENCE

_OTHER_NAMES = {
    "users": ("app_users",),
    "company_name": ("company", "firma"),
    "assigned_to": ("owner", "owner_id", "owner_user_id"),
    "email": ("email_address", "mail"),
    "phone": ("phone_number", "telefon"),
    "contact_person": ("contact_name", "ansprechpartner"),
    "webhook_url": ("url",),
    "attempt_count": ("attempts",),
}

_CHOICES = """\
# Drafted by `upkeep init`. Work through each TODO, then run `upkeep doctor`.

# Jobs start by themselves, and destroy data, only once they are listed here.
live = []

[dispatch]
# TODO: "payload" sends an event's payload bare, "envelope" wraps it as
# {event_id, event_type, project_id, payload}. Which did the first attempt send?
body = "payload"
# TODO: should rows older than this become dead letters instead of being sent?
# max_age = "3d"

[retention]
# TODO: should a lead expire only once its warning is this old?
# grace = "7d"
"""


def draft_settings(tx: Transaction) -> str:
    tables = [table for table in catalog.all_tables(tx) if catalog.can_use_schema(tx, table)]
    lines = [_CHOICES]
    for name in REFERENCE:
        matches = [table for table in tables if _is_called(table.name, name)]
        if matches:
            lines += [*_section(tx, name, matches), ""]
        elif name == "dispatch_errors" and (queue := draft_queue(tx, tables)):
            lines += [*queue, ""]
        else:
            lines += [
                f"# No table looks like {name}. If there is one, name it in [tables.{name}].",
                "",
            ]
    return "\n".join(lines)


def _section(tx: Transaction, name: str, matches: list[Table]) -> Iterator[str]:
    table, reference = matches[0], REFERENCE[name]
    real = catalog.columns(tx, table)
    found = {
        column: candidates[0]
        for column in reference.columns
        if (
            candidates := [column] if column in real else [c for c in real if _is_called(c, column)]
        )
    }
    keys = catalog.best_key(tx, table)
    if "id" in reference.columns and "id" not in found and len(keys) == 1:
        found["id"] = keys[0]
    yield f"[tables.{name}]"
    if len(matches) > 1:
        yield f"# TODO: or is it one of {as_toml([other.label for other in matches[1:]])}?"
    if table.schema != "public":
        yield f"schema = {as_toml(table.schema)}"
    yield f"table = {as_toml(table.name)}"
    yield from (f"columns.{ours} = {as_toml(its)}" for ours, its in found.items() if ours != its)
    for column in sorted(reference.required.keys() - found.keys()):
        yield f'# TODO: no match, but needed: columns.{column} = ""'
    if missing := [column for column in reference.optional if column not in found]:
        yield '# TODO: no match. Map each (columns.NAME = "…" or { sql = "…" }) or leave it here:'
        yield f"# absent = {as_toml(missing)}"
    yield from _meanings(tx, name, table, found)
    if name in ("leads", "import_jobs"):
        known = {*found.values(), *reference.unused}
        yield from _unclassed(name, [column for column in real if column not in known])
        yield from _related(tx, name, table)
    if catalog.has_row_security(tx, table):
        yield "# TODO: row-level security is on; [database] takes a role and settings for it."


def _meanings(tx: Transaction, name: str, table: Table, found: dict[str, str]) -> Iterator[str]:
    """A default may mean something else here, so each is left for a person to confirm."""
    reference, real = REFERENCE[name], catalog.columns(tx, table)
    can_read = not has_error(missing_rights(tx, table, ["SELECT"]))
    for meaning, (column, test) in reference.meanings.items():
        fits = column in found and is_of_kind(real[found[column]], reference.columns[column])
        if fits and can_read:
            sql = f"{quoted(tx, found[column])}{' ' * (test[0] != ':')}{test}"
            mapped = replace(table, sources=found, meanings={meaning: verbatim(sql)})
            yield f"# TODO: confirm that {one_line(next(meanings_of(tx, mapped, name)))}"
            yield f"# meanings.{meaning} = {as_toml(sql)}"
        else:
            yield f'# TODO: say in SQL when a row is {meaning}: meanings.{meaning} = ""'


def _unclassed(name: str, columns: list[str]) -> Iterator[str]:
    personal = [column for column in columns if name == "leads" and looks_personal(column)]
    for column in personal:
        yield f'# TODO: looks personal: personal.{as_toml(column)} = "null"'
    if others := [column for column in columns if column not in personal]:
        yield f"# TODO: confirm: not_personal = {as_toml(others)}"


def _related(tx: Transaction, name: str, table: Table) -> Iterator[str]:
    for child in catalog.foreign_keys_to(tx, table):
        yield (
            f"# TODO: {as_toml(child.name)} refers to it; scrub or delete its rows with "
            f"[[tables.{name}.related]] and link = {as_setting(child)}"
        )


def _is_called(given: str, reference: str) -> bool:
    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower()).removesuffix("s")

    return plain(given) in map(plain, (reference, *_OTHER_NAMES.get(reference, ())))
