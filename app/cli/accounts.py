"""`lesionlens keys` and `lesionlens users`."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.accounts.roles import LONGEST_KEY_DAYS, Role

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

keys = typer.Typer(help="API keys.", no_args_is_help=True)
users = typer.Typer(help="The accounts that sign in to the pages.", no_args_is_help=True)


def _transaction() -> "AbstractContextManager[Session]":
    from app.settings import read_settings
    from app.store import Store

    return Store.open(read_settings()).database.write()


def _new_password() -> str:
    return str(typer.prompt("New password", hide_input=True, confirmation_prompt=True, err=True))


@keys.command("create")
def create_key(
    name: str,
    role: Role = Role.INTEGRATION,
    days: Annotated[int | None, typer.Option(min=1, max=LONGEST_KEY_DAYS, help="After which it expires.")] = None,
) -> None:
    """Print a new key for the account NAME, which is made if need be. The key is not shown again."""
    from app.accounts import service

    with _transaction() as db:
        key = service.create_key(db, name=name, role=role, days=days)
    print(key)


@keys.command("revoke")
def revoke_keys(name: str) -> None:
    """Revoke every key of the account NAME. Its cases stay."""
    from app.accounts import service

    with _transaction() as db:
        count = service.revoke_keys(db, name=name)
    print(f"Revoked {count} key(s).")


@users.command("create")
def create_user(name: str, role: Literal["clinician", "admin"] = "clinician") -> None:
    """Make an account, asking for its password."""
    from app.accounts import service

    password = _new_password()
    with _transaction() as db:
        service.create_account(db, name=name, role=Role(role), password=password)


@users.command("password")
def set_password(name: str) -> None:
    """Set a new password for NAME, and sign the account out everywhere."""
    from app.accounts import service

    password = _new_password()
    with _transaction() as db:
        service.set_password(db, name=name, password=password)


@users.command("list")
def list_users() -> None:
    """List every account with its role and number of keys."""
    from app.accounts.admin import list_accounts

    with _transaction() as db:
        for account in list_accounts(db):
            print(f"{account.name}\t{account.role}\t{len(account.keys)} key(s)" + "\tdisabled" * account.disabled)
