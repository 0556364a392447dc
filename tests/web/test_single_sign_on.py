import json

import httpx
import pytest
from sqlalchemy import select

from app.accounts.roles import Role
from app.accounts.single_sign_on import provider_in
from app.accounts.tables import Account
from app.errors import SetupError
from app.settings import Settings
from app.web.application import create_app
from app.web.cookies import FLOW_COOKIE
from tests.peers.programs import free_port, oidc_provider
from tests.support import PASSWORD

ANN = {"sub": "ann", "name": "Ann Lee", "groups": ["staff", "dermatology"]}


@pytest.fixture(scope="module")
def provider():
    with oidc_provider("http://testserver") as settings:
        yield settings


@pytest.fixture
def app(provider, lenient_assessors):
    return create_app(Settings(**provider), lenient_assessors)


def answer_for(client, next="/", **claims):
    """Goes to the provider as a browser would. Returns the address that it sends the browser back to."""
    with httpx.Client(trust_env=False) as browser:
        asked = browser.get(client.get("/sign-in/oidc", params={"next": next}).headers["Location"]).next_request
        resumed = browser.get(asked.url, params={"person": json.dumps(ANN | claims)}).next_request
        return browser.get(resumed.url).next_request.url


def sign_on(client, **claims):
    return client.get(str(answer_for(client, **claims)))


def accounts_in(store):
    with store.database.read() as db:
        return db.execute(select(Account.name, Account.role).order_by(Account.created_at)).all()


def is_signed_in(client):
    return client.get("/api/v1/cases").status_code == 200


def test_groups_decide_the_role_at_every_sign_in(stranger, new_client, store):
    assert sign_on(stranger, next="/cases").headers["Location"] == "/cases"
    assert (stranger.call("GET", "/me")["role"], FLOW_COOKIE in stranger.cookies) == ("clinician", False)
    assert sign_on(stranger, next="//elsewhere.test", groups="it").headers["Location"] == "/"
    assert accounts_in(store) == [("Ann Lee", "admin")]
    # In the ID token this time, and not from the provider's user info.
    sign_on(stranger, groups=[], forged={"groups": ["dermatology"]})
    assert accounts_in(store) == [("Ann Lee", "clinician")]

    refused = sign_on(elsewhere := new_client(), groups="dermatology-students")
    assert (refused.status_code, "in no group" in refused.text) == (403, True)
    assert not is_signed_in(stranger)
    assert sign_on(elsewhere, sub="bob", groups=None).status_code == 403
    assert (is_signed_in(elsewhere), len(accounts_in(store))) == (False, 1)


def test_a_spoilt_id_token_is_refused(stranger, store, caplog):
    spoilt = {"iss": "https://elsewhere.test", "aud": "another client", "nonce": "another", "exp": 1}
    for claims, cause in [
        *(({"forged": {name: value}}, name) for name, value in spoilt.items()),
        ({"wrongKey": 1}, "sig"),
    ]:
        caplog.clear()
        assert sign_on(stranger, **claims).status_code == 401
        assert cause in caplog.messages[-1].partition("refused:")[2]
    assert (is_signed_in(stranger), accounts_in(store)) == (False, [])


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(stranger, new_client):
    answer, other = answer_for(stranger), new_client()
    secret = {FLOW_COOKIE: stranger.cookies[FLOW_COOKIE]}
    assert "not started in this browser" in other.get(str(answer)).text
    wrong_state = new_client(cookies=secret).get(str(answer.copy_set_param("state", "é")))
    assert (wrong_state.status_code, "not started in this browser" in wrong_state.text) == (401, True)
    assert stranger.get(str(answer)).status_code == 303
    assert new_client(cookies=secret).get(str(answer)).status_code == 401

    stolen = answer_for(new_client()).params["code"]
    assert other.get(str(answer_for(other).copy_set_param("code", stolen))).status_code == 401
    assert "did not sign you in" in sign_on(other, cancels=True).text
    assert not is_signed_in(other)


def test_a_name_never_leads_to_someone_elses_account(account, stranger, new_client, store):
    sign_on(stranger, name="READER\u200e", groups=["it"])
    assert accounts_in(store) == [("Reader", "clinician"), ("READER (2)", "admin")]
    assert new_client().submit("/sign-in", name="Reader", password=PASSWORD).status_code == 303


def test_an_admin_can_disable_the_account_but_not_open_another_way_in(stranger, with_key):
    sign_on(stranger)
    admin, path = with_key("Admin", Role.ADMIN), f"/accounts/{stranger.call('GET', '/me')['id']}"
    admin.call("PATCH", path, 409, password=PASSWORD)
    admin.call("PATCH", path, 409, role="admin")
    admin.call("POST", f"{path}/keys", 409)
    assert "clinician, single sign-on" in admin.get("/accounts").text
    admin.call("PATCH", path, disabled=True)
    assert (sign_on(stranger).status_code, is_signed_in(stranger)) == (403, False)


def test_a_provider_that_is_down_or_is_another_issuer_leaves_the_local_form(app, provider, stranger):
    for issuer, status in [(f"http://127.0.0.1:{free_port()}", 503), (provider["oidc_issuer"] + "/", 401)]:
        object.__setattr__(app.state.services, "provider", provider_in(Settings(**provider | {"oidc_issuer": issuer})))
        reply = stranger.get("/sign-in/oidc")
        assert (reply.status_code, 'name="password"' in reply.text) == (status, True)


def test_the_provider_is_told_to_ask_again_unless_that_is_turned_off(provider):
    chosen = (provider_in(Settings(**provider, **change)) for change in ({}, {"oidc_always_ask": False}))
    assert ["prompt=login" in each.sign_in_url("secret", back_to="http://testserver") for each in chosen] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"oidc_issuer": "http://provider.test"}, "https"),
        ({"oidc_client_id": None}, "CLIENT_ID"),
        ({"oidc_admin_group": None, "oidc_clinician_group": None}, "GROUP"),
        ({"oidc_scopes": "profile"}, "openid"),
    ],
)
def test_unsafe_or_partial_settings_stop_the_start(provider, change, cause):
    with pytest.raises(SetupError, match=cause):
        provider_in(Settings(**provider | change))
