"""Programs through `run`: plain Python that asks as it goes, and is resumed and audited by replay."""

import csv
import gc
import json
import re
import shutil
import subprocess
import threading
import uuid
from collections import Counter
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from tests.run.support import column, voters
from tests.support.command import command_line
from tests.support.model_server import ModelServer, failure
from tests.support.waits import PATIENCE
from vagusmaker.chain.events import WindowSubmitted
from vagusmaker.chain.task import Status
from vagusmaker_cli import api

EXAMPLES = Path(__file__).parents[2] / "examples"
COUNT = """
async def main(ask, row):
    total = 0
    for _ in range(6):
        total = await ask(f"{total} + 1 =", int)
    return total
"""


def write_program(folder, source, rows=None, **keys):
    """Under a system message that no other test's program has."""
    (folder / "job.py").write_text("import asyncio\nfrom vagusmaker import Undecided\n" + dedent(source))
    task = {
        "kind": "program",
        "program": "job.py",
        "system": str(uuid.uuid4()),
        "bounty": 1,
        "max_questions": 100,
    }
    if rows is not None:
        (folder / "rows.csv").write_text("n\n" + "".join(f"{n}\n" for n in rows))
        task["input"] = "rows.csv"
    (folder / "job.yaml").write_text(yaml.safe_dump(task | {"lead": 2, "max_rounds": 2} | keys))
    return folder / "job.yaml"


def copy_example(folder, name):
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("swaps"))
    task = folder / "programs" / f"{name}.yaml"
    task.write_text(f"{task.read_text()}system: '{uuid.uuid4()}'\n")
    return task


def sum_of(request):
    return request.prompt.split("\n\n")[-2].removesuffix("=").strip()


def arithmetic(request, wrong=False):
    """A simulated model."""
    terms = [int(each) for each in re.findall(r"\d+", sum_of(request))]
    return str(
        (terms[0] * terms[1] if re.search(r"\*|Multiply|times", sum_of(request)) else sum(terms)) + wrong
    )


def is_c(request):
    return request.body["model"] == "c"


def test_a_loop_does_not_wait_for_the_chain_and_its_result_is_printed(command, session, tmp_path):
    task = write_program(tmp_path, COUNT + "    \nprint('hello')")
    with ModelServer(arithmetic) as server:
        words = [
            "run",
            task,
            *(f"--voter={voter}" for voter in voters(server)),
            "--out",
            tmp_path / "out.csv",
        ]
        first = command(*words, "--json").json()
        assert (first["result"], first["outcome"], first["steps"], first["calls"]) == (
            6,
            "done",
            6,
            6 * 3 + 3,
        )
        assert command(*words).stdout.splitlines()[-1] == "Result: 6"
        assert len(server.requests) == first["calls"]

    on_chain = session.task(first["task"])
    assert [len(each.window.digests) for each in on_chain.events_of(WindowSubmitted)] == [6, 0]
    assert (on_chain.view().status, first["refunded"]) == (Status.COMPLETED, pytest.approx(940_000, abs=10))
    assert "3 + 1 =" in command("audit", first["task"], "--step", 3).stdout
    assert command("task", "result", first["task"]).stdout.split() == list("123456")


def test_the_audit_replays_a_program_only_when_asked_to(run, command, tmp_path):
    task = write_program(tmp_path, COUNT + f"open({str(tmp_path / 'ran')!r}, 'w')")
    with ModelServer(arithmetic) as server:
        first = run(task, voters(server))
        # After an edit, only the new questions are asked.
        (tmp_path / "job.py").write_text((tmp_path / "job.py").read_text().replace("range(6)", "range(8)"))
        server.requests.clear()
        second = run(task, voters(server))
    assert ({sum_of(request) for request in server.requests}, second.data["result"]) == (
        {"6 + 1", "7 + 1"},
        8,
    )

    (tmp_path / "ran").unlink()
    assert command("audit", second.task, "--json").json()["tasks"] == [first.task, second.task]
    assert not (tmp_path / "ran").exists()
    audited = command("audit", second.task, "--program", task, "--answers", second.out, "--json").json()
    assert (audited["audit_ok"], audited["program"]["result"]) == (True, 8)
    refused = command("audit", first.task, "--program", task)
    assert (refused.returncode, "asks '6 + 1 =', which this job has not decided" in refused.stderr) == (
        1,
        True,
    )
    second.out.write_text(second.out.read_text().replace("\n8,", "\n9,"))
    assert "answer is '9'" in command("audit", second.task, "--program", task, "--answers", second.out).stderr


