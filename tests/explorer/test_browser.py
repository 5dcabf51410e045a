"""The page, in a real Chromium. Tests that take `size` run at the widths of a desktop and a phone, by keyboard."""

import re

import pytest
from playwright.sync_api import expect

from tests.explorer.world import (
    DISCARD,
    DISSENT,
    HEBREW,
    LONG,
    LONG_ANSWER,
    LONG_WORD,
    MARKUP,
    RIGHT_TO_LEFT,
    RIVALS,
    UNDECIDED,
    create_reviews,
    exploring,
    hanoi,
    work_up_to,
)
from tests.support.browser import (
    DESKTOP,
    PHONE,
    allow_status,
    aside,
    check_access,
    click,
    open_page,
    press,
    tab_to,
)
from tests.support.command import follow
from tests.support.proxy import FaultyProxy
from vagusmaker.chain.events import WindowSubmitted
from vagusmaker.history import results


@pytest.fixture(scope="module")
def tab(browser):
    """One for all these tests, since loading the page and axe costs more than most of them do."""
    with open_page(browser, errors := []) as page:
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.clock.install()
        yield page, errors


@pytest.fixture
def errors(tab):
    return tab[1]


@pytest.fixture
def page(request, tab, world):
    page, errors = tab
    errors.clear()
    yield page
    # It asks for nothing at an unknown address. Only unloading it also ends a request that is under way.
    page.goto("about:blank" if "undo" in request.fixturenames else f"{world.url}#/between-tests")
    assert errors == []


@pytest.fixture(params=["desktop", "phone"])
def size(request, page):
    """The phone has dark colours, so that axe sees both sets."""
    page.set_viewport_size(PHONE if request.param == "phone" else DESKTOP)
    page.emulate_media(color_scheme="dark" if request.param == "phone" else "light")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def go(page, world, address):
    page.goto(f"{world.url}#/{address}")


def expect_heading(page, name):
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()


def expect_rows(page, numbers):
    expect(page.locator(".rows tbody a")).to_have_text([f"Row {number}" for number in numbers])


def expect_nothing_cut_off(page):
    cut = """all => all.filter(each => each.scrollWidth > each.clientWidth
        || each.getBoundingClientRect().right > innerWidth).map(each => each.outerHTML)"""
    assert page.locator(".seats, .seats summary, .who, .turns, .answers li, td").evaluate_all(cut) == []


def event(page, title):
    return region(page, "Timeline").locator("li", has=page.get_by_text(title, exact=True))


def refresh(page):
    """Skips the wait for the page's next request."""
    page.clock.fast_forward(2000)


def test_a_job_is_found_by_name_and_its_rows_by_status_text_and_id(world, page, size):
    go(page, world, "")
    listed = page.locator("tr", has=link(page, "orders.yaml"))
    for words in ("What does this customer want?", "ant, bee, cat", "task 5 (panel), task 6", "needs review"):
        expect(listed).to_contain_text(words)
    expect(listed).to_contain_text(f"${world.orders.data['cost']:.2f}{world.orders.calls} calls")
    expect(listed.locator(".tally")).to_have_text("56 confirmed, 3 undecided, 1 skipped")
    torn = page.locator("tr", has=link(page, "torn.yaml"))
    expect(torn.locator(".badge, .tally a")).to_have_text(["needs review", "3 undecided"])
    check_access(page)

    press(page, link(listed, "3 undecided"))
    expect_rows(page, UNDECIDED)
    expect(page.locator(".rows tbody tr").first).to_contain_text(RIVALS["ant"])
    expect(region(page, "Prompt")).to_contain_text("What does this customer want?")
    expect(region(page, "Passes").locator(".tally")).to_have_text(
        ["54 confirmed, 4 passed on", "1 confirmed, 3 undecided"]
    )
    expect(region(page, "Voters").locator("strong")).to_have_text(["ant", "bee", "cat"])
    expect(region(page, "Waiting for a person").locator("code")).to_contain_text("orders.yaml --web")
    expect(page.locator("main")).not_to_contain_text("no sign of trouble")
    check_access(page)

    press(page, page.get_by_label("Status"), "Home")
    expect_rows(page, range(1, 26))
    click(page, "Next page")
    expect_rows(page, range(26, 51))
    for box, number in (("With dissent", DISSENT), ("With discards", DISCARD)):
        press(page, page.get_by_label(box), "Space")
        expect_rows(page, sorted([number, *UNDECIDED]))
        page.keyboard.press("Space")
    for sought, numbers in (("k-1037", [37]), ("$post", UNDECIDED), ("ORDER 2 CAME", [2]), ("no such", [])):
        press(page, page.get_by_role("searchbox"), "Control+a")
        page.keyboard.insert_text(sought)
        expect_rows(page, numbers)
    expect(region(page, "Rows").get_by_role("status")).to_have_text("0 of 60 rows match.")


