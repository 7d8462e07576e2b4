"""What Dagster's jobs and sensors call. No role may use any of it."""

from orchestration.core.jobs.alerts import Alerts
from orchestration.core.jobs.checks import Checking
from orchestration.core.jobs.follow_ups import FollowUps
from orchestration.core.jobs.outbox import Outbox
from orchestration.core.jobs.reports import Reports
from orchestration.core.jobs.reprocessing import Reprocessing
from orchestration.core.jobs.runs import Runs
from orchestration.core.jobs.sweeps import Sweeps
from orchestration.core.session import Session


class Jobs:
    def __init__(self, session: Session) -> None:
        self.alerts = Alerts(session)
        self.checks = Checking(session)
        self.follow_ups = FollowUps(session)
        self.outbox = Outbox(session)
        self.reports = Reports(session)
        self.reprocessing = Reprocessing(session)
        self.runs = Runs(session)
        self.sweeps = Sweeps(session)
