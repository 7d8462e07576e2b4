"""Roles are enforced in the core, whatever the surface."""

import inspect
import tomllib
from operator import attrgetter
from pathlib import Path

import pytest

from orchestration.audit import Actor
from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import ROLES, Login
from orchestration.core.operations import Operations, needs


def signed_in(upkeep, *roles):
    return upkeep.acting_as(Actor.signed_in("console", Login("kim", "password", list(roles))))


def public(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def operations_of(holder, prefix=""):
    for name in public(holder):
        if isinstance(part := getattr(holder, name), Operations):
            yield from (f"{prefix}{name}.{each}" for each in public(type(part)))
        elif name in ("jobs", "server"):
            yield from operations_of(part, f"{name}.")
        else:
            assert name in ("acting_as", "close", "may", "status", "actor", "settings", "database")


def stated_roles():
    """A second statement of who may do what, so that no edit of a method widens it unnoticed."""
    return {
        f"{group}.{name}": set(roles.split(" and "))
        for roles, groups in tomllib.loads(
            Path(__file__).with_name("roles.toml").read_text()
        ).items()
        for group, names in groups.items()
        for name in names.split()
    }


@pytest.mark.parametrize(
    ("role", "includes"),
    [
        ("viewer", set()),
        ("operator", {"viewer"}),
        ("privacy_officer", {"viewer"}),
        ("admin", {"viewer", "operator"}),
    ],
)
def test_a_role_is_refused_every_operation_that_needs_another(app, role, includes):
    allowed = {name for name, needed in stated_roles().items() if needed <= includes | {role}}
    with app.open() as upkeep:
        limited, operations = signed_in(upkeep, role), set(operations_of(upkeep))
        for operation in (beyond := operations - allowed):
            with pytest.raises(ForbiddenError):
                attrgetter(operation)(limited)()
        assert {name for name in operations if limited.may(name)} == allowed
    assert "jobs.runs.prune" in beyond
    assert ("privacy.erase" in beyond) == (role != "privacy_officer")
    assert ("dead_letters.resolve" in beyond) == (role not in ("operator", "admin"))
    assert ("users.add" in beyond) == (role != "admin")
    assert app.count("upkeep.audit_records") == 0


def test_an_operation_without_stated_roles_is_refused_to_every_role(app):
    class Later(Operations):
        def wipe(self, table: str) -> str:
            return table

        @needs("viewer")
        def look(self, table: str) -> str:
            return table

    with app.open() as upkeep:
        assert Later(upkeep._session).wipe("x") == "x"
        with pytest.raises(ForbiddenError, match=r"no role may use later\.wipe"):
            Later(signed_in(upkeep, *ROLES)._session).wipe("x")
    assert list(inspect.signature(Later.look).parameters) == ["self", "table"]


def test_a_login_cannot_shed_its_roles_by_taking_another_name(app):
    with app.open() as upkeep, pytest.raises(ForbiddenError):
        signed_in(upkeep, "viewer").acting_as("somebody")


@pytest.mark.slow
def test_the_trail_tells_authenticated_names_from_declared_ones(app, instance):
    key = app.add_lead()
    with app.open("kim") as upkeep:
        upkeep.holds.place("leads", key, "a dispute")
        signed_in(upkeep, "privacy_officer").holds.place("leads", key, "another")
        declared, authenticated = upkeep.audit.find("leads", key)
        assert upkeep.audit.verify().problems == []
    assert declared.operator == authenticated.operator == "kim"
    assert declared.authentication == "self-declared"
    assert authenticated.authentication == "password"


def test_a_view_of_personal_data_is_on_record_without_the_identifier(app):
    app.add_lead(email="x@example.org")
    with app.open() as upkeep:
        assert len(signed_in(upkeep, "privacy_officer").privacy.look_up("x@example.org")) == 1
    [view] = app.sql("SELECT * FROM upkeep.audit_records")
    assert view.action == "personal_data_viewed"
    assert view.operator == "kim"
    assert view.details == {"what": "privacy.look_up", "authenticated_by": "password"}


def test_no_role_can_write_off_lost_audit_records(app):
    with app.open() as upkeep, pytest.raises(ForbiddenError, match="accept_loss"):
        signed_in(upkeep, *ROLES).audit.verify(accept_loss="a restore")
