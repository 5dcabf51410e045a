"""The page, in a real Chromium."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from tests.explorer.world import LONG_WORD, MARKUP, create_reviews, exploring, label
from tests.support.browser import allow_status
from tests.support.proxy import FaultyProxy
from vagusmaker.chain.events import WindowSubmitted
from vagusmaker_cli.main import vagusmaker


def expect_step(page, step):
    expect(page.get_by_role("heading", name=f"Step {step}", exact=True)).to_be_visible()


def unfold(page):
    while (closed := page.locator("details:not([open]) > summary")).count():
        closed.first.evaluate(
            "summary => new Promise(done => { summary.parentNode.addEventListener('toggle', done); summary.click() })"
        )


def test_the_list_says_which_tasks_had_simulated_voters(world, page):
    page.goto(world.url)
    marked = page.locator("tr", has_text="simulated voters").get_by_role("link")
    expect(marked).to_have_text(["Task 2", "Task 1"])


def test_a_hanoi_step_is_drawn_with_its_votes_evidence_and_proof(world, page):
    page.goto(f"{world.url}#/tasks/1/steps/15")
    expect(page.get_by_role("img", name="Peg 0: 5. Peg 1: 4, 3, 2, 1. Peg 2: empty.")).to_be_visible()
    expect(page.get_by_text("Disk 5 moves from peg 0 to peg 2.")).to_be_visible()
    expect(page.get_by_text("simulated voters")).to_be_visible()
    margin = page.locator(".rounds td").last.inner_text()
    expect(page.get_by_text(f"missing votes is {margin},")).to_be_visible()
    expect(page.get_by_role("img", name=f"the margin is {margin};").locator("canvas")).to_be_visible()
    expect(page.get_by_role("img", name="The VTI over time").locator("canvas")).to_be_visible()
    expect(page.get_by_role("region", name="Voters").locator("tbody tr")).to_have_count(5)
    unfold(page)
    window = next(world.solved.events_of(WindowSubmitted))
    for words in ("5 found", "move = [5, 0, 2]", "accepted by the contract", window.tx_hash):
        expect(page.get_by_role("region", name="Step view")).to_contain_text(words)


def test_the_keyboard_alone_reaches_any_step_and_its_link(world, page):
    page.goto(world.url)

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("the Tab key does not reach it")

    tab_to(page.get_by_role("link", name="Task 1", exact=True))
    page.keyboard.press("Enter")
    expect_step(page, 30)
    tab_to(page.get_by_role("slider"))
    for key, step in [("Home", 0), ("ArrowRight", 1)]:
        page.keyboard.press(key)
        expect_step(page, step)
    tab_to(page.get_by_label("Step number"))
    page.keyboard.type("12\n")
    expect_step(page, 12)
    tab_to(page.locator("summary", has_text="Merkle proof"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("Leaf")).to_be_visible()
    page.reload()
    expect_step(page, 12)


def test_a_dragged_slider_asks_only_for_where_it_stops(world, page):
    page.goto(f"{world.url}#/tasks/1/steps/0")
    expect_step(page, 0)
    asked = []
    page.on("request", lambda request: asked.extend(re.findall(r"/steps/(\d+)", request.url)))
    page.get_by_role("slider").evaluate(
        "slider => { for (let n = 1; n <= 25; n++) { slider.value = n; slider.dispatchEvent(new Event('input')) } }"
    )
    expect_step(page, 25)
    assert asked == ["1", "25"]


def test_markup_in_a_row_and_a_reply_stays_text(world, page):
    page.goto(f"{world.url}#/tasks/{world.reviews.id}/steps/0")
    expect(page.get_by_text(f"{MARKUP} {LONG_WORD}", exact=True)).to_be_visible()
    unfold(page)
    expect(page.locator(".replies pre").first).to_have_text(f"{MARKUP}\nlabel: positive")
    expect(page.get_by_text("<b>labeller</b>")).to_have_count(3)
    expect(page.locator("main").locator("img, script, b")).to_have_count(0)
    expect(page.get_by_text("simulated")).to_have_count(0)

    page.get_by_label("Next step").click()
    expect(page.locator(".badge", has_text="undecided")).to_be_visible()
    expect(page.locator(".answers li")).to_contain_text(["tive", "tive", "abstained"])


def test_a_split_waits_with_commands_that_work(world, undo, page):
    page.goto(world.url)
    page.get_by_role("link", name="Task 2 is split at step 3").click()
    expect(page.get_by_text("No move is decided.")).to_be_visible()
    expect(page.get_by_role("region", name="VTI and pauses").locator("li")).to_contain_text("VTI of 100")
    waiting = page.get_by_role("region", name="Waiting for a person")
    resolve, _, resume = waiting.locator("code").all_inner_texts()
    world.session.chain.skip(61)
    for command in (resolve, resume):
        words = [{"URL": world.rpc, "ANSWER": "3 0 2"}.get(word, word) for word in shlex.split(command)]
        done = CliRunner().invoke(vagusmaker, words[1:], catch_exceptions=False)
        assert done.exit_code == 0, done.output
    expect(waiting).to_have_count(0)
    expect(page.locator(".badge", has_text="resolved")).to_be_visible()


def test_progress_is_live(world, undo, page, tmp_path):
    task = create_reviews(world.session, tmp_path)
    page.goto(f"{world.url}#/tasks/{task.id}")
    expect(page.get_by_text("No step is on the chain yet.")).to_be_visible()
    expect(page.locator(".figures")).to_contain_text("0 of 3")
    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
        pool.submit(label, world.session, task).result()
    expect(page.locator(".figures")).to_contain_text("3 of 3")
    expect_step(page, 2)


@pytest.mark.parametrize(
    ("place", "ready"), [("", "Newest first"), ("tasks/2", "Step 3"), ("tasks/3/steps/0", "Step 0")]
)
def test_a_phone_never_scrolls_sideways(world, page, place, ready):
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{world.url}#/{place}")
    expect(page.get_by_role("heading", name=ready, exact=True)).to_be_visible()
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_missing_evidence_and_an_outage_show_as_such(world, page, errors, tmp_path):
    with FaultyProxy(world.rpc) as proxy, exploring(tmp_path / "empty", proxy.url, world.contract) as url:
        page.goto(f"{url}#/tasks/{world.split.id}")
        expect(page.locator(".pauses")).to_contain_text("reasons are not in this home")
        page.goto(f"{url}#/tasks/{world.reviews.id}/steps/0")
        for words in ("The task's text was not found", "3 unavailable"):
            expect(page.get_by_text(words)).to_be_visible()
        expect(page.locator(".answers")).to_contain_text("positive")

        proxy.hang_up()
        page.get_by_label("Next step").click()
        expect(page.get_by_role("alert")).to_contain_text("The chain is not answering")
        expect(page.locator(".step")).to_have_text("The chain is not answering.")
        proxy.heal()
        expect(page.get_by_role("alert")).to_have_text("")
        expect(page.locator(".badge", has_text="undecided")).to_be_visible()
        page.close()
    allow_status(errors, 503)


def test_a_link_to_nothing_says_so(world, page, errors):
    page.goto(f"{world.url}#/tasks/99")
    expect(page.get_by_text("There is no task 99")).to_be_visible()
    page.goto(f"{world.url}#/tasks/1/steps/500")
    expect(page.locator(".step")).to_contain_text("500")
    page.get_by_label("Previous step").click()
    expect_step(page, 30)
    allow_status(errors, 404)