def test_a_row_shows_its_long_candidates_and_leads_to_the_next_disputed(world, page, size):
    go(page, world, f"{world.addresses['orders.yaml']}/rows?search=soup")
    press(page, link(page, "Row 7"))
    expect_heading(page, "Row 7")
    expect(region(page, "Row view")).to_contain_text("id K-1007")
    for answer in RIVALS.values():
        expect(page.locator(".answers").get_by_text(answer, exact=True)).to_be_visible()
    press(page, page.locator("summary", has_text="cat"))
    expect(page.locator(".replies")).to_contain_text("discarded")
    check_access(page)
    for number in (DISSENT, 37):
        click(page, "Next disputed row")
        expect_heading(page, f"Row {number}")
    press(page, link(page, "step 2 of task 6"))
    expect_heading(page, "Row 37")
    page.go_back()
    press(page, link(page, "Back to the table"))
    expect(page.get_by_role("searchbox")).to_have_value("soup")


def test_a_programs_row_shows_its_questions_in_order(world, page, size):
    go(page, world, world.addresses["sums.yaml"])
    expect(page.locator(".rows tbody tr").last).to_contain_text("sum378twice756")
    press(page, link(page, "Row 2"))
    questions = [f"What is {term * (term - 1) // 2} + {term}?" for term in range(1, 28)]
    expect(page.locator(".asked")).to_have_text(questions[:25])
    click(page, "Next page")
    expect(page.locator(".asked")).to_have_text(questions[25:])
    press(page, page.locator(".questions summary").last)
    expect(page.locator(".answers")).to_contain_text("378")
    check_access(page)


def test_a_red_flag_gives_its_step_its_move_and_its_penalty(world, page, size):
    go(page, world, "")
    press(page, link(page, "1 red flag"))
    flag = event(page, "Red flag")
    expect(flag).to_contain_text("100 points of reputation")
    after = re.search(r"to (\d+)", flag.inner_text())[1]
    cheat = region(page, "Voters").locator("tr", has_text="red-flagged")
    now = world.session.deployment.reputation.read("reputationOf", cheat.locator("code").inner_text())
    expect(cheat).to_contain_text(f"{after} \N{MINUS SIGN}100 penalty{now:,} after later work")
    press(page, link(flag, "step 3"))
    expect(page.locator(".step > .flag")).to_contain_text(re.compile("100 points.*The illegal answer3 0 1"))
    expect(page.locator(".step > .flag").get_by_text("3 0 1", exact=True)).to_be_visible()
    check_access(page)


def test_the_pool_has_a_page_and_its_draws_are_in_the_timeline(world, page, size):
    go(page, world, "")
    press(page, link(page, "Pool"))
    expect(page.locator(".figures")).to_contain_text("3 voterswith 600 USDC staked")
    stakers = region(page, "Stakers").locator("tbody tr")
    expect(stakers).to_contain_text(["300 USDC50% of the draws", "200 USDC", "100 USDC"])
    expect(stakers.filter(has_text="1 seat now")).to_have_count(2)
    check_access(page)
    press(page, link(page, "1 replacement"))
    titles = region(page, "Timeline").locator(".badge")
    expect(titles).to_have_text(["Seat drawn", "Seat lost", "2 seats drawn", "Funded"])


def test_all_32_seats_show_with_nothing_cut_off(world, page, size):
    go(page, world, f"tasks/{world.crowd.id}")
    expect(page.locator(".seats summary")).to_have_count(32)
    expect(region(page, "Voters").locator("tbody tr")).to_have_count(32)
    expect_nothing_cut_off(page)
    press(page, link(page, "Voters"))
    expect(page.locator("div:focus")).to_contain_text("Agreement")
    press(page, page.locator(".seats summary").last)
    expect(page.locator(".replies")).to_be_visible()
    check_access(page)


