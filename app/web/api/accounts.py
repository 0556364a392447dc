import uuid
from http import HTTPStatus

from app.accounts import admin, service
from app.accounts.roles import Role
from app.accounts.schemas import AccountChanges, AccountView, KeyLife, KeyView, NewAccount, NewKey, OwnChanges
from app.accounts.tables import ApiKey
from app.accounts.tokens import find_secret
from app.web.api.routing import api_router
from app.web.context import Admin, Reader, SignedIn, WithServices

router = api_router("accounts")


@router.get("/me")
def get_own_account(caller: SignedIn, services: WithServices) -> AccountView:
    with services.database.read() as db:
        return AccountView.model_validate(admin.get_account(db, caller.id))


@router.patch("/me")
def set_blind_mode(changes: OwnChanges, caller: Reader, services: WithServices) -> AccountView:
    """Blind mode hides the model's answer for each case until this account has signed it."""
    with services.database.write() as db:
        account = admin.get_account(db, caller.id)
        account.blind = changes.blind
        return AccountView.model_validate(account)


@router.get("/accounts")
def list_accounts(_: Admin, services: WithServices) -> list[AccountView]:
    with services.database.read() as db:
        return [AccountView.model_validate(account) for account in admin.list_accounts(db)]


@router.post("/accounts", status_code=HTTPStatus.CREATED)
def create_account(new: NewAccount, _: Admin, services: WithServices) -> AccountView:
    with services.database.write() as db:
        return AccountView.model_validate(
            service.create_account(db, name=new.name, role=new.role, password=new.password)
        )


@router.patch("/accounts/{account_id}")
def change_account(account_id: uuid.UUID, changes: AccountChanges, _: Admin, services: WithServices) -> AccountView:
    """Disabling an account stops its sessions and keys."""
    with services.database.write() as db:
        admin.change_account(db, account := admin.get_account(db, account_id), changes)
        return AccountView.model_validate(account)


@router.post("/accounts/{account_id}/keys", status_code=HTTPStatus.CREATED)
def create_key(account_id: uuid.UUID, _: Admin, services: WithServices, life: KeyLife | None = None) -> NewKey:
    """The key is not shown again."""
    with services.database.write() as db:
        account = admin.get_account(db, account_id)
        key = service.create_key(db, name=account.name, role=Role(account.role), days=life.days if life else None)
        return NewKey(key=key, **KeyView.model_validate(find_secret(db, ApiKey, key)).model_dump())


@router.delete("/keys/{key_id}", status_code=HTTPStatus.NO_CONTENT)
def revoke_key(key_id: uuid.UUID, _: Admin, services: WithServices) -> None:
    with services.database.write() as db:
        admin.revoke_key(db, key_id)
