"""Walks every route with every role and with none. A route that is not listed here must be an admin's alone."""

import base64
import re

import pytest

from app.accounts.roles import Role
from app.web import api, pages
from app.web.examples import ID
from tests.support import lesion_mask, saved
from tests.web.integrating import grant


def listed(text):
    return {(method, path) for line in text.strip().splitlines() for method, *paths in [line.split()] for path in paths}


OPEN = listed("""
    GET /healthz /readyz /sign-in /sign-in/oidc /sign-in/oidc/callback /setup
    POST /sign-in /setup
""")
# `~` stands for /api/v1, and `@` for one case's address there.
ANY_ACCOUNT = listed("""
    GET /models /docs /openapi.json /metrics ~/me ~/cases ~/biopsies ~/batches/{}
    GET @ @/image @/thumbnail @/original @/mask @/evidence @/measures @/report.pdf @/fhir @/dicom/{} @/dicom.zip
    GET @/reviews @/reviews/{}/mask @/biopsies @/assessments
    GET @/slide/tiles/{}/{}/{} @/slide/heat-map @/slide/mask-overlay @/slide/scores.csv
    POST /sign-out /dicomweb/studies /dicomweb/studies/{} ~/cases ~/batches @/images @/slide/assessments
    POST ~/biopsies/{}/result ~/biopsies/results ~/biopsies/results.csv
    PATCH @
""")
READERS = listed("""
    GET / /cases /cases/{} /cases/{}/next /follow-up /patients/{} /lesions/{} /second-reads
    GET ~/worklist ~/worklist.csv ~/patients/{} ~/lesions ~/lesions/{} @/corrections
    POST @/reviews @/second-read @/assessments @/move @/void @/biopsies ~/worklist/assignments ~/patients/{}/merge
    POST ~/biopsies/{}/acknowledgement ~/biopsies/{}/cancellation
    PATCH ~/me ~/biopsies/{} ~/patients/{} ~/lesions/{}
    PUT ~/patients/{}/training
""")


def short(method, path):
    return method, re.sub("{.*?}", "{}", path).replace("/api/v1/cases/{}", "@").replace("/api/v1", "~")


@pytest.fixture
def routes(app):
    """By their short names."""
    own = [route for route in app.routes if getattr(route, "methods", None)]
    included = [route for router in (*api.ROUTERS, *pages.ROUTERS) for route in router.routes]
    found = {short(method, route.path): route.path for route in own + included for method in route.methods - {"HEAD"}}
    documented = {short(method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods}
    assert documented <= found.keys()
    return found


@pytest.fixture
def ids(hospital, doctor, triaged):
    case = triaged("high", patient_ref="P-1", patient_name="Private Person", lesion_ref="mole")
    drawn = base64.b64encode(saved(lesion_mask((160, 120)), "PNG")).decode()
    review = doctor.sign(case, "melanoma", action="excise", specimen_number="H26-0412", mask=drawn)
    batch = hospital.post("/api/v1/batches", files={"images": ("Private Person.jpg", b"waits")}).json()
    made = {"case": case, "review": review, "batch": batch, "biopsy": doctor.call("GET", "/biopsies")[0]}
    others = {"patient_id": case["patient_id"], "lesion_id": case["lesion_id"], "kind": "sr"}
    return (
        {f"{name}_id": each["id"] for name, each in made.items()}
        | others
        | dict.fromkeys(("level", "column", "row"), "0")
    )


def address(path, ids):
    return re.sub("{(.*?)}", lambda name: ids.get(name[1], ID), path)


def is_turned_away(reply):
    return reply.status_code == 401 or reply.headers.get("Location", "").startswith("/sign-in")


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer llk_unknown"}])
def test_without_an_account(routes, ids, new_client, headers):
    replies = {name: new_client(headers=headers).request(name[0], address(path, ids)) for name, path in routes.items()}
    assert {name for name, reply in replies.items() if not is_turned_away(reply)} == OPEN


@pytest.mark.parametrize(
    ("role", "is_granted"), [("integration", False), ("integration", True), ("clinician", False), ("admin", False)]
)
def test_with_each_role(routes, ids, admin, with_key, role, is_granted):
    client = with_key("Walker", Role(role))
    if is_granted:
        grant(admin, client, all_cases=True)
    closed = {name: path for name, path in routes.items() if name not in OPEN}
    statuses = {name: client.request(name[0], address(path, ids)).status_code for name, path in closed.items()}
    allowed = {"integration": ANY_ACCOUNT, "clinician": ANY_ACCOUNT | READERS, "admin": closed.keys()}[role]
    assert {name for name, status in statuses.items() if status != 403} == closed.keys() & allowed
    assert not {name: status for name, status in statuses.items() if status == 401 or status >= 500}


def test_another_integration_learns_and_changes_nothing_of_a_case(app, routes, ids, doctor, with_key):
    other, before = with_key("other"), doctor.call("GET", f"/cases/{ids['case_id']}")
    for name in (ANY_ACCOUNT & routes.keys()) - {("POST", "/dicomweb/studies/{}")}:
        method, path = name[0], routes[name]
        body = app.openapi()["paths"].get(path, {}).get(method.lower(), {}).get("requestBody", {}).get("content", {})
        sent = {"json": body["application/json"]["example"]} if "application/json" in body else {}
        if name == ("POST", "@/images"):
            sent = {"files": {"image": saved(lesion_mask())}}
        reply = other.request(method, address(path, ids), **sent)
        assert not [each for each in ("Private Person", ids["case_id"]) if each in reply.text], name
        assert reply.status_code == 404 or not ("{" in path or path.endswith("/results")), name
    assert doctor.call("GET", f"/cases/{ids['case_id']}") == before