def test_questions_asked_together_are_in_flight_together_in_each_wording(run, tmp_path):
    source = """
    async def main(ask, row):
        both = await asyncio.gather(ask(["1 + 2 =", "2 + 1 ="], int), ask("3 + 4 =", int), ask("3 + 4 =", int))
        return {"sums": both, "status": "fine"}
    """
    seen = {"2 + 1": threading.Event(), "3 + 4": threading.Event()}

    def script(request):
        if request.number >= 3:  # after the trial
            seen.get(sum_of(request), threading.Event()).set()
            assert all(each.wait(PATIENCE) for each in seen.values())
        return arithmetic(request)

    with ModelServer(script) as server:
        roster = [api.VoterSettings(model=name, url=server.url, concurrency=4) for name in "abc"]
        result = run(write_program(tmp_path, source, lead=6), roster)
    assert result.data["result"] == {"sums": "[3, 7, 7]", "answer_status": "fine"}
    asked = Counter((request.body["model"], sum_of(request)) for request in server.requests[3:])
    assert asked == {
        (model, text): 1 + (text == "3 + 4") for model in "abc" for text in ("1 + 2", "2 + 1", "3 + 4")
    }


def test_an_error_or_an_undecided_question_stops_only_its_own_row(run, command, tmp_path):
    source = """
    async def main(ask, row):
        if row["n"] == "4":
            return await ask("a float", float)
        try:
            first = await ask(f"{row['n']} + 10 =", int)
        except Undecided as split:
            if row["n"] == "2":
                return max(split.candidates)
            raise
        return await ask(f"{first} + {100 // (first - 13)} =", int)
    """

    def script(request):
        if sum_of(request) == "15 + 50" and request.body["model"] == "a" and not garbled:
            garbled.append(1)
            return "dunno"
        return arithmetic(request, is_c(request) and sum_of(request) in ("1 + 10", "2 + 10"))

    garbled = []
    with ModelServer(script) as server:
        result = run(write_program(tmp_path, source, rows=range(1, 6), max_undecided=0.5), voters(server))
    assert [(row["answer"], row["status"]) for row in result.rows] == [
        *[(None, "undecided"), (13, "confirmed"), (None, "failed"), (None, "failed"), (65, "confirmed")]
    ]
    assert re.fullmatch(r"11 \(\d\) \| 12 \(\d\)", result.rows[0]["candidates"])
    assert result.rows[0]["reason"] == "the voters disagree, on the question: 1 + 10 ="
    assert (result.outcome, "row 3: ZeroDivisionError" in result.reason) == ("failed", True)
    zero, misuse = (each["traceback"] for each in result.data["errors"])
    assert ('job.py", line 13, in main' in zero, "vagusmaker" in zero.replace(str(tmp_path), "")) == (
        True,
        False,
    )
    assert "cannot be a float" in misuse
    counts = [
        [site[key] for key in ("line", "questions", "undecided", "discarded")]
        for site in result.data["sites"]
    ]
    assert counts == [[8, 4, 2, 0], [13, 1, 0, 1]]
    assert result.data["sites"][0]["dissent"] > 0
    assert "job.py:8" in result.text
    assert command("task", "report", result.task).returncode == 0


@pytest.mark.parametrize(
    ("body", "message", "calls"),
    [
        ("n = await ask(f'{n} + 1 =', int)", "its max_questions of 5, and wants more at job.py:6", 5 * 3 + 3),
        ("await ask('1 + 1 =', int)", "called `ask` 50 times", 3 + 3),
    ],
)
def test_a_runaway_loop_stops(run, session, tmp_path, body, message, calls):
    source = (
        f"async def main(ask, row, n=0):\n while True:\n  try:\n   {body}\n  except Exception:\n   pass\n"
    )
    task = write_program(tmp_path, source, max_questions=5)
    with ModelServer(arithmetic) as server:
        for _ in range(2):
            result = run(task, voters(server))
            assert (result.outcome, message in result.reason, len(server.requests)) == ("failed", True, calls)
    assert session.task(result.task).view().status is Status.COMPLETED


