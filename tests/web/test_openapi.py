"""The OpenAPI document against the service. No job runs here, so nothing is sent anywhere."""

import base64
import os

import jsonschema_rs
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from app.cases import scanning
from app.web.examples import ID
from tests.dicom_files import photograph
from tests.histology import PINK, stained, svs
from tests.peers.receivers import archive, receiver
from tests.support import lesion, lesion_mask, saved
from tests.web.integrating import RELATED, on_loopback, related, work

EXAMPLES_PER_ROUTE = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 12))
CHECKS = ("not_a_server_error", "status_code_conformance", "content_type_conformance", "response_schema_conformance")
PICTURE = saved(lesion((160, 120)))


def operations(document):
    return [(method, path, each) for path, methods in document["paths"].items() for method, each in methods.items()]


@schemathesis.serializer("multipart/related")
def as_it_is(_context, body):
    return body


def damaged(content, random):
    """One byte of its header."""
    place = random.randrange(900)
    return content[:place] + random.randbytes(1) + content[place + 1 :]


@pytest.fixture
def kept_on_loopback():
    """Puts the test's own servers in place of any destination in a body."""
    with receiver() as hook, archive() as pacs:
        own = {"url": hook.url, "host": pacs.address["host"], "port": pacs.address["port"]}
        yield (
            lambda body: (
                {name: own.get(name, value) for name, value in body.items()} if isinstance(body, dict) else body
            )
        )


def test_every_route_has_examples_that_fit_its_schema(app):
    document = app.openapi()
    for method, path, operation in operations(document):
        replies = [reply for status, reply in operation["responses"].items() if status.startswith("2")]
        contents = [
            each for part in (operation.get("requestBody", {}), *replies) for each in part.get("content", {}).values()
        ]
        examples = contents + [each for each in operation.get("parameters", []) if each["in"] == "path"]
        assert examples or path == "/metrics", (method, path)
        for each in examples:
            schema = each.get("schema", {}) | {"components": document["components"]}
            jsonschema_rs.validate(schema, each["example"])


def test_the_service_takes_each_example_request(app, admin, kept_on_loopback):
    for method, path, operation in operations(app.openapi()):
        if content := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            address = path.format(**{each["name"]: ID for each in operation.get("parameters", [])})
            reply = admin.request(method, address, json=kept_on_loopback(content["example"]))
            assert reply.status_code in (200, 201, 404, 409), (method, path, reply.text)
    fields = app.openapi()["paths"]["/api/v1/cases"]["post"]["requestBody"]["content"]["multipart/form-data"]["example"]
    admin.new_case(**{name: value for name, value in fields.items() if name != "image"})


@pytest.fixture
def known(app, admin, triaged, kept_on_loopback):
    """Ids that exist, without which nearly every reply would be a 404."""
    hook = admin.call("POST", "/webhooks", 201, **kept_on_loopback({"url": None}))
    case = triaged("high", patient_ref="12345", lesion_ref="mole", birth_date="1970-02-03")
    drawn = base64.b64encode(saved(lesion_mask((160, 120)), "PNG")).decode()
    review = admin.sign(case, "melanoma", action="excise", specimen_number="H26-0412", mask=drawn)
    slide = admin.upload(svs(stained((512, 256), PINK)), specimen="skin_histology").json()
    work(app, scanning.PREPARE)
    account = admin.call("POST", "/accounts", 201, name="laboratory", role="integration")
    made = {
        "case": [case, admin.new_case(photograph()), slide, triaged("declined")],
        "review": [review],
        "biopsy": admin.call("GET", "/biopsies"),
        "batch": [admin.post("/api/v1/batches", files={"images": ("a.jpg", PICTURE)}).json()],
        "account": [account],
        "key": [admin.call("POST", f"/accounts/{account['id']}/keys", 201)],
        "destination": [hook],
        "delivery": admin.call("GET", "/deliveries")["items"],
    }
    ids = {f"{name}_id": [each["id"] for each in things] for name, things in made.items()}
    return ids | {name: [case[name]] for name in ("patient_id", "lesion_id")}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(app, admin, known, kept_on_loopback):
    schema, statuses = schemathesis.openapi.from_dict(app.openapi()), {}
    schemathesis.checks.load_all_checks()
    checks, key = schemathesis.checks.CHECKS.get_by_names(CHECKS), {"Authorization": admin.headers["Authorization"]}
    routes = [each.ok() for each in schema.get_all_operations()]
    # What ends a case or a destination comes last.
    routes.sort(
        key=lambda route: (
            route.method == "delete" or route.path.endswith(("/void", "/cancellation", "/move", "/erasure"))
        )
    )

    def fuzz(route, url, mode):
        @settings(
            max_examples=EXAMPLES_PER_ROUTE,
            deadline=None,
            database=None,
            derandomize=True,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(route.as_strategy(generation_mode=mode), st.randoms(use_true_random=True))
        def check(case, random):
            is_real = random.random() < 0.85
            for name in known.keys() & (case.path_parameters or {}).keys() if is_real else ():
                case.path_parameters[name] = random.choice(known[name])
            if isinstance(case.body, dict) and "image" in case.body and is_real:
                case.body["image"] = PICTURE
            if case.media_type == "multipart/related":
                case.body = related(damaged(photograph(), random))
            case.body = kept_on_loopback(case.body)
            reply = case.call(base_url=url, headers=key | (RELATED if "dicomweb" in route.path else {}))
            statuses.setdefault(route.label, set()).add(reply.status_code)
            case.validate_response(reply, checks=checks)

        check()

    with on_loopback(app) as url:
        for route in routes:
            fuzz(route, url, GenerationMode.POSITIVE)
            if route.body or route.query:
                fuzz(route, url, GenerationMode.NEGATIVE)
    answered = {label for label, seen in statuses.items() if min(seen) < 300}
    assert len(answered) > len(routes) * 0.6
