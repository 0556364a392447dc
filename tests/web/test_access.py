import re
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from app.accounts import service as accounts
from app.accounts.tables import Account, BrowserSession, SignInAttempt
from app.db import now
from app.web.cookies import COOKIE
from tests.support import PASSWORD


def change(store, table, **values):
    with store.database.write() as db:
        db.execute(update(table).values(**values))


def setup_token(store):
    with store.database.write() as db:
        return accounts.issue_setup_token(db)


def test_a_stranger_reaches_nothing_but_health_sign_in_and_static_files(app, hospital, stranger):
    case_id = hospital.new_case()["id"]
    answers = {
        path: stranger.request(method, re.sub("{.*?}", case_id, path)).status_code
        for path, methods in app.openapi()["paths"].items()
        for method in methods
    }
    assert {path for path, status in answers.items() if status != 401} == {"/healthz", "/readyz"}
    assert stranger.get("/openapi.json").headers["WWW-Authenticate"] == "Bearer"
    for path in ["/", "/cases", f"/cases/{case_id}", "/follow-up", "/accounts", "/docs", "/added-later"]:
        assert stranger.get(path).headers["Location"].startswith("/sign-in")
    assert {stranger.get(path).status_code for path in ["/healthz", "/readyz", "/sign-in", "/static/base.css"]} == {200}


def test_a_stranger_cannot_send_a_large_form(stranger):
    assert stranger.post("/sign-in", data={"name": "x" * 100_000}).status_code == 413


def test_the_setup_link_makes_one_admin_once(store, stranger, new_client):
    replaced, token = setup_token(store), setup_token(store)
    assert stranger.submit("/setup", token=replaced, name="First", password=PASSWORD).status_code == 403
    assert "at least 10" in stranger.submit("/setup", token=token, name="First", password="short").text
    assert stranger.submit("/setup", token=token, name="First", password=PASSWORD).status_code == 303
    assert stranger.get("/cases").status_code == 200
    assert new_client().submit("/setup", token=token, name="Second", password=PASSWORD).status_code == 403
    assert setup_token(store) is None
    with store.database.read() as db:
        assert db.execute(select(Account.name, Account.role)).all() == [("First", "admin")]


def test_no_secret_is_stored_as_it_was_given(reader, hospital, data_dir):
    stored = b"".join(path.read_bytes() for path in data_dir.glob("lesionlens.db*"))
    assert b"$argon2id$" in stored
    for secret in (PASSWORD, reader.cookies[COOKIE], hospital.headers["Authorization"].split()[1]):
        assert secret.encode() not in stored


def test_a_wrong_password_an_unknown_name_and_a_keys_account_read_alike(account, hospital, stranger):
    for name, password in [("Reader", "wrong"), ("nobody", PASSWORD), ("hospital", "no account has this")]:
        reply = stranger.submit("/sign-in", name=name, password=password)
        assert reply.status_code == 401
        assert "The name or the password is wrong." in reply.text


def test_signing_in_ignores_case_and_spaces_and_replaces_the_cookie(account, new_client):
    client = new_client(base_url="https://clinic.test")
    client.get("/sign-in")
    before = client.cookies[COOKIE]
    cookie = client.submit("/sign-in", name=" READER ", password=PASSWORD).headers["Set-Cookie"]
    assert before not in cookie
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=lax", "Secure"))


@pytest.mark.parametrize(
    ("asked", "given"),
    [("/cases", "/cases"), ("//elsewhere.test", "/"), ("/\\elsewhere.test", "/"), ("https://elsewhere.test", "/")],
)
def test_signing_in_leads_only_to_this_site(account, stranger, asked, given):
    assert stranger.submit("/sign-in", name="Reader", password=PASSWORD, next=asked).headers["Location"] == given


def test_failed_attempts_make_that_address_wait_but_not_a_colleague(account, store, stranger, new_client):
    assert [stranger.submit("/sign-in", name="reader", password="x").status_code for _ in range(5)] == [401] * 5
    refused = stranger.submit("/sign-in", name="Reader", password=PASSWORD)
    assert (refused.status_code, 0 < int(refused.headers["Retry-After"]) <= 900) == (429, True)
    assert new_client(client=("ward", 1)).submit("/sign-in", name="Reader", password=PASSWORD).status_code == 303
    change(store, SignInAttempt, created_at=now() - timedelta(minutes=16))
    assert stranger.submit("/sign-in", name="Reader", password=PASSWORD).status_code == 303


def test_signing_out_ends_the_session_on_the_server(reader, new_client):
    copy = new_client(cookies={COOKIE: reader.cookies[COOKIE]})
    assert copy.get("/api/v1/cases").status_code == 200
    reader.post("/sign-out")
    assert copy.get("/api/v1/cases").status_code == 401


@pytest.mark.parametrize(
    ("column", "minutes", "status"), [("last_seen_at", 59, 200), ("last_seen_at", 61, 401), ("created_at", 721, 401)]
)
def test_a_session_ends_when_idle_or_old(reader, store, column, minutes, status):
    change(store, BrowserSession, **{column: now() - timedelta(minutes=minutes)})
    assert reader.get("/api/v1/cases").status_code == status


def test_a_new_password_ends_the_accounts_sessions(reader, store):
    with store.database.write() as db:
        accounts.set_password(db, name="reader", password=PASSWORD * 2)
    assert reader.get("/api/v1/cases").status_code == 401


def test_a_revoked_key_stops_working(hospital, store):
    with store.database.write() as db:
        assert accounts.revoke_keys(db, name="hospital") == 1
    assert "revoked" in hospital.get("/api/v1/cases").json()["detail"]


def test_a_cookie_alone_changes_nothing(reader, stranger):
    assert reader.upload().status_code == 201
    for token in ["", stranger.csrf_token()]:
        reader.headers["X-CSRF-Token"] = token
        assert reader.upload().status_code == reader.post("/sign-out").status_code == 403
    assert stranger.post("/sign-in", data={"name": "Reader", "password": PASSWORD}).status_code == 403


def test_typed_text_stays_text_and_cases_are_not_cached(reader):
    markup = '<b id="typed">'
    case = reader.new_case(patient_ref=markup, lesion_ref=markup, site=markup)
    for path in ["/cases", f"/cases/{case['id']}"]:
        reply = reader.get(path)
        assert markup not in reply.text
        assert "&lt;b id=" in reply.text
        assert reply.headers["Cache-Control"] == "no-store"
        assert "default-src 'self'" in reply.headers["Content-Security-Policy"]


def test_single_sign_on_is_off_until_it_is_set_up(stranger):
    assert "single sign-on" not in stranger.get("/sign-in").text
    assert {stranger.get(path).status_code for path in ("/sign-in/oidc", "/sign-in/oidc/callback")} == {404}
