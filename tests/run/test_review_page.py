"""A person decides in the review page, in a real Chromium, and nobody else can."""

import json
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.run.support import column, row_of, voters, write_task
from tests.run.test_programs import write_program
from tests.run.test_review import contested
from tests.support.browser import DESKTOP, PHONE, allow_status, aside, check_access, click, press, tab_to
from tests.support.chains import free_port
from tests.support.command import command_line, invoke
from tests.support.model_server import ModelServer
from tests.support.proxy import FaultyProxy
from vagusmaker.chain.rulings import read_rulings
from vagusmaker_cli.review_page.server import serve_review
from vagusmaker_runner.review.actions import Review
from vagusmaker_runner.review.worklist import Worklist

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
HEBREW = "שלום עולם, מה נשמע?"
LONG = "long " * 799 + "words"
RULE = {"lead": 2, "max_rounds": 2, "max_undecided": 1}


@pytest.fixture
def job(run, session):
    """Runs a task file against a script. The result has `again`, and `ruled` for what is on chain."""

    def job(task, script):
        with ModelServer(script) as server:
            first = aside(run, task, voters(server))
        return SimpleNamespace(
            again=lambda: aside(run, task, voters(server)),
            ruled=lambda: read_rulings(session.task(first.task), session.deployment),
        )

    return job


@contextmanager
def serving(session, task, sample=None):
    work = Worklist(Review(session, task), session.home, task, sample)
    with serve_review(work, 0, json.dumps) as (url, secret):
        headers = {"Authorization": f"Bearer {secret}"}
        with httpx.Client(base_url=f"{url}api/", headers=headers, trust_env=False, timeout=120) as client:
            yield SimpleNamespace(url=url, secret=secret, client=client)


