from tests.support import PASSWORD


def test_an_admin_makes_an_account_and_a_key_and_takes_both_away(admin, new_client):
    account = admin.call("POST", "/accounts", 201, name="New reader", password=PASSWORD)
    browser, key = new_client(), admin.call("POST", f"/accounts/{account['id']}/keys", 201)["key"]
    program = new_client(headers={"Authorization": f"Bearer {key}"})
    browser.submit("/sign-in", name="new reader", password=PASSWORD)
    assert browser.call("GET", "/me") == program.call("GET", "/me")
    assert key not in admin.get("/accounts").text + admin.get("/api/v1/accounts").text

    admin.call("PATCH", f"/accounts/{account['id']}", disabled=True)
    assert [client.get("/api/v1/me").status_code for client in (browser, program)] == [401, 401]
    assert new_client().submit("/sign-in", name="new reader", password=PASSWORD).status_code == 401
    (stored,) = admin.call("PATCH", f"/accounts/{account['id']}", disabled=False, role="admin")["keys"]
    assert (browser.get("/api/v1/me").status_code, program.call("GET", "/me")["role"]) == (401, "admin")
    admin.call("DELETE", f"/keys/{stored['id']}", 204)
    program.call("GET", "/me", 401)


def test_a_clinician_manages_no_accounts(doctor):
    own = doctor.call("GET", "/me")
    doctor.call("PATCH", f"/accounts/{own['id']}", 403, role="admin")
    doctor.call("POST", f"/accounts/{own['id']}/keys", 403)
    doctor.call("DELETE", f"/keys/{own['keys'][0]['id']}", 403)
    doctor.call("POST", "/accounts", 403, name="x")
    assert {doctor.get(path).status_code for path in ("/accounts", "/api/v1/accounts")} == {403}


def test_the_last_admin_stays_and_an_integration_stays_one(admin, hospital):
    own, system = (client.call("GET", "/me")["id"] for client in (admin, hospital))
    admin.call("PATCH", f"/accounts/{own}", 409, role="clinician")
    admin.call("PATCH", f"/accounts/{own}", 409, disabled=True)
    admin.call("PATCH", f"/accounts/{system}", 409, role="clinician")