def test_a_program_that_asks_by_chance_is_named(run, tmp_path):
    source = (
        "import random\nasync def main(ask):\n    return await ask(f'{random.getrandbits(60)} + 1 =', int)\n"
    )
    with ModelServer(arithmetic) as server:
        result = run(write_program(tmp_path, source), voters(server))
    assert (result.outcome, "asked something new" in result.reason, result.calls) == ("failed", True, 6)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def main(ask, row): pass", "must define `async def"),
        ("async def main(:", "line 3: SyntaxError"),
        ("import nil", "line 3: Mod"),
    ],
)
def test_a_program_that_cannot_start_is_refused(run, tmp_path, source, message):
    with pytest.raises(api.BadInput, match=message):
        run(write_program(tmp_path, source), ["a@http://127.0.0.1:1/v1"])


def test_a_program_that_asks_nothing_needs_no_task(run, tmp_path):
    result = run(
        write_program(tmp_path, "async def main(ask, row): return 10**5000"), ["a@http://127.0.0.1:1/v1"]
    )
    assert (result.outcome, result.task, column(result.out, "answer")) == ("done", None, ["1" + "0" * 5000])


def test_a_programs_input_is_read_as_a_tables_is(run, tmp_path):
    source = (
        "async def main(ask, row): return [row['unit price'], row.get('ITEM'), 'item' in row, row.get('n')]"
    )
    nobody, task = ["a@http://127.0.0.1:1/v1"], write_program(tmp_path, source, rows=[])
    (tmp_path / "rows.csv").write_text("Item,Unit  Price\n,EUR\npen,4\n\u200b,\nTotal,4\n")
    with pytest.raises(api.BadInput, match=r"row 1 .* looks like a row of units"):
        run(task, nobody)
    task.write_text(f"{task.read_text()}totals_and_units: skip\n")
    result = run(task, nobody)
    assert column(result.out, "status") == ["skipped", "confirmed", "skipped", "skipped"]
    assert "Row 4 ('Total, 4') looks like a total, and is skipped." in run.said
    assert json.loads(result.rows[1]["answer"]) == ["4", "pen", True, None]


def test_after_a_kill_and_an_edit_no_paid_call_is_repeated(run, session, anvil_url, tmp_path):
    reached, released = threading.Event(), threading.Event()

    def script(request):
        if sum_of(request) == "4 + 1" and is_c(request):
            reached.set()
            released.wait(PATIENCE)
        return arithmetic(request)

    task = write_program(tmp_path, COUNT)
    with ModelServer(script) as server:
        words = ["run", task, *(f"--voter={voter}" for voter in voters(server)), "--rpc", anvil_url]
        with subprocess.Popen(command_line(*words, home=session.home.path), cwd=tmp_path) as process:
            assert reached.wait(PATIENCE)
            process.kill()
        released.set()
        server.drain()
        server.requests.clear()
        # The nodes have answered questions that the program no longer asks, and the task must still end.
        (tmp_path / "job.py").write_text(
            COUNT.replace("range(6)", "range(3)").replace("return total", "return await ask('9 + 9 =', int)")
        )
        result = run(task, voters(server))
    assert {sum_of(request) for request in server.requests} == {"4 + 1", "9 + 9"}
    assert (result.data["result"], len(result.data["tasks"]), result.data["status"]) == (18, 1, "completed")


def test_max_calls_and_an_outage_pause_it_with_only_what_has_settled(run, tmp_path):
    task = write_program(tmp_path, COUNT.replace("total = 0", "total = int(row['n'])"), rows=[0, 100])
    with ModelServer(arithmetic) as server:
        paused = run(task, voters(server), max_calls=20)
        assert (paused.outcome, paused.calls, column(paused.out, "status")) == ("paused", 20, ["pending"] * 2)
        server.script = lambda request: (
            failure(401) if is_c(request) and "105" in request.prompt else arithmetic(request)
        )
        assert "voter c" in run(task, voters(server)).reason
        server.script = arithmetic
        done = run(task, voters(server))
    assert ([row["answer"] for row in done.rows], done.data["tasks"]) == ([6, 106], [paused.task])


def test_a_panel_and_a_second_look_are_open_beside_the_roster(run, command, tmp_path):
    def script(request):
        erring = {"1 + 1": "a", "3 + 1": "" if "disagreed" in request.prompt else "ae"}
        return arithmetic(request, request.body["model"] in erring.get(sum_of(request), ""))

    task = write_program(tmp_path, COUNT, panel=2, second_look=True, k=3, max_undecided=1)
    with ModelServer(script) as server:
        result = run(task, voters(server, "abcde"))
    assert (result.data["result"], result.rows[0]["status"], len(result.data["tasks"])) == (
        6,
        "second_look",
        3,
    )
    assert {sum_of(request) for request in server.requests[5:] if is_c(request)} == {"1 + 1", "3 + 1"}
    assert command("audit", result.task, "--program", task).returncode == 0


def test_a_job_that_reuses_several_others_names_them_on_chain(run, command, tmp_path):
    task = write_program(
        tmp_path, "async def main(ask, row): return await ask(row['n'] + ' + 1 =', int)", rows=[1]
    )
    with ModelServer(arithmetic) as server:
        run(task, voters(server))
        (tmp_path / "rows.csv").write_text("n\n2\n")
        run(task, voters(server))
    (tmp_path / "rows.csv").write_text("n\n1\n2\n")
    results = [run(task, voters(server)) for _ in range(2)]
    assert (results[0].task, results[0].data["reused"], results[0].outcome) == (results[1].task, 2, "done")
    assert command("audit", results[1].task, "--program", task).returncode == 0


def test_the_pipeline_waits_for_a_ruling_on_its_first_stage(run, command, tmp_path):
    def script(request):
        if "Read this" not in request.prompt:
            return "services" if "goods or services" in request.prompt else "fees"
        vendor = re.search("Alder|Brightwater", request.prompt)[0]
        return json.dumps(
            {"vendor": "Plumbing" if vendor != "Alder" and is_c(request) else vendor, "total": 5}
        )

    task, sheet = copy_example(tmp_path, "pipeline"), tmp_path / "sheet.csv"
    task.write_text(task.read_text() + "lead: 2\nmax_undecided: 0.5\n")
    with ModelServer(script) as server:
        first = run(task, voters(server), limit=2)
        assert [(row["account"], row["status"]) for row in first.rows] == [
            ("fees", "confirmed"),
            (None, "undecided"),
        ]
        assert (
            sum(
                "Brightwater" in request.prompt and "Read this" not in request.prompt
                for request in server.requests
            )
            == 0
        )
        assert (
            sum("Alder" in request.prompt and "Read this" in request.prompt for request in server.requests)
            == 3 + 3
        )

        assert command("review", task, "--out", sheet, "--json").json()["undecided"] == 1
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            [line] = csv.DictReader(file)
        assert (line["row"], line["field"]) == ("2", "vendor")
        sheet.write_text(f"row,answer,key\n2,brightwater plumbing,{line['key']}\n")
        assert command("review", task, "--apply", sheet).returncode == 0
        server.requests.clear()
        final = run(task, voters(server), limit=2)
    assert not any("Read this" in request.prompt for request in server.requests)
    assert [final.rows[1][key] for key in ("vendor", "total", "account", "status")] == [
        "Brightwater Plumbing",
        5,
        "fees",
        "resolved",
    ]
    assert (
        command("audit", final.task, "--program", task, "--limit", 2, "--answers", final.out).returncode == 0
    )
    assert command("review", task, "--out", sheet, "--sample", 3, "--json").json()["sampled"] == 3


def test_multiplication_gets_past_undecided_questions_and_a_shared_mistake(run, tmp_path):
    hard = ("Add 5 and 32.", "Multiply 3 by 7.", "12 + 2", "Calculate 12+2.", "Add 2 and 12.")
    with ModelServer(lambda request: arithmetic(request, sum_of(request) in hard)) as server:
        result = run(copy_example(tmp_path, "multiply"), voters(server))
    assert (column(result.out, "answer"), result.data["undecided"]) == ([str(47 * 38), str(9081 * 726)], 2)


@pytest.mark.filterwarnings("ignore:.*(never awaited|coroutine object)")
def test_awkward_code_gives_the_same_rows_live_and_in_replay(run, command, tmp_path):
    source = """
    import dataclasses, sys

    async def leave(ask):
        sys.exit(await ask("1 + 1 =", int) - 2)

    async def chain(ask, n):
        return await chain(ask, await ask(f"{n} + 1 =", int)) if n < 24 else n

    async def deeper(ask):
        return await ask("1 + 1 =", int) + await deeper(ask)

    async def main(ask, row):
        match row["n"]:
            case "group":
                async with asyncio.TaskGroup() as group:
                    group.create_task(chain(ask, 20))
                    group.create_task(ask("7 + 7 =", int))
            case "both":
                try:
                    await asyncio.gather(ask("8 + 8 =", int), ask("7 + 7 =", int))
                except Undecided as split:
                    return await ask(f"{min(split.candidates)} + 0 =", int)
            case "bare":
                while True:
                    try:
                        return await ask("7 + 7 =", int)
                    except:
                        pass
            case "forgot":
                return ask("1 + 1 =", int)
            case "set":
                return [{1, 2}]
            case "deep":
                return await deeper(ask)
            case "exit":
                await asyncio.gather(leave(ask), chain(ask, 22))
            case "record":
                return dataclasses.make_dataclass("Sum", ["answer"])(await ask("1 + 1 =", int))
    """
    rows = ["group", "both", "bare", "forgot", "set", "deep", "exit", "record"]
    task = write_program(tmp_path, source, rows=rows, max_questions=300)
    with ModelServer(
        lambda request: arithmetic(request, is_c(request) and sum_of(request) in ("7 + 7", "8 + 8"))
    ) as server:
        result = run(task, voters(server))
    assert [(row["answer"], row["status"]) for row in result.rows] == [
        *[(None, "undecided"), (16, "confirmed"), *[(None, "failed")] * 5, (2, "confirmed")]
    ]
    reasons = [row["reason"] for row in result.rows[2:7]]
    expected = ["Runaway", ".*write `await`", ".*a set cannot", "RecursionError", r".*called sys.exit\(0\)"]
    assert all(map(re.match, expected, reasons))
    assert len(result.data["tasks"]) == 1
    gc.collect()  # the row that catches everything must not spin when it is collected
    assert command("audit", result.task, "--program", task).returncode == 0


def test_an_ask_that_is_cancelled_funds_one_task(run, session, tmp_path):
    source = """
    async def main(ask, row):
        for _ in range(5):
            asking = asyncio.create_task(ask("1 + 1 =", int))
            for _ in range(20):
                await asyncio.sleep(0)
            asking.cancel()
        return await ask("1 + 1 =", int)
    """
    before = session.deployment.manager.read("taskCount")
    with ModelServer(arithmetic) as server:
        result = run(write_program(tmp_path, source), voters(server))
    assert (result.data["result"], result.task, result.calls) == (2, before + 1, 6)


def test_max_questions_holds_for_all_rows_and_runs(run, tmp_path):
    source = (
        "async def main(ask, row):\n n = int(row['n'])\n while True:\n  n = await ask(f'{n} + 1 =', int)\n"
    )
    task = write_program(tmp_path, source, rows=[100, 200, 300, 400], max_questions=12)
    with ModelServer(arithmetic) as server:
        first, second = (run(task, voters(server)) for _ in range(2))
    assert (second.data["tasks"], second.data["steps"], len(server.requests)) == (
        [first.task],
        12,
        12 * 3 + 3,
    )


def test_a_job_is_audited_from_one_export_after_a_fresh_start_on_part_of_it(
    run, cli, command, session, anvil_url, tmp_path
):
    task = write_program(
        tmp_path, "async def main(ask, row): return await ask(row['n'] + ' + 1 =', int)", rows=[1, 5]
    )
    with ModelServer(arithmetic) as server:
        run(task, voters(server))
        server.script = lambda request: arithmetic(request, wrong=True)
        run(task, voters(server), fresh=True, limit=1)
        result = run(task, voters(server))
    assert column(result.out, "answer") == ["3", "6"]
    command("task", "export-evidence", result.task, tmp_path / "job.car")
    chain = "--rpc", anvil_url, "--contract", session.deployment.manager.address
    assert cli("task", "import-evidence", tmp_path / "job.car").returncode == 0
    assert cli("audit", result.task, "--program", task, "--answers", result.out, *chain).returncode == 0
    (tmp_path / "job.py").write_text("async def main(ask, row): 1 / 0")
    assert "asks none of the job's" in command("audit", result.task, "--program", task).stderr
