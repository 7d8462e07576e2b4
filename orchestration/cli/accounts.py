"""`upkeep user` and `upkeep token`."""

import sys
from typing import Annotated

import typer

from orchestration.cli.common import (
    Json,
    Operator,
    Yes,
    confirmed,
    opened,
    print_json,
    print_table,
    read_identifier,
)
from orchestration.common.errors import UsageError
from orchestration.common.roles import ROLES, parse_roles

users = typer.Typer(help="Accounts for the console.", no_args_is_help=True)
tokens = typer.Typer(help="Named tokens for the HTTP API.", no_args_is_help=True)

AccountName = Annotated[str, typer.Argument(help="It appears in the audit trail.")]
Roles = Annotated[list[str], typer.Option("--role", help=f"{', '.join(ROLES)}. Repeat for more.")]
Issuer = Annotated[
    str | None, typer.Option(help="The issuer in the ID tokens, if it is not the settings' own.")
]


@users.command("add")
def add_user(name: AccountName, roles: Roles, operator: Operator = None) -> None:
    """Add an account. It asks for the password, or reads it from standard input."""
    chosen = parse_roles(roles)
    with opened("user", operator) as upkeep:
        user = upkeep.users.add(name, read_password(), *chosen)
    typer.echo(f"Added {user.name}: {', '.join(user.roles)}.")


@users.command("list")
def list_users(as_json: Json = False) -> None:
    """List the accounts."""
    with opened() as upkeep:
        found = upkeep.users.all()
    if as_json:
        print_json(found)
    elif found:
        print_table(map(vars, found))
    else:
        typer.echo("There is no account. Add the first: upkeep user add NAME --role admin")


@users.command()
def disable(name: AccountName, operator: Operator = None) -> None:
    """End an account's sessions, and refuse it from now on."""
    with opened("user", operator) as upkeep:
        upkeep.users.disable(name)
    typer.echo(f"Disabled {name}.")


@users.command()
def enable(name: AccountName, operator: Operator = None) -> None:
    """Let a disabled account sign in again."""
    with opened("user", operator) as upkeep:
        upkeep.users.enable(name)
    typer.echo(f"Enabled {name}.")


@users.command()
def password(name: AccountName, operator: Operator = None) -> None:
    """Give an account a new password, end its sessions, and lift its lockout."""
    with opened("user", operator) as upkeep:
        user = upkeep.users.get(name)
        upkeep.users.set_password(user.name, read_password())
    typer.echo(f"Changed the password of {name}.")
    if user.set_up_by and "privacy_officer" in user.roles:
        typer.echo(
            f"{user.set_up_by} had set this privacy officer up. "
            "From now on it counts as one of an erasure's two people."
        )


@users.command()
def link(
    name: AccountName,
    subject: Annotated[str, typer.Option(help="The person's `sub` at the provider.")],
    issuer: Issuer = None,
    operator: Operator = None,
) -> None:
    """Link an account of OpenID Connect to another subject, and end its sessions."""
    with opened("user", operator) as upkeep:
        upkeep.users.link(name, subject, issuer)
    typer.echo(f"Linked {name} to that subject.")


@users.command("move-issuer")
def move_issuer(
    old: Annotated[str, typer.Argument(help="The issuer that the accounts have now.")],
    issuer: Issuer = None,
    yes: Yes = False,
    operator: Operator = None,
) -> None:
    """Keep the accounts when the same provider has a new address, and end their sessions."""
    question = "Is it the same provider, where each subject is still the same person?"
    if not confirmed(question, yes=yes, as_json=False):
        raise UsageError("nothing was changed; if each subject is the same person, give --yes")
    with opened("user", operator) as upkeep:
        moved = upkeep.users.move_issuer(old, issuer)
    typer.echo(f"Moved: {', '.join(moved.names) or 'none'}.")
    if moved.left:
        typer.echo(f"Left, as their subjects have new accounts: {', '.join(moved.left)}.")


@tokens.command("add")
def add_token(name: AccountName, roles: Roles, operator: Operator = None) -> None:
    """Print a new token. Only its hash is kept."""
    with opened("token", operator) as upkeep:
        typer.echo(upkeep.tokens.add(name, *roles))


@tokens.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the tokens' names and roles."""
    with opened() as upkeep:
        found = upkeep.tokens.all()
    if as_json:
        print_json(found)
    elif found:
        print_table(map(vars, found))
    else:
        typer.echo("There is no named token. Add one: upkeep token add NAME --role viewer")


@tokens.command()
def revoke(name: AccountName, operator: Operator = None) -> None:
    """Refuse a token from now on."""
    with opened("token", operator) as upkeep:
        upkeep.tokens.revoke(name)
    typer.echo(f"Revoked {name}.")


def read_password() -> str:
    """Never an argument, which other users could read in the list of processes."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return read_identifier("-").rstrip("\r\n")
