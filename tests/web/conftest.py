import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient

from app.accounts import service as accounts
from app.accounts.roles import Role
from app.imaging.picture import read_picture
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

    def call(self, method, path, status=200, **fields):
        reply = self.request(method, f"/api/v1{path}", **{"params" if method == "GET" else "json": fields})
        assert reply.status_code == status, reply.text
        return reply.json() if reply.content else None

    def case(self, case):
        return self.call("GET", f"/cases/{case['id']}")

    def sign(self, case, diagnosis, basis="clinical", status=201, **fields):
        return self.call("POST", f"/cases/{case['id']}/reviews", status, diagnosis=diagnosis, basis=basis, **fields)

    def listed(self, **filters):
        return [item["id"] for item in self.call("GET", "/worklist", **filters)["items"]]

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


@pytest.fixture
def doctor(with_key):
    return with_key("Doctor", Role.CLINICIAN)


@pytest.fixture
def admin(with_key):
    return with_key("Admin", Role.ADMIN)


@pytest.fixture
def colleague(with_key):
    return with_key("Colleague", Role.CLINICIAN)


@pytest.fixture
def triaged(hospital, lenient_assessors, monkeypatch):
    """Makes a case with a chosen triage, by replacing the networks' scores and nothing else."""
    networks, classes = (
        lenient_assessors["dermoscopy"].networks,
        lenient_assessors["dermoscopy"].bundle.manifest.classes,
    )
    reading, numbers = networks.read(read_picture(saved(lesion()))), itertools.count()
    scores = {"high": {"melanoma": 30}, "suspicious": {"actinic_keratosis": 30}, "low": {"nevus": 30}, "declined": {}}

    def make(triage, client=hospital, **fields):
        logits = np.array([scores[triage].get(name, 0.0) for name in classes])
        quality = replace(reading.quality, contrast=0) if triage == "declined" else reading.quality
        chosen = replace(reading, logits=dict.fromkeys(reading.logits, logits), quality=quality)
        with monkeypatch.context() as patch:
            patch.setattr(networks, "read", lambda _: chosen)
            return client.new_case(saved(lesion((160, 120), seed=next(numbers))), **fields)

    return make
