"""A past for the demo, so that the console's charts, holds and requests are not empty."""

import io

from orchestration.audit import Actor
from orchestration.audit.chain import seal
from orchestration.data_map.data_map import DataMap
from orchestration.data_map.holds.register import place_hold
from orchestration.database import Database, Queries
from orchestration.presets import all_rules, map_entries
from orchestration.privacy.access import AccessOrder, hand_over
from orchestration.privacy.access_rows import AccessScope
from orchestration.privacy.identifiers import Identifier
from orchestration.privacy.progress import Progress
from orchestration.privacy.reply.letters import Letters
from orchestration.privacy.scope import Scope
from orchestration.settings import Settings

SQL = Queries(__file__, "history.sql")


def add_history(database: Database) -> None:
    settings, actor = Settings.model_construct(), Actor("demo", operator="demo")
    entries = map_entries(settings)
    with database.transaction() as tx:
        tx.run(SQL.past_work, jobs=["retry_dispatches", *all_rules(settings)])
        leads = DataMap.load(tx, entries).entries["leads"]
        place_hold(tx, settings, actor, leads, tx.value(SQL.lead_to_hold), "A sample dispute", None)
    person = Identifier.parse("fresh.1@example.org", "email", settings.privacy.phone_region)
    scope = Scope(database, settings, actor, entries, [])
    order = AccessOrder(Letters(settings, {}, None))
    hand_over(scope, AccessScope(person), order, io.BytesIO(), Progress())
    seal(database)
