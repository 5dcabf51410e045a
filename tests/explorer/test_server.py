"""The server, as the page and the command line meet it."""

import json
import signal
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from click.testing import CliRunner

from tests.explorer.world import create_reviews, exploring, hanoi
from tests.support.command import command_line
from tests.support.proxy import FaultyProxy
from tools.node import ROOT, prepare
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.errors import BadInput
from vagusmaker.history import PostedReading, results
from vagusmaker_cli.commands.explore import command
from vagusmaker_cli.explorer import pages
from vagusmaker_cli.explorer.safety import MAX_POINTS, peaks
from vagusmaker_cli.explorer.server import STATIC

client = httpx.Client(trust_env=False, timeout=120)


def get(url, path):
    response = client.get(f"{url}api/{path}")
    assert response.status_code == 200, response.text
    return response.json()


def test_the_shipped_chart_library_is_the_pinned_package():
    prepare()
    package = ROOT / "node_modules" / "uplot"
    pinned = json.loads((ROOT / "package.json").read_text())["devDependencies"]["uplot"]
    assert json.loads((package / "package.json").read_text())["version"] == pinned
    originals = [package / "LICENSE", package / "dist/uPlot.esm.js", package / "dist/uPlot.min.css"]
    shipped = {file.name: file.read_bytes() for file in (STATIC / "uplot").iterdir()}
    assert shipped == {file.name: file.read_bytes() for file in originals}


def test_the_command_serves_from_an_empty_home_and_stops_cleanly(world, tmp_path):
    home = tmp_path / "empty"
    line = command_line(
        "explore", "--port", 0, "--rpc", world.rpc, "--contract", world.contract, "--json", home=home
    )
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            url = json.loads(run.stdout.readline())["url"]
            assert urlsplit(url).hostname == "127.0.0.1"
            assert [task["state"] for task in get(url, "pages/1")["tasks"]] == [
                "completed",
                "split",
                "completed",
            ]
        finally:
            run.send_signal(signal.SIGTERM)
        rest, errors = run.communicate(timeout=60)
    assert (run.returncode, rest) == (0, ""), errors
    assert not home.exists()


def test_a_taken_port_and_an_unknown_home_are_refused_with_the_cure(world, tmp_path):
    def explore(*words):
        CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)

    with pytest.raises(BadInput, match=r"already in use.*pass another --port"):
        explore("--port", urlsplit(world.url).port, "--rpc", world.rpc, "--home", world.home)
    with pytest.raises(BadInput, match="pass --contract and --rpc"):
        explore("--home", tmp_path / "empty")


@pytest.mark.parametrize("host", ["example.test", "127.0.0.1.example.test", "localhost.example.test:80", ""])
def test_another_host_name_is_refused(world, host):
    assert client.get(f"{world.url}api/pages/1", headers={"Host": host}).status_code == 403


def test_it_only_reads_and_serves_only_its_own_files(world):
    assert "default-src 'none'" in client.get(world.url).headers["Content-Security-Policy"]
    assert {client.request(method, world.url).status_code for method in ("POST", "PUT", "DELETE")} == {501}
    assert client.get(f"{world.url}%2e%2e/server.py").status_code == 404


@pytest.mark.parametrize(
    "path", ["tasks/0", "tasks/99", "tasks/1/steps/31", "tasks/1/steps/-1", f"tasks/{'9' * 5000}", "pages/2"]
)
def test_what_does_not_exist_is_not_found(world, path):
    response = client.get(f"{world.url}api/{path}")
    assert response.status_code == 404
    assert response.json()["error"]


def test_the_voters_figures_are_the_chains(world):
    task, deployment = world.solved, world.session.deployment
    roster = get(world.url, f"tasks/{task.id}")["roster"]
    steps = list(results(task))
    assert sum(voter["right"] for voter in roster["voters"]) == sum(step.votes_for for step in steps)
    assert sum(voter["wrong"] for voter in roster["voters"]) == sum(step.votes_against for step in steps)
    for voter in roster["voters"]:
        assert voter["reputation"] == deployment.reputation.read("reputationOf", voter["address"])
    amounts = [roster["relay_pay"], *(voter["pay"] for voter in roster["voters"])]
    units = sum(round(float(amount.split()[0].replace(",", "")) * 10**6) for amount in amounts)
    assert units == task.terms.bounty - task.view().refunded