@contextmanager
def reviewing(home, *words):
    """The real command, which is killed at the end."""
    line = command_line("review", *words, "--web", "--json", home=home)
    with subprocess.Popen(line, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as process:
        try:
            yield SimpleNamespace(**json.loads(process.stdout.readline()))
        finally:
            process.kill()


def hit(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def paste(page, secret):
    expect(page.get_by_label("Secret")).to_be_focused()
    page.keyboard.insert_text(secret)
    hit(page, "Enter")


def at(page, title):
    expect(page.locator("main:not([inert]) h1")).to_have_text(title)


def record(page):
    tab_to(page, page.get_by_role("checkbox"))
    hit(page, "Space", "Tab", "Enter")


def test_a_table_is_decided_by_keyboard_through_a_restart_and_a_failed_recording(
    job, session, anvil_url, tmp_path, errors, page
):
    task = write_task(tmp_path, rows=5, **RULE)
    done, box = job(task, contested), page.get_by_role("textbox", name="Answer")
    with FaultyProxy(anvil_url) as chain:
        words = [task, "--sample", 3, "--port", free_port(), "--rpc", chain.url]
        with reviewing(session.home.path, *words) as first:
            page.goto(first.url)
            paste(page, "0" * 32)
            expect(page.locator("main")).to_contain_text("That is not the secret")
            check_access(page)
            paste(page, f" {first.secret} ")
            at(page, "Row 1")
            hit(page, "o", "d", "Enter")
            expect(box).to_have_accessible_description(
                "Give one of: odd, even. 'od' is not an answer to this task; did you mean 'odd'?"
            )
            check_access(page)
            hit(page, "ArrowDown", "Control+Enter")
            expect(page.locator("main")).to_contain_text("Nothing can be recorded until")
            expect(page.get_by_role("checkbox")).to_have_count(0)
            page.go_back()
            at(page, "Row 1")
            expect(box).to_have_value("od")
            hit(page, "Control+a", *"EVEN", "Enter")
            at(page, "Row 2")
            expect(page.locator(".candidate button")).to_have_text(["odd4 votes", "even2 votes"])
            check_access(page)
            hit(page, "ArrowDown", "Enter")
            at(page, "Row 3")
            page.keyboard.insert_text("ev")
            expect(page.locator("#standing")).to_contain_text("3 of 5 answered")
            page.reload()
            expect(box).to_have_value("ev")
            page.set_viewport_size(PHONE)
            assert first.secret not in page.url + first.url and not page.context.cookies()

        hit(page, "End", "e", "n", "Enter")
        expect(page.locator("#trouble")).to_contain_text("This answer is not saved")
        with reviewing(session.home.path, *words) as second:
            assert (second.sample, second.undecided, second.sampled) == (first.sample, 2, 3)
            hit(page, "Enter")
            paste(page, second.secret)
            at(page, "Row 3")
            expect(box).to_have_value("even")
            hit(page, "Alt+ArrowDown")
            at(page, "Row 4")
            hit(page, "ArrowDown", "Enter")
            at(page, "Row 5")
            hit(page, "ArrowUp", "Enter")
            at(page, "Check and record")
            expect(page.locator(".pending .text")).to_have_text(["even", "odd", "even", "odd", "even"])
            hit(page, "Enter", "Control+Enter", "Tab", "Enter", "Space", "Space")
            expect(page.get_by_role("button", name="Record 5 rulings")).to_be_disabled()
            check_access(page)

            chain.refuse("the node is resting", "eth_sendRawTransaction")
            record(page)
            expect(page.get_by_role("status")).to_contain_text("Your answers are kept")
            assert done.ruled() == {}
            chain.heal()
            record(page)
            at(page, "Recorded")
            expect(page.locator("main")).to_contain_text("measured on a sample of 3: 66.7%")
            check_access(page)

    out = done.again().out
    assert column(out, "answer") == ["even", "odd", "even", "odd", "even"]
    assert column(out, "status") == ["confirmed", "resolved", "confirmed", "resolved", "resolved"]
    idle = invoke("review", task, "--web", "--home", session.home.path, "--rpc", anvil_url)
    assert idle.stdout.startswith("Nothing waits")
    allow_status(errors, 401)
    allow_status(errors, 502)
    errors[:] = [error for error in errors if "net::ERR_CONNECTION" not in error]


def test_fields_and_awkward_text_by_keyboard(job, session, tmp_path, page):
    """It starts at a phone's width and records at a desktop's, where the test above does the reverse."""

    def script(request):
        apart = request.body["model"] == "c" and row_of(request) == 0
        said = "unseen" if row_of(request) else [LONG, f"{HEBREW}\n{MARKUP}"][apart]
        return json.dumps({"said": said, "day": f"2026-03-0{1 + apart}", "sum": 7_654_321 * row_of(request)})

    fields = {"said": "text", "day": "date", "sum": "number"}
    keys = {"choices": None, "fields": fields, "prompt": "Row {n} {note}", "max_tokens": 4000}
    task = write_task(tmp_path, cells=[HEBREW, MARKUP + "w" * 400], **keys, **RULE)
    done, received = job(task, script), []
    page.on("response", lambda response: received.append(response))

    def type_in(label, text):
        press(page, page.get_by_label(label, exact=True), "Control+a")
        page.keyboard.insert_text(text)

    def look(*sizes):
        for size in sizes:
            page.set_viewport_size(size)
            check_access(page)
            boxes = page.locator(".text, button, textarea")
            assert max(boxes.evaluate_all("all => all.map(each => each.offsetHeight)")) < 250
            expect(page.locator("main img, main b")).to_have_count(0)

    with serving(session, task, sample=1) as served:
        page.set_viewport_size(PHONE)
        page.goto(served.url)
        paste(page, served.secret)
        at(page, "Row 1")
        expect(page.get_by_text(HEBREW, exact=True)).to_have_css("direction", "rtl")
        expect(page.locator(".candidate .text").first).to_contain_text('"day": "2026-03-01"')
        page.keyboard.type("3/4/2026\n")
        expect(page.locator(".fault")).to_contain_text("can be read in only one way")
        hit(page, "ArrowDown")
        expect(page.get_by_label("said")).to_have_value(LONG)
        type_in("day", "4 March 2026")
        expect(page.get_by_text("Read as 2026-03-04")).to_be_visible()
        press(page, page.get_by_text("1 other field already decided"))
        type_in("sum", "$12,500.00")
        expect(page.get_by_text("Read as 12500")).to_be_visible()
        look(DESKTOP, PHONE)
        press(page, page.get_by_role("button", name=HEBREW))
        expect(page.get_by_label("said")).to_have_css("direction", "rtl")
        click(page, "Next row")

        at(page, "Row 2")
        expect(page.get_by_text(MARKUP).first).to_be_visible()
        type_in("said", LONG)
        press(page, page.get_by_role("button", name="not stated").first)
        click(page, "Go on to the check")
        at(page, "Check and record")
        sent = "".join(response.text() for response in received)
        assert "2026-03-02" in sent and "unseen" not in sent and "7654321" not in sent
        page.reload()
        expect(page.get_by_role("button", name="Record 5 rulings")).to_be_disabled()
        look(PHONE, DESKTOP)
        record(page)
        at(page, "Recorded")
        expect(page.locator("main")).to_contain_text("1 row still to answer")
        press(page, page.get_by_role("link", name="Row 2"))
        expect(page.get_by_label("sum")).to_be_focused()
        press(page, page.get_by_text("2 other fields already decided"))
        expect(page.locator("details .field .text")).to_have_text(["null", LONG])
    answers = ["2026-03-04", f"{HEBREW}\n{MARKUP}", "12500", "null", LONG]
    assert done.ruled() == dict(enumerate(map(str.encode, answers)))


def test_a_programs_replies_do_not_give_a_sampled_field_away(job, session, tmp_path):
    source = """
    async def main(ask, row):
        return await ask("Read the bill.", {"total": int, "paid": bool})
    """
    task = write_program(tmp_path, source)
    done = job(task, lambda request: json.dumps({"total": 7_654_321, "paid": request.body["model"] != "c"}))
    with serving(session, task, sample=1) as served:
        client = served.client
        total, paid = (f"rows/{row['key']}" for row in client.get("rows").json()["rows"])
        assert "7654321" not in "".join(client.get(path).text for path in (total, paid, "rows", "pending"))
        for path, typed in ((total, "12"), (paid, "Yes")):
            assert ("7654321" in client.get(path).text) == (path == paid)
            client.put(path, json=[typed])
            client.post(f"record/{client.get('pending').json()['digest']}").raise_for_status()
    out = done.again().out
    assert (column(out, "total"), column(out, "paid")) == (["12"], ["true"])


def test_only_the_holder_of_the_secret_records_and_only_what_it_was_shown(job, session, tmp_path):
    task = write_task(tmp_path, rows=2, **RULE)
    done = job(task, contested)
    with serving(session, task) as served:
        client = served.client
        row = f"rows/{client.get('rows').json()['rows'][0]['key']}"
        client.put(row, json=["odd"])
        record = f"record/{client.get('pending').json()['digest']}"
        for headers, status in [
            ({"Authorization": ""}, 401),
            ({"Authorization": f"Bearer {served.secret[:-1]}"}, 401),
            ({"Authorization": b"Bearer \xff", "Cookie": f"secret={served.secret}"}, 401),
            ({"Host": "rebound.example"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            for method, path in [
                ("GET", "rows"),
                ("GET", row),
                ("GET", "pending"),
                ("PUT", row),
                ("POST", record),
            ]:
                assert client.request(method, path, headers=headers, json=["even"]).status_code == status
        assert client.get(record).status_code == 404
        for body in (b"{", b"[]", b"[1]", b'["\\ud800"]', json.dumps(["x" * 2**20])):
            assert client.put(row, content=body).status_code == 400

        client.put(row, json=["even"])  # as another tab would
        assert "have changed" in client.post(record).json()["error"]
        client.put(row, json=["odd"])
        original = task.read_text()
        task.write_text(original.replace("Row", "Line"))
        assert "no longer has the question of row 2" in client.post(record).json()["error"]
        assert done.ruled() == {}
        task.write_text(original)
        assert {file.stat().st_mode & 0o77 for file in session.home.path.glob("jobs/*-drafts.json")} == {0}
        client.post(record)
    assert done.ruled() == {1: b"odd"}
