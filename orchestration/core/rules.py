"""Running a retention rule."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from orchestration.common.errors import NotFoundError
from orchestration.core.arguments import Count
from orchestration.core.operations import Operations, needs
from orchestration.core.shared.mapped import privacy_scope, renew_holds
from orchestration.core.shared.obligations import exported_afterwards
from orchestration.presets import all_rules
from orchestration.presets.leads import scrubbing_again
from orchestration.privacy.held_people import extend_holds
from orchestration.privacy.obligations_file import require_database_knows_all
from orchestration.privacy.settling import remove_files
from orchestration.retention.report import RuleReport
from orchestration.retention.rule import Rule
from orchestration.retention.runner import run_rule
from orchestration.settings.values import suggestion


class Rules(Operations):
    @needs("viewer")
    def all(self) -> list[Rule]:
        return list(all_rules(self._session.settings).values())

    def run(
        self,
        job: str,
        *,
        until: datetime | None = None,
        limit: Count | None = None,
        dry_run: bool = False,
        progress: Callable[[RuleReport], None] = lambda _: None,
    ) -> RuleReport:
        """Take the rows that had fallen due by `until`, or by now if that is earlier."""
        session, rule = self._session, self._find(job)
        # Checks and reports look for a rule's work under the rule's own name.
        actor = replace(session.actor, job=job)
        with session.changing(dry_run=dry_run) as database:
            if rule.destroys and not dry_run:
                self._prepare_to_destroy()
            elif rule.destroys:
                extend_holds(privacy_scope(session))
            try:
                report = run_rule(
                    database,
                    session.settings,
                    rule,
                    actor,
                    until=until,
                    limit=limit,
                    dry_run=dry_run,
                    progress=progress,
                )
            finally:  # a run that fails may have committed some batches
                if not dry_run and any(entry.files for entry in rule.entries):
                    remove_files(privacy_scope(session), None)
        return report

    @needs("privacy_officer")
    def preview(self, job: str) -> RuleReport:
        """What a run would do now. It makes the change, and rolls it back."""
        session, rule = self._session, self._find(job)
        with session.changing(dry_run=True) as database:
            extend_holds(privacy_scope(session))
            return run_rule(database, session.settings, rule, session.actor, dry_run=True)

    def scrub_again(self, *, dry_run: bool = False) -> RuleReport:
        """Remove personal data from the leads that are already marked as pseudonymized."""
        session = self._session
        with session.reading() as tx:
            rule = scrubbing_again(self._find("pseudonymize_leads").linked(tx))
        with session.changing(dry_run=dry_run) as database:
            if not dry_run:
                self._prepare_to_destroy()
            return run_rule(database, session.settings, rule, session.actor, dry_run=dry_run)

    def _prepare_to_destroy(self) -> None:
        session = self._session
        with session.reading() as tx:
            require_database_knows_all(tx, session.settings)
        with exported_afterwards(session):
            renew_holds(session)
            extend_holds(privacy_scope(session))

    def _find(self, job: str) -> Rule:
        rules = all_rules(self._session.settings)
        if job not in rules:
            raise NotFoundError(f"there is no rule {job}; {suggestion(job, rules)}")
        return rules[job]
