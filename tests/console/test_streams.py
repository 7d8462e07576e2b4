"""A stream ends with the login that opened it."""

from contextlib import ExitStack

import pytest

from orchestration.audit.events import Event, publish


@pytest.mark.slow
def test_a_stream_ends_when_its_token_session_account_or_role_does(app, visit):
    names = ("leaver", "disabled", "demoted", "stayer")
    visitors = {name: visit(name, "privacy_officer") for name in names}
    api = visit()
    api.base_url = str(api.base_url).removesuffix("console/")
    with app.open() as upkeep, ExitStack() as stack:

        def listen(client, path, **options):
            lines = stack.enter_context(client.stream("GET", path, **options)).iter_lines()
            assert next(lines)
            return lines

        def listen_with_token(name):
            token = upkeep.tokens.add(name, "privacy_officer")
            return listen(api, "/events", headers={"Authorization": f"Bearer {token}"})

        def has_ended_silently(lines):
            # The server pings a stream that stays open.
            return all(line in ("", "data: -") for line in lines)

        pages = {name: listen(visitor, "/changes") for name, visitor in visitors.items()}
        idle, busy, kept = map(listen_with_token, ("idle", "busy", "kept"))
        visitors["leaver"].submit("/sign-out")
        upkeep.users.disable("disabled")
        upkeep.users.set_roles("demoted", "viewer")
        upkeep.tokens.revoke("idle")
        assert all(map(has_ended_silently, [idle, *(pages[name] for name in names[:3])]))

        upkeep.tokens.revoke("busy")
        with upkeep.database.transaction() as tx:
            publish(tx, [Event("Happened", {})])
        assert has_ended_silently(busy)
        assert "event: Happened" in kept
        assert "event: changed" in pages["stayer"]
