import re

import pytest
from fastapi.testclient import TestClient

from app.accounts import service as accounts
from app.accounts.schemas import Role
from app.settings import Settings
from app.web.application import create_app
from tests.support import PASSWORD, lesion, saved


class Client(TestClient):
    def upload(self, content=None, path="/api/v1/cases", **fields):
        picture = saved(lesion()) if content is None else content
        return self.post(path, files={"image": ("lesion.jpg", picture)}, data=fields)

    def new_case(self, content=None, **fields):
        reply = self.upload(content, **fields)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def csrf_token(self, path="/sign-in"):
        return re.search(r'name="csrf-token" content="(\w+)"', self.get(path).text)[1]

    def submit(self, path, **fields):
        return self.post(path, data={"csrf_token": self.csrf_token(), **fields})


@pytest.fixture
def app(lenient_assessors):
    return create_app(Settings(max_megabytes=2, max_megapixels=4), lenient_assessors)


@pytest.fixture
def store(app):
    return app.state.services.store


@pytest.fixture
def new_client(app):
    return lambda **options: Client(app, follow_redirects=False, **options)


@pytest.fixture
def stranger(new_client):
    return new_client()


@pytest.fixture
def with_key(store, new_client):
    def client(name, role=Role.INTEGRATION, **options):
        with store.database.write() as db:
            key = accounts.create_key(db, name=name, role=role)
        return new_client(headers={"Authorization": f"Bearer {key}"}, **options)

    return client


@pytest.fixture
def hospital(with_key):
    return with_key("hospital")


@pytest.fixture
def account(store):
    with store.database.write() as db:
        return accounts.create_account(db, name="Reader", role=Role.CLINICIAN, password=PASSWORD)


@pytest.fixture
def reader(account, new_client):
    client = new_client()
    assert client.submit("/sign-in", name="Reader", password=PASSWORD).status_code == 303
    client.headers["X-CSRF-Token"] = client.csrf_token()
    return client
