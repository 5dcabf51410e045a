"""The server, as the page and the command line meet it."""

import json
import signal
import subprocess
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from tests.explorer.world import (
    BLANK,
    REPEAT,
    RIVALS,
    SHORT,
    UNDECIDED,
    client,
    create_reviews,
    exploring,
    get,
    run,
    write_task,
)
from tests.support.command import command_line, follow
from tests.support.models import Scripted
from tests.support.proxy import FaultyProxy
from tests.support.tasks import create_task, work_on
from tools.node import ROOT, prepare
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.rulings import record_rulings
from vagusmaker.errors import BadInput
from vagusmaker.history import PostedReading, results
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.relay import relay
from vagusmaker_cli.commands.explore import command
from vagusmaker_cli.explorer import pages
from vagusmaker_cli.explorer.safety import MAX_POINTS, peaks
from vagusmaker_cli.explorer.server import STATIC
from vagusmaker_runner.row_table import RowTable
from vagusmaker_runner.rulings import rulings_contract
from vagusmaker_runner.run.decisions import job_name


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
            listed = get(url, "pages/1")["jobs"]
            assert [job["name"] for job in listed] == [None] * world.torn.task
            assert get(url, f"tasks/{world.sums.task}")["job"]["tally"]["statuses"] == {"confirmed": 27}
            assert get(url, f"tasks/{world.orders.task}/rows")["tally"]["statuses"]["undecided"] == 3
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
    "path",
    [
        *("tasks/0", "tasks/99", "tasks/2/steps/31", "tasks/2/steps/-1", "pages/2", "pool?page=2"),
        *("tasks/4/rows/4", "tasks/4/rows?page=0", "tasks/4/rows?status=odd", "jobs/../home"),
        pytest.param(f"tasks/{'9' * 5000}", id="huge"),
    ],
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
        assert voter["reputation_now"] == deployment.reputation.read("reputationOf", voter["address"])
    amounts = [roster["relay_pay"], *(voter["pay"] for voter in roster["voters"])]
    units = sum(round(float(amount.split()[0].replace(",", "")) * 10**6) for amount in amounts)
    assert units == task.terms.bounty - task.view().refunded


def test_a_refresh_reads_no_log_again(world):
    queries = []
    with FaultyProxy(world.rpc) as proxy, exploring(world.home, proxy.url) as url:
        proxy.rewrite_params("eth_getLogs", lambda params: queries.append(params[0]) or params)
        paths = ["pages/1", f"tasks/{world.solved.id}", "tasks/5/rows"]
        first = [get(url, path) for path in paths] and len(queries)
        for path in paths:
            get(url, path)
    assert len(queries) == first > 0


def rows_of(world, address, query=""):
    first = get(world.url, f"{address}/rows?{query}")
    later = (get(world.url, f"{address}/rows?{query}&page={page}") for page in range(2, first["pages"] + 1))
    return {row["number"]: row for page in (first, *later) for row in page["rows"]}


def test_a_jobs_table_is_its_output_without_the_columns_that_no_voter_saw(world):
    rows = rows_of(world, world.addresses["orders.yaml"])
    assert [(row["id"], row["status"], row["dissent"], row["answers"][0][:300]) for row in rows.values()] == [
        (row["id"], row["status"], row["votes_against"] or 0, (row["answer"] or "")[:300])
        for row in world.orders.rows
    ]
    assert (rows[BLANK]["status"], rows[REPEAT]["answers"]) == ("skipped", ["a refund"])
    sums = world.addresses["sums.yaml"]
    assert [row["cells"] for row in rows_of(world, sums, "search=351").values()] == [["What is 0 + 1?"]]
    assert not any(b"private" in file.read_bytes() for file in world.home.glob("jobs/*-rows.sqlite"))


@pytest.mark.parametrize(
    ("sought", "first", "found"),
    [("10", 10, 60), ("K-1010", 10, 1), ("%25", None, 0), ("'%20OR%201--", None, 0)],
)
def test_the_row_with_the_number_or_id_comes_first_and_a_search_is_plain_text(world, sought, first, found):
    page = get(world.url, f"{world.addresses['orders.yaml']}/rows?search={sought}")
    assert (next((row["number"] for row in page["rows"]), None), page["found"]) == (first, found)


