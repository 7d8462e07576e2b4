"""What `doctor` says about the data map, and about holds."""

from collections.abc import Iterator
from dataclasses import replace

from orchestration.common.errors import UpkeepError
from orchestration.common.wording import counted, listed
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.files.folder import folders_of
from orchestration.data_map.holds.locating import locate_holds
from orchestration.data_map.meanings import question_about, section_of
from orchestration.data_map.pseudonyms import Pseudonyms
from orchestration.database import Database, Transaction
from orchestration.database.problems import Problem, has_error, missing_index, missing_rights
from orchestration.health.archives import archive_findings
from orchestration.presets import map_entries
from orchestration.privacy.erasing import erasing_problems
from orchestration.privacy.people import reading_problems
from orchestration.privacy.recipients import sending_problems
from orchestration.privacy.unmapped import edges_of_rules_alone
from orchestration.settings import Settings


def privacy_findings(database: Database, settings: Settings) -> Iterator[Problem | str]:
    entries = map_entries(settings)
    with database.transaction(read_only=True) as tx:
        data_map = DataMap.load(tx, entries)
        yield from archive_findings(tx, settings)
        problems = [
            *reading_problems(tx, data_map),
            *erasing_problems(tx, data_map, Pseudonyms(settings)),
            *sending_problems(tx, settings, data_map),
        ]
        yield from problems
        if has_error(problems):
            return
        for cause in dict.fromkeys(hold.cause for hold in locate_holds(tx, entries).lost):
            yield Problem(
                f"A hold names no row: {cause}", "see `upkeep hold list`, then move or release it"
            )
        yield from _unstated(data_map)
        for entry in data_map.for_holds(tx).entries.values():
            if entry.label not in data_map.entries:  # a hold reaches through it
                yield from (
                    replace(p, severity="warning")
                    for p in missing_rights(tx, entry.table, ["SELECT"])
                )
        reached = list(data_map.of_people)
        if not reached:
            yield Problem(
                "No table has identifiers, so a request finds nobody",
                "run: upkeep discover",
                "warning",
            )
            return
        yield f"A request reaches {counted(len(reached), 'table')}: {listed(reached, 20)}."
        for entry in data_map.entries.values():
            if entry.setting and entry.personal and entry.label not in reached:
                fix = f"give it `identifiers`, `link` or `owned_by` in [{entry.table.setting}]"
                yield Problem(
                    f"{entry.label} has personal data that no request reaches", fix, "warning"
                )
        yield from _missing_indexes(tx, data_map)
    yield from _folders(data_map)
    yield from _missing_facts(settings, data_map)


def _folders(data_map: DataMap) -> Iterator[Problem]:
    for entry in data_map.entries.values():
        try:
            for folder in folders_of(entry).values():
                folder.require_there()
        except UpkeepError as error:
            yield Problem(str(error), f"see `files` in [{entry.table.setting}]", "warning")


def _missing_facts(settings: Settings, data_map: DataMap) -> Iterator[Problem]:
    """Only where there is a map, and so somebody means to answer requests."""
    entries = [entry for entry in data_map.of_people.values() if entry.name]
    if missing := [name for name, value in settings.privacy.facts if entries and not value]:
        yield Problem(
            f"Replies and the record of processing lack these facts: {listed(missing, 20)}",
            "state them under [privacy.facts]; write so if there is nothing to say",
            "warning",
        )
    if bare := [entry.label for entry in entries if entry.setting and not entry.setting.purpose]:
        yield Problem(
            f"Replies cannot say why you keep {listed(bare)}",
            "give each its `purpose` in [map]",
            "warning",
        )


def _unstated(data_map: DataMap) -> Iterator[Problem]:
    for edge in data_map.unstated:
        yield question_about(edge, data_map.entries)
    for edge, fields in edges_of_rules_alone(data_map).items():
        place = f"{edge.member}.{', '.join(fields)}" if fields else edge.member
        yield Problem(
            f"A rule changes {place} along with {edge.owner}, but an erasure would not",
            f"say what it should do in {section_of(data_map.entries[edge.member])}",
            "warning",
        )


def _missing_indexes(tx: Transaction, data_map: DataMap) -> Iterator[Problem]:
    """A walk looks rows up by their links, and asks who else points at an owned row."""
    entries = data_map.entries
    owned = {link.member for link in data_map.links if link.owner_points}
    wanted = [
        (entries[k.member].table, k.columns)
        for k in data_map.links
        if not entries[k.member].part_of
    ]
    wanted += [
        (key.table, tuple(key.columns))
        for edge in data_map.edges
        if (key := edge.foreign_key) and key.target.label in owned and edge.meaning != "refers_to"
    ]
    for table, names in {(table.label, names): (table, names) for table, names in wanted}.values():
        if table.label not in entries:
            yield from missing_rights(tx, table, ["SELECT"])
        yield from missing_index(tx, table, names)
