"""An outside order service with every known bad habit, and the ways to reach the own ledger."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, unquote, urlsplit

from orchestration.audit import Actor
from orchestration.delivery.orders.ledger import Ledger
from orchestration.delivery.orders.service import Failure


class OutsideService:
    """Call it with a request. `lose` names actions whose next answer is lost after the write."""

    def __init__(self):
        self.orders = {}
        self.calls = Counter()
        self.lose = set()
        self.most_listed = None
        self.omits = set()  # the names of times that it leaves out of its answers
        self.break_once = set()  # actions that answer 500, and write nothing
        self.answers_by_key = {}

    def fail(self, order_id, workflow_id=None, retries=None):
        order = self.orders.setdefault(order_id, {"retryCount": 0, "labelled": False})
        order |= {"status": "picking", "updatedAt": datetime.now(UTC) - timedelta(seconds=1)}
        order |= {"failedAt": datetime.now(UTC), "workflowId": workflow_id}
        if retries is not None:
            order["retryCount"] = retries

    def advance(self, order_id, status):
        self.orders[order_id] |= {
            "status": status,
            "updatedAt": datetime.now(UTC) + timedelta(microseconds=1),
        }

    def complete(self, order_id):
        self.advance(order_id, "SHIPPED")

    def pass_time(self, delta):
        for order in self.orders.values():
            order["failedAt"] -= delta
            order["updatedAt"] -= delta

    def count(self, order_id):
        return self.orders[order_id]["retryCount"]

    def status(self, order_id):
        return self.orders[order_id]["status"]

    def __call__(self, request):
        url = urlsplit(request.path)
        if request.headers["X-Tenant"] != "acme" or not url.path.startswith("/api/v1/"):
            return 403
        if url.path.endswith("/eligible"):
            return 200, self._eligible(parse_qs(url.query))
        order_id, action = re.search(r"(?:orders|queue)/([^/]+)/?(.*)", url.path).groups()
        order_id = unquote(order_id)
        if order_id not in self.orders:
            return 404
        if request.method == "GET":
            return 200, self._read(order_id, action)
        key = request.headers["Idempotency-Key"]
        if key is not None and not re.fullmatch(r"[a-zA-Z0-9_-]+", key):
            return 400
        if key in self.answers_by_key:
            return self.answers_by_key[key]
        self.calls[order_id, action] += 1
        status = 500 if action in self.break_once else self._write(order_id, action)
        self.break_once.discard(action)
        if key:
            self.answers_by_key[key] = status
        if action in self.lose:
            return self.lose.remove(action)
        return status, {"success": status < 300}

    def _eligible(self, query):
        listed = [
            {"orderId": key, "failureStatus": "pick_timeout", "failureReason": "ask a@example.org"}
            | order
            | {"failedAt": _nanoseconds(order["failedAt"]), "updatedAt": None, "runId": None}
            for key, order in sorted(self.orders.items(), key=lambda each: each[1]["failedAt"])
            if order["retryCount"] < int(query["maxRetries"][0])
            and order["status"] != "dead_letter"
        ]
        statuses = query.get("status", ["wave_timeout", "pick_timeout"])
        listed = [each for each in listed if each["failureStatus"] in statuses]
        page = listed[: int(query["limit"][0])][: self.most_listed]
        page = [each | dict.fromkeys(self.omits) for each in page]
        return {"data": [each for each in page if not each.get("deleted")], "total": len(listed)}

    def _read(self, order_id, action):
        order = self.orders[order_id]
        if action:
            last = None if "lastFailureAt" in self.omits else _nanoseconds(order["failedAt"])
            return {"data": {"retryCount": order["retryCount"], "lastFailureAt": last}}
        updated = order["updatedAt"] and _nanoseconds(order["updatedAt"])
        known = {"orderId": order_id, "status": order["status"], "updatedAt": updated}
        return known | {"customerId": "C1", "items": []}

    def _write(self, order_id, action):
        order = self.orders[order_id]
        is_dead = order["status"] == "dead_letter"
        match action:
            case "retry-count":
                order |= {"retryCount": order["retryCount"] + 1, "failedAt": datetime.now(UTC)}
            case "reset" if is_dead:
                return 409
            case "dlq" if is_dead:
                return 500
            case "resolve" if order["labelled"]:
                return 500
            case "resolve":
                order["labelled"] = True
            case _:
                statuses = {"reset": "received", "dlq": "dead_letter", "cancel": "cancelled"}
                self.advance(order_id, statuses[action])
        return 201 if action == "dlq" else 200


class OwnLedger:
    """The same handles on Upkeep's own ledger."""

    def __init__(self, app):
        self._app = app

    def fail(self, order_id, workflow_id=None, retries=None):
        failure = Failure(order_id=order_id, workflow_id=workflow_id, failure_status="pick_timeout")
        with self._app.database() as database:
            self._ledger(database).report_failure(failure, {"customerId": "C1", "items": []})
        if retries is not None:
            self._app.sql(
                "UPDATE upkeep.orders SET retry_count = %s WHERE order_id = %s", retries, order_id
            )

    def complete(self, order_id):
        with self._app.database() as database:
            self._ledger(database).report_completion(order_id)

    def pass_time(self, delta):
        self._app.sql("UPDATE upkeep.orders SET failed_at = failed_at - %s", delta)

    def count(self, order_id):
        return self._app.value(
            "SELECT retry_count FROM upkeep.orders WHERE order_id = %s", order_id
        )

    def status(self, order_id):
        return self._app.value("SELECT status FROM upkeep.orders WHERE order_id = %s", order_id)

    def _ledger(self, database):
        return Ledger(database, self._app.settings, Actor("test"))


def _nanoseconds(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%S.%f}789Z"