def test_others_text_stays_text_in_its_own_direction_and_within_a_height(world, page, size):
    rows = f"{world.addresses['orders.yaml']}/rows"
    direction = "element => getComputedStyle(element).direction"
    go(page, world, rows)
    assert page.get_by_text(HEBREW).first.evaluate(direction) == "rtl"
    assert page.locator("tr", has_text="long long").bounding_box()["height"] < 200
    expect(page.locator(".rows")).to_contain_text(MARKUP)
    go(page, world, f"{rows}/{RIGHT_TO_LEFT}")
    assert page.locator(".answers").get_by_text(HEBREW).evaluate(direction) == "rtl"
    go(page, world, f"{rows}/{LONG}")
    boxes = page.get_by_text(LONG_ANSWER, exact=True)
    expect(boxes).to_have_count(3)
    assert max(boxes.evaluate_all("all => all.map(each => each.offsetHeight)")) < 250
    press(page, boxes.first, "End")
    expect(boxes.first).not_to_have_js_property("scrollTop", 0)

    go(page, world, f"tasks/{world.reviews.id}/steps/0")
    expect(page.get_by_text(f"{MARKUP} {LONG_WORD}", exact=True)).to_be_visible()
    press(page, page.locator(".seats summary", has_text="<b>labeller</b>").first)
    expect(page.locator(".replies .text")).to_have_text(f"{MARKUP}\nlabel: positive")
    expect(page.locator("main").locator("img, script, b")).to_have_count(0)
    check_access(page)


def test_a_hanoi_step_is_drawn_and_the_keyboard_reaches_any_other(world, page, size):
    go(page, world, f"tasks/{world.solved.id}/steps/15")
    expect(page.get_by_role("img", name="Peg 0: 5. Peg 1: 4, 3, 2, 1. Peg 2: empty.")).to_be_visible()
    expect(page.get_by_text("simulated voters")).to_be_visible()
    for name in ("the margin is", "The VTI over time"):
        (chart := page.get_by_role("img", name=name)).scroll_into_view_if_needed()
        expect(chart.locator("canvas")).to_be_visible()
    press(page, page.locator("summary", has_text="Transaction"))
    window = next(world.solved.events_of(WindowSubmitted))
    for words in ("Disk 5 moves from peg 0 to peg 2.", "accepted by the contract", window.tx_hash):
        expect(region(page, "Step view")).to_contain_text(words)

    press(page, page.get_by_role("slider"), "Home")
    expect_heading(page, "Step 0")
    click(page, "Next disputed step")
    expect_heading(
        page, f"Step {next(each.step for each in results(world.solved) if each.step and each.votes_against)}"
    )
    asked = []
    page.on("request", lambda request: asked.extend(re.findall(r"/steps/(\d+)", request.url)))
    page.get_by_role("slider").evaluate(
        "slider => { for (let n = 20; n <= 30; n++) { slider.value = n; slider.dispatchEvent(new Event('input')) } }"
    )
    expect_heading(page, "Step 30")
    assert asked == ["20", "30"]
    click(page, "Next disputed step")
    expect(page.get_by_text("No later step is disputed.")).to_be_visible()
    tab_to(page, page.get_by_label("Step number"))
    page.keyboard.type("12\n")
    page.reload()
    expect_heading(page, "Step 12")


def test_a_split_has_ready_commands_and_the_page_moves_on_with_it(world, undo, page, size):
    go(page, world, "")
    press(page, link(page, f"Task {world.split.id} is split at step 3"))
    waiting = region(page, "Waiting for a person")
    expect(waiting.locator("code")).to_have_count(4)
    *resolves, _reopen, resume = waiting.locator("code").all_inner_texts()
    assert not re.search(r"\b[A-Z]{3,}\b", " ".join([*resolves, resume]))
    expect(page.locator(".seats summary")).to_have_count(5)
    expect_nothing_cut_off(page)
    check_access(page)
    copy = waiting.locator(".choice", has_text="'3 0 2'").get_by_role("button")
    press(page, copy)
    expect(copy).to_have_text("Copied")

    world.session.chain.skip(61)
    aside(follow, page.evaluate("navigator.clipboard.readText()"))
    refresh(page)
    expect(waiting).to_contain_text("That was for a split, which is over.")
    expect(region(page, "Step view").locator(".title .badge").first).to_have_text("resolved")
    aside(follow, resume)
    refresh(page)
    expect(waiting).to_contain_text("Now start the voters again")
    expect(page.locator("h1 + .badge")).to_have_text("stopped")
    aside(hanoi, world.session, disks=3)
    refresh(page)
    expect(page.locator(".figures .tally")).to_have_text("6 confirmed, 1 resolved")
    expect(waiting).to_have_count(0)
    expect(region(page, "VTI")).to_contain_text("The task is over. The highest reading was 100.")
    expect(page.locator("main")).not_to_contain_text("voters are split")
    titles = region(page, "Timeline").locator(".badge")
    expect(titles).to_contain_text(["Completed", "Resumed", "Resolved", "Paused", "Split"])
    expect(event(page, "Paused").get_by_role("link")).to_have_text("step 3")
    press(page, link(event(page, "Completed"), "step 6"))
    expect_heading(page, "Step 6")
    press(page, link(event(page, "Split"), "step 3"))
    expect_heading(page, "Step 3")