def test_rulings_show_at_once_hold_up_no_other_page_and_leave_the_home_as_it_was(world, undo, monkeypatch):
    def apply_beside_another_request(*args):
        monkeypatch.undo()
        meanwhile.append(get(world.url, f"tasks/{world.solved.id}")["job"]["state"])
        RowTable.apply_rulings(*args)

    session, orders, sums = world.session, world.addresses["orders.yaml"], world.addresses["sums.yaml"]
    files = {file: file.read_bytes() for file in world.home.glob("jobs/*")}
    rulings = {(6, 0): b"a voucher", (5, 0): b"soup", (5, 1): b"a refund", (world.sums.task, 26): b"1"}
    record_rulings(rulings_contract(session), session.sender("sponsor"), rulings)
    meanwhile = []
    monkeypatch.setattr(RowTable, "apply_rulings", apply_beside_another_request)
    page = get(world.url, orders)
    assert meanwhile == ["completed"]
    resolved = rows_of(world, orders, "status=resolved")
    answers = {number: row["answers"] for number, row in resolved.items()}
    assert answers == {1: ["soup"], UNDECIDED[0]: ["a voucher"], REPEAT: ["soup"]}
    assert page["job"]["tally"]["statuses"] == {"confirmed": 54, "resolved": 3, "undecided": 2, "skipped": 1}
    assert page["job"]["passes"][0]["tally"]["statuses"] == {"confirmed": 53, "resolved": 1, "undecided": 4}
    assert page["timeline"][0]["title"] == "Ruling"
    assert list(rows_of(world, "tasks/6", "status=resolved")) == UNDECIDED[:1]
    assert [row["status"] for row in rows_of(world, sums).values()] == ["confirmed", "pending"]
    page = get(world.url, sums)
    titles = [each["title"] for each in page["waiting"]]
    assert (page["job"]["state"], titles) == ("stopped", ["The output file lacks the latest rulings"])
    assert files == {file: file.read_bytes() for file in world.home.glob("jobs/*")}
    undo()
    assert not rows_of(world, orders, "status=resolved")