def test_the_index_reads_each_block_once_and_only_a_tasks_first_window(world):
    window_topic = next(
        topic
        for (topic, _), kind in world.session.deployment.voter.abi.events.items()
        if kind.name == "WindowSubmitted"
    )
    queries = []
    with FaultyProxy(world.rpc) as proxy, exploring(world.home, proxy.url) as url:
        proxy.rewrite_params("eth_getLogs", lambda params: queries.append(params[0]) or params)
        get(url, "pages/1")
        first = len(queries)
        get(url, "tasks/1")
    assert len(queries) == first > 0
    for_windows = [query for query in queries if window_topic in query["topics"][0]]
    assert all(query["fromBlock"] == query["toBlock"] for query in for_windows)
    assert len({query["topics"][1][0] for query in for_windows}) == len(for_windows)


def test_the_rpc_url_is_in_no_answer(world):
    with FaultyProxy(world.rpc) as proxy, exploring(world.home, f"{proxy.url}/secret-api-key") as url:
        paths = ["pages/1", f"tasks/{world.split.id}", "tasks/1/steps/0"]
        answers = [client.get(f"{url}api/{path}") for path in paths]
        proxy.refuse("no access with secret-api-key")
        answers += [client.get(f"{url}api/{path}") for path in paths]
        proxy.heal()
        proxy.hang_up()
        answers.append(client.get(f"{url}api/pages/1"))
    assert [answer.status_code for answer in answers] == [200] * 3 + [502] * 3 + [503]
    assert "--rpc URL" in answers[0].text
    assert not any(secret in answer.text for answer in answers for secret in ("secret", proxy.url))


def test_a_long_list_comes_in_pages(world, monkeypatch):
    monkeypatch.setattr(pages, "TASKS_PER_PAGE", 2)
    listed = [[task["id"] for task in get(world.url, f"pages/{page}")["tasks"]] for page in (1, 2)]
    assert listed == [[3, 2], [1]]


def test_blocks_that_the_chain_takes_back_are_forgotten(world, undo):
    task = hanoi(world.session, "cheat", disks=3)
    cheat = get(world.url, f"tasks/{task.id}")["roster"]["voters"][0]
    assert (cheat["departure"], cheat["red_flags"]) == ("red-flagged", 1)
    undo()
    assert len(get(world.url, "pages/1")["tasks"]) == 3
    assert client.get(f"{world.url}api/tasks/{task.id}").status_code == 404


def test_pauses_say_who_or_what_caused_them(world, undo):
    session, task, ans = world.session, world.split, world.session.deployment.ans
    session.sender("guardian").send(ans.call("pause", SYSTEM))
    session.chain.skip(61)
    session.sender("sponsor").send(ans.call("resume", task.id))
    page = get(world.url, f"tasks/{task.id}")
    system, own = page["tone"]["pauses"]
    assert session.account("guardian").address in system["reason"]
    assert system["end"] is None
    assert "VTI of 100" in own["reason"]
    assert own["end"] >= own["start"] + 60
    assert [vti for _, vti in page["tone"]["readings"][-2:]] == [100, 0]
    assert [item["title"] for item in page["waiting"]] == [
        "Task 2 is split at step 3",
        "The whole system is paused",
    ]

    session.sender("governor").send(ans.call("shutDown", task.id))
    page = get(world.url, f"tasks/{task.id}")
    assert (page["task"]["state"], page["waiting"][0]["title"]) == ("shut down", "Task 2 is shut down")


def test_a_silent_oracle_is_named_as_the_cause_of_the_brake(world, undo, tmp_path):
    task = create_reviews(world.session, tmp_path)
    world.session.chain.skip(301)
    page = get(world.url, f"tasks/{task.id}")
    assert (page["task"]["allowance"], page["tone"]["oracle"]["silent"]) == (10, True)


def test_thinning_the_readings_keeps_a_lone_spike_and_the_last():
    readings = [PostedReading(block, 95 if block == 54_321 else block % 7, b"") for block in range(100_000)]
    kept = peaks(readings)
    assert len(kept) <= MAX_POINTS + 1
    assert {readings[54_321], readings[-1]} <= set(kept)
    assert kept == sorted(kept)
