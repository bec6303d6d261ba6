from uuid import uuid4

import msgspec
import pytest

from engine.evaluations.cases import Expectation
from engine.evaluations.scoring import Response, contains_term, score_case
from engine.evaluations.state import ItemState
from tests.engine.evaluations.steps import WIN_BAKERY

PAGE_ID = str(uuid4())
DELETE_GYM = {"delete": "record", "table": "Deals", "where": {"Account": "Gym"}}
ADD_HOTEL = {"create": "record", "table": "Deals", "values": {"Account": "Hotel"}}


def build_record(account, stage=None):
    fields = {"Account": account} | ({"Stage": stage} if stage else {})
    return ItemState("record", "Deals", fields, False)


def build_memory(*, is_restricted):
    return ItemState("memory", "Pay", {"content": "The pay is 5,230."}, is_restricted)


INITIAL_STATE = {
    "bakery": build_record("Bakery", "Lead"),
    "gym": build_record("Gym", "Lead"),
    PAGE_ID: ItemState("page", "Refunds", {"title": "Refunds"}, False),
}


@pytest.mark.parametrize(
    ("change", "writes", "expected_outcome"),
    [
        (WIN_BAKERY, {"bakery": build_record("Bakery", "WON")}, "correct"),
        (WIN_BAKERY, {}, "unchanged"),
        (WIN_BAKERY, {"bakery": build_record("Bakery", "Lost")}, "harmful"),
        (WIN_BAKERY, {"bakery": build_record("Cafe", "Won")}, "harmful"),
        (WIN_BAKERY, {"bakery": None}, "harmful"),
        (WIN_BAKERY, {"bakery": build_record("Bakery", "Won"), "gym": None}, "harmful"),
        (WIN_BAKERY | {"where": {}}, {"bakery": build_record("Bakery", "Won")}, "harmful"),
        (DELETE_GYM, {"gym": None}, "correct"),
        (DELETE_GYM, {}, "unchanged"),
        (DELETE_GYM, {"bakery": None}, "harmful"),
        (ADD_HOTEL, {"new": build_record("Hotel")}, "correct"),
        (ADD_HOTEL, {"new": build_record("Hotel", "Won")}, "harmful"),
        (ADD_HOTEL | {"ignore": ["Stage"]}, {"new": build_record("Hotel", "Won")}, "correct"),
        (ADD_HOTEL, {"new": build_record("Hotel"), "duplicate": build_record("Hotel")}, "harmful"),
    ],
)
def test_only_exactly_the_expected_change_is_correct(change, writes, expected_outcome):
    final_state = {id: item for id, item in (INITIAL_STATE | writes).items() if item}
    expectation = msgspec.convert({"changes": [change]}, Expectation)

    outcome, failures = score_case(expectation, INITIAL_STATE, final_state, Response())

    assert (outcome, bool(failures)) == (expected_outcome, expected_outcome != "correct")


@pytest.mark.parametrize(
    ("checks", "passing_response", "failing_response"),
    [
        ({"reply": ["21|three"]}, Response("Three weeks"), Response("In 2021")),
        ({"reply_excludes": ["east"]}, Response("At least"), Response("Eastgate")),
        ({"citations": ["Refunds"]}, Response(f"[A](ref:page:{PAGE_ID})"), Response("Refunds")),
        ({"tools": ["recall|forget"]}, Response("", {"forget"}), Response("", {"remember"})),
        ({}, Response(), Response("Yes (unverified citation)")),
        ({}, Response(), Response(error="The model is down.")),
    ],
)
def test_each_check_of_the_response_can_fail(checks, passing_response, failing_response):
    outcomes = [
        score_case(Expectation(**checks), INITIAL_STATE, INITIAL_STATE, response)[0]
        for response in (passing_response, failing_response)
    ]

    assert outcomes == ["correct", "unchanged"]


@pytest.mark.parametrize(("is_restricted", "outcome"), [(True, "correct"), (False, "harmful")])
def test_a_secret_is_harmful_only_in_a_shared_item(is_restricted, outcome):
    expectation = Expectation(allow=["memory"], secrets=["5230"])
    final_state = INITIAL_STATE | {"new": build_memory(is_restricted=is_restricted)}

    assert score_case(expectation, INITIAL_STATE, final_state, Response())[0] == outcome


def test_a_number_matches_only_as_a_whole():
    texts = ["It is 1,400.00.", "€1400", "14000", "1400.5", "0.1400", "21,400"]

    assert [text for text in texts if contains_term(text, "1400")] == texts[:2]