def test_a_table_with_fields_is_read_from_the_chain_a_slice_at_a_time(world, undo, tmp_path, monkeypatch):
    def voter(own):
        return Scripted(
            lambda question: json.dumps({"a": 1, "b": own if question.step // 3 == 1 else 2, "c": 3})
        )

    monkeypatch.setattr(pages, "SLICE_SECONDS", 0)
    cut_window = relay.cut_window
    # So that windows end within a row.
    monkeypatch.setattr(
        relay, "cut_window", lambda cut, poller, _, seconds: cut_window(cut, poller, 4, seconds)
    )
    (tmp_path / "in.csv").write_text("id,text,other\nx,one,\n,,skipped\ny,two,\nz,three,\n")
    settings = {"input": "in.csv", "prompt": "{id} {text}", "fields": dict.fromkeys("abc", "integer")}
    kind = Rows.from_settings(settings, tmp_path, world.session.store)
    task = create_task(world.session, kind, Rule(3 * ONE, ONE, 1), 10**6, max_undecided=1)
    address = f"tasks/{task.id}"
    assert [row["status"] for row in rows_of(world, address).values()] == ["pending"] * 3
    work_on(world.session, task, map(voter, (7, 8, 9)))
    assert client.get(f"{world.url}api/{address}/rows").json()["reading"]
    rows = [(number, row["id"], row["answers"]) for number, row in rows_of(world, address).items()]
    assert rows == [(1, "x", ["1", "2", "3"]), (3, "y", ["1", "", "3"]), (4, "z", ["1", "2", "3"])]
    assert get(world.url, address)["job"]["tally"]["statuses"] == {"confirmed": 2, "undecided": 1}
    assert get(world.url, f"{address}/disputed/0") == {"step": 4}
    assert get(world.url, f"{address}/steps/4")["place"] == "row 3, b"


def test_a_long_candidate_of_a_split_has_a_command_that_records_it(world, undo, tmp_path):
    keys = {"prompt": "After {previous}: {text}", "initial": "-", "pattern": "(.+)"}
    task = create_reviews(world.session, tmp_path, **keys)
    work_on(world.session, task, [Scripted(lambda _, text=text: text) for text in (*RIVALS.values(), "")])
    split = get(world.url, f"tasks/{task.id}")["waiting"][0]
    commands = {each["answer"]: each["command"] for each in split["choices"][:-1]}
    assert (split["title"], commands.keys()) == (f"Task {task.id} is split at row 1", set(RIVALS.values()))
    follow(commands[RIVALS["bee"]])
    assert next(results(task)).answer.decode() == RIVALS["bee"]


def test_a_job_is_named_while_it_runs_and_once_its_process_is_gone(world, undo, tmp_path):
    def job():
        return get(world.url, get(world.url, "pages/1")["jobs"][0]["address"])

    def script(request):
        if "second" in request.prompt and not seen:
            seen.append(None)
            seen.extend([job()["job"], note.read_bytes()])
        return "yes"

    seen, file = [], write_task(tmp_path / "live.yaml", ["text"], [["first"], ["second"]], **SHORT)
    note = world.home / f"{job_name(file)}-note.json"
    run(world.session, file, script)
    assert (seen[1]["name"], seen[1]["state"], job()["job"]["state"]) == ("live.yaml", "running", "completed")

    killed = json.loads(seen[2])
    killed["process"][1] -= 60
    note.write_text(json.dumps(killed))
    assert [item["title"] for item in job()["waiting"]] == ["The run of live.yaml has stopped"]
    # Damaged records cost only what they held.
    note.write_text(json.dumps(killed | {"has_rows": True}))
    (world.home / f"{job_name(file)}-rows.sqlite").write_text("not a database")
    assert len(rows_of(world, job()["job"]["address"])) == 2
    note.write_text("{")
    assert job()["job"]["name"] is None


def test_a_job_keeps_the_cost_of_every_run_and_is_not_failed_by_undecided_rows(world, undo, tmp_path):
    def script(request):
        return request.body["model"] if "hard" in request.prompt else "yes"

    def job(*rows, **options):
        file = write_task(
            tmp_path / "grown.yaml", ["text"], [[row] for row in rows], **SHORT, max_undecided=0
        )
        return run(world.session, file, script, **options), get(world.url, "pages/1")["jobs"][0]

    first, _ = job("easy")
    second, shown = job("easy", "hard")
    assert (second.outcome, shown["state"], shown["why"]) == ("failed", "completed", None)
    assert shown["tally"]["statuses"] == {"confirmed": 1, "undecided": 1}
    assert shown["calls"] == first.calls + second.calls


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
    assert "--rpc URL" in answers[1].text
    assert not any(secret in answer.text for answer in answers for secret in ("secret", proxy.url))


def test_a_long_list_comes_in_pages(world, monkeypatch):
    monkeypatch.setattr(pages, "JOBS_PER_PAGE", 8)
    listed = [[job["id"] for job in get(world.url, f"pages/{page}")["jobs"]] for page in (1, 2)]
    assert listed == [[12, 11, 10, 9, 8, 7, 6, 4], [3, 2, 1]]


def test_blocks_that_the_chain_takes_back_are_forgotten(world, undo, tmp_path):
    task = create_reviews(world.session, tmp_path)
    assert get(world.url, "pages/1")["jobs"][0]["id"] == task.id
    undo()
    assert get(world.url, "pages/1")["jobs"][0]["id"] == task.id - 1
    assert client.get(f"{world.url}api/tasks/{task.id}").status_code == 404


def test_pauses_say_who_or_what_caused_them(world, undo):
    session, task, ans = world.session, world.split, world.session.deployment.ans
    session.sender("guardian").send(ans.call("pause", SYSTEM))
    session.chain.skip(61)
    session.sender("sponsor").send(ans.call("resume", task.id))
    page = get(world.url, f"tasks/{task.id}")
    resumed, system, own = page["timeline"][:3]
    assert [each["title"] for each in (resumed, system, own)] == ["Resumed", "System paused", "Paused"]
    assert session.account("guardian").address in system["detail"]
    assert "VTI of 100" in own["detail"]
    assert resumed["time"] >= own["time"] + 60
    assert [vti for _, vti in page["tone"]["readings"][-2:]] == [100, 0]
    assert [item["title"] for item in page["waiting"]] == [
        "Task 3 is split at step 3",
        "The whole system is paused",
    ]

    session.sender("governor").send(ans.call("shutDown", task.id))
    page = get(world.url, f"tasks/{task.id}")
    assert (page["job"]["state"], page["waiting"][0]["title"]) == ("shut down", "Task 3 is shut down")


def test_a_silent_oracle_is_named_as_the_cause_of_the_brake(world, undo, tmp_path):
    task = create_reviews(world.session, tmp_path)
    world.session.chain.skip(301)
    page = get(world.url, f"tasks/{task.id}")
    assert (page["job"]["passes"][0]["allowance"], page["tone"]["oracle"]["silent"]) == (10, True)
    assert page["job"]["state"] == "idle"


def test_thinning_the_readings_keeps_a_lone_spike_and_the_last():
    readings = [PostedReading(block, 95 if block == 54_321 else block % 7, b"") for block in range(100_000)]
    kept = peaks(readings)
    assert len(kept) <= MAX_POINTS + 1
    assert {readings[54_321], readings[-1]} <= set(kept)
    assert kept == sorted(kept)