def test_a_run_that_stopped_and_a_task_that_failed_say_why(world, page, size):
    go(page, world, "")
    expect(page.locator("tr", has=link(page, "short.yaml")).locator(".badge")).to_have_text("stopped")
    press(page, link(page, "The run of short.yaml has stopped"))
    expect_heading(page, "short.yaml")
    expect(region(page, "Waiting for a person")).to_contain_text("raise --max-calls to continue")
    check_access(page)
    press(page, link(page, "Jobs"))
    press(page, link(page, f"Task {world.failed.id}"))
    expect(page.locator(".notice")).to_contain_text("It used all its steps (1) without reaching its goal.")
    check_access(page)


def test_following_shows_when_it_stops_and_can_start_again(world, undo, page, size, tmp_path):
    def settle(steps):
        aside(work_up_to, world.session, task, steps)
        refresh(page)

    task = create_reviews(world.session, tmp_path, prompt="After {previous}: {text}", initial="-")
    go(page, world, f"tasks/{task.id}/steps")
    expect(page.get_by_text("No step is on the chain yet.")).to_be_visible()
    settle(1)
    expect_heading(page, "Row 1")
    expect(page.get_by_text("following live")).to_be_visible()

    # A click and a swipe both begin with this event.
    page.locator(".answers").dispatch_event("pointerdown")
    expect(page.locator(".moves .badge")).to_have_text("held")
    expect(page).to_have_url(re.compile("/steps/0$"))
    press(page, page.locator("summary", has_text="Merkle proof"))
    settle(2)
    expect(page.locator(".moves")).to_contain_text("held 1 later")
    expect_heading(page, "Row 1")
    expect(page.get_by_text("Leaf")).to_be_visible()
    check_access(page)

    click(page, "Follow the latest")
    expect_heading(page, "Row 2")
    expect(page).to_have_url(re.compile("/steps$"))
    page.keyboard.press("PageDown")
    expect(page).to_have_url(re.compile("/steps/1$"))

    world.session.sender("voter0").send(world.session.deployment.manager.call("leaveSeat", task.id))
    refresh(page)
    expect(event(page, "Seat lost")).to_contain_text(re.compile(r"row 2.*lost its seat \(left\)"))
    press(page, link(event(page, "3 seats filled"), "row 1"))
    expect_heading(page, "Row 1")


def test_a_link_opens_what_it_means_or_says_that_there_is_none(world, page, errors, size):
    task = f"tasks/{world.solved.id}"
    for step, ending in enumerate((".", "/", ").", "/,"), 1):
        go(page, world, f"{task}/steps/{step}{ending}")
        expect_heading(page, f"Step {step}")
    for thousands in ("1,023", "1%2C024"):
        go(page, world, f"{task}/steps/{thousands}")
        expect(page.locator(".step")).to_contain_text(f"has no step 10{thousands[-2:]}")
    click(page, "Previous step")
    expect_heading(page, "Step 30")
    # The last of these is not asked for again, so no error comes after the test.
    for address, words in (
        (f"{world.addresses['orders.yaml']}/rows/0", "This table has no row 0"),
        ("tasks/99", "There is no task 99"),
        (f"{task}/stepz/1", "The explorer has no page at"),
        (f"jobs/{'0' * 32}", "This home has no such job"),
    ):
        go(page, world, address)
        expect(page.get_by_text(words)).to_be_visible()
    check_access(page)
    allow_status(errors, 404)


def test_with_only_the_chain_it_shows_the_answers_and_outlasts_an_outage(world, page, errors, tmp_path):
    page.set_viewport_size(DESKTOP)
    with FaultyProxy(world.rpc) as proxy, exploring(tmp_path / "empty", proxy.url, world.contract) as url:
        page.goto(f"{url}#/tasks/{world.reviews.id}")
        expect(page.locator(".figures .tally")).to_have_text("2 confirmed, 1 undecided")
        expect(page.locator(".rows tbody tr")).to_contain_text(["positive", "undecided", "positive"])
        press(page, link(page, "Step 0"))
        expect(page.locator(".step")).to_contain_text("The task's text was not found")
        expect(page.get_by_text("no evidence", exact=True)).to_have_count(3)

        proxy.hang_up()
        click(page, "Next step")
        refresh(page)
        expect(page.get_by_role("alert")).to_contain_text("The chain is not answering")
        expect(page.locator(".step")).to_have_text("The chain is not answering.")
        proxy.heal()
        refresh(page)
        expect(page.get_by_role("alert")).to_have_text("")
        expect(page.locator(".badge", has_text="undecided")).to_be_visible()
        page.goto("about:blank")
    allow_status(errors, 503)
