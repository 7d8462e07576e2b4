"""Roles are enforced in the core, whatever the surface."""

import inspect

import pytest

from orchestration.audit import Actor
from orchestration.common.errors import ForbiddenError
from orchestration.common.roles import ROLES, Login
from orchestration.core.permissions import ROLES_NEEDED, SHOW_PERSONAL_DATA
from orchestration.core.session import Operations


def signed_in(upkeep, *roles):
    return upkeep.acting_as(Actor.signed_in("console", Login("kim", "password", list(roles))))


def public(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def test_every_operation_has_its_roles_stated_in_core_permissions(app):
    with app.open() as upkeep:
        offered = {name: getattr(upkeep, name) for name in public(upkeep)}
    groups = {name: each for name, each in offered.items() if isinstance(each, Operations)}
    operations = {f"{name}.{each}" for name in groups for each in public(type(groups[name]))}
    assert operations == set(ROLES_NEEDED)
    assert set(SHOW_PERSONAL_DATA) <= operations
    others = set(offered) - set(groups)
    assert others == {"acting_as", "close", "status", "actor", "settings", "database"}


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
    beyond = [
        name
        for name, needed in ROLES_NEEDED.items()
        if needed is None or set(needed) - includes - {role}
    ]
    with app.open() as upkeep:
        limited = signed_in(upkeep, role)
        for operation in beyond:
            group, name = operation.split(".")
            with pytest.raises(ForbiddenError):
                getattr(getattr(limited, group), name)()
    assert ("privacy.erase" in beyond) == (role != "privacy_officer")
    assert ("dead_letters.resolve" in beyond) == (role not in ("operator", "admin"))
    assert ("users.add" in beyond) == (role != "admin")
    assert app.count("upkeep.audit_records") == 0


def test_an_operation_without_stated_roles_is_refused_to_every_role(app):
    class Later(Operations):
        def wipe(self, table: str) -> str:
            return table

    with app.open() as upkeep:
        assert Later(upkeep._session).wipe("x") == "x"
        with pytest.raises(ForbiddenError, match=r"no role may use later\.wipe"):
            Later(signed_in(upkeep, *ROLES)._session).wipe("x")
    assert list(inspect.signature(Later.wipe).parameters) == ["self", "table"]


def test_a_login_cannot_shed_its_roles_by_taking_another_name(app):
    with app.open() as upkeep, pytest.raises(ForbiddenError):
        signed_in(upkeep, "viewer").acting_as("somebody")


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
