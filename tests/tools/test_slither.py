import pytest

from tools.slither import Finding, compare

pytestmark = pytest.mark.slow

KNOWN = Finding("timestamp", "A.f", "A.f() uses the time")
TRIAGE = [{"detector": "timestamp", "reason": "It is a wait.", "places": ["A.f"]}]


def test_findings_with_reasons_pass():
    assert compare([KNOWN], TRIAGE) == []


def test_a_finding_in_a_new_place_or_of_a_new_kind_fails():
    for new in KNOWN._replace(place="A.g"), KNOWN._replace(detector="reentrancy-eth"):
        [fault] = compare([KNOWN, new], TRIAGE)
        assert fault.startswith(f"{new.detector} at {new.place} has no reason")


def test_one_reason_does_not_cover_a_second_finding_in_its_place():
    assert compare([KNOWN, KNOWN], TRIAGE)


def test_an_empty_reason_fails():
    assert compare([KNOWN], [TRIAGE[0] | {"reason": ""}])


def test_a_reason_without_a_finding_fails():
    assert compare([], TRIAGE) == ["timestamp at A.f is no longer found"]
