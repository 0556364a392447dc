import pytest

from tests.support import pdf_text

GIVEAWAYS = ["High risk:", "&gt;99%", ">99%", '"high"', ",high,", "Likeliest", '"probabilities"', '"malignancy"']


@pytest.fixture
def blind(doctor):
    doctor.call("PATCH", "/me", blind=True)
    return doctor


def everywhere(client, case):
    api = f"/api/v1/cases/{case['id']}"
    paths = [api, "/api/v1/cases", "/api/v1/worklist?state=all", "/api/v1/worklist.csv?state=all", "/cases?state=all"]
    for kind in ("patient", "lesion"):
        paths += [f"{prefix}/{kind}s/{case[f'{kind}_id']}" for prefix in ("", "/api/v1")]
    texts = {path: client.get(path).text for path in [*paths, f"/cases/{case['id']}"]}
    texts["pdf"] = pdf_text(client.get(f"{api}/report.pdf").content)
    # The filter's own list of choices names every level.
    return {path: any(words in text.replace('value="high"', "") for words in GIVEAWAYS) for path, text in texts.items()}


def test_the_answer_is_hidden_everywhere_until_the_reader_signs(blind, colleague, triaged):
    case = triaged("high", blind, patient_ref="1", lesion_ref="a")
    assert (case["assessment"]["hidden"], "triage" in case["assessment"]) == (True, False)
    colleague.sign(case, "nevus")
    assert set(everywhere(blind, case).values()) == {False}
    assert blind.get(f"/api/v1/cases/{case['id']}/evidence").status_code == 404
    assert blind.listed(state="all", model_disagrees=True) == []

    review = blind.sign(case, "nevus")
    assert (review["blind"], "assessment_seen" in review) == (True, False)
    assert set(everywhere(blind, case).values()) == {True}
    assert blind.get(f"/api/v1/cases/{case['id']}/evidence").headers["Content-Type"] == "image/png"
    assert blind.listed(state="all", model_disagrees=True) == [case["id"]]
    assert not blind.sign(case, "melanoma", reason="Saw the model's answer")["blind"]


def test_order_filters_and_counts_give_nothing_away(blind, triaged):
    low, high, declined = (triaged(level)["id"] for level in ("low", "high", "declined"))
    assert blind.listed() == [low, high, declined]
    assert blind.listed(triage="high") == blind.listed(diagnosis="melanoma") == []
    assert set(blind.call("GET", "/worklist")["queues"]) == {"unread"}


def test_a_reader_who_saw_the_answer_first_is_not_recorded_as_blind(doctor, triaged):
    seen, unseen = triaged("high"), triaged("high")
    doctor.get(f"/cases/{seen['id']}")
    doctor.call("PATCH", "/me", blind=True)
    assert doctor.case(seen)["assessment"]["hidden"]
    assert [doctor.sign(case, "melanoma")["blind"] for case in (seen, unseen)] == [False, True]
