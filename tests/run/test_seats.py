"""Reputation stays with the voter that earned it."""

from tests.run.support import column, parity, voters, write_task
from tests.support.model_server import ModelServer


def reputations(result):
    return {voter["model"]: (voter["address"], voter["reputation"]) for voter in result.data["voters"]}


def test_a_new_model_inherits_no_reputation(run, tmp_path):
    with ModelServer(lambda request: parity(request, wrong=request.body["model"] in "abc")) as server:
        earlier = run(write_task(tmp_path, rows=100), voters(server, "xyz"))
        run.said.clear()
        result = run(write_task(tmp_path, rows=1, k=1), voters(server, "abcdefg"))

    assert column(result.out, "answer") == ["even"]
    addresses = [{address for address, _ in reputations(each).values()} for each in (earlier, result)]
    assert not addresses[0] & addresses[1]
    assert "Weights" not in run.said[0]


def test_a_voter_keeps_its_own_key_and_the_plan_shows_unequal_weights(run, tmp_path):
    with ModelServer(parity) as server:
        first = reputations(run(write_task(tmp_path, rows=20), voters(server, "yz")))
        run.said.clear()
        second = reputations(run(write_task(tmp_path, rows=1), voters(server, "abyz")))

    assert [second[name][0] for name in "yz"] == [first[name][0] for name in "yz"]
    [weights] = [line for line in run.said[0].splitlines() if line.startswith("Weights")]
    assert weights.count("(reputation 500)") == 2
    assert f"(reputation {first['z'][1]})" in weights
