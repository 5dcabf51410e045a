"""Real tasks on a real chain, and an explorer of them."""

import csv
import re
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import yaml

from tests.support.model_server import ModelServer, Response
from tests.support.models import Scripted
from tests.support.tasks import create_task, work_on
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.pool import Pool
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_cli import api
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_cli.demo.solve import solve
from vagusmaker_cli.explorer.pages import Pages, for_browser
from vagusmaker_cli.explorer.server import serve_explorer
from vagusmaker_runner.deployments import mint_test_usdc
from vagusmaker_runner.session import connect

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>"
LONG_WORD = "w" * 400
HEBREW = "המרק היה קר, והלחם יבש!"
LONG_ANSWER = "long " * 799 + "words"
RIVALS = {
    "ant": "the customer wants the money back today",
    "bee": 'it\'s -- "a replacement", sent by $POST tomorrow',
}
# Of the 60 orders. One voter dissents on the first of these, and another's first reply is discarded on the second.
DISSENT, DISCARD, BLANK, REPEAT, RIGHT_TO_LEFT, LONG = 12, 20, 30, 31, 3, 4
UNDECIDED = [7, 37, 55]
SHORT = {"prompt": "{text}", "answer": "text"}
PROGRAM = """
async def main(ask, row):
    total = 0
    for term in range(1, int(row["terms"]) + 1):
        total = await ask(f"What is {total} + {term}?", int)
    return {"sum": total, "twice": 2 * total}
"""

client = httpx.Client(trust_env=False, timeout=120)


def get(url, path):
    """The answer, once the server has read all that it needs."""
    while True:
        response = client.get(f"{url}api/{path}")
        assert response.status_code == 200, response.text
        if not (answer := response.json()).get("reading"):
            return answer


def build(session, folder):
    """The cheat comes first, so that later tasks bring its reputation back up."""
    world = SimpleNamespace(
        session=session, folder=folder, contract=session.deploy_if_needed().manager.address
    )
    world.cheat = hanoi(session, "cheat", disks=3)
    world.solved = hanoi(session, disks=5)
    world.split = hanoi(session, "split", disks=3)
    world.reviews = label(session, create_reviews(session, folder))
    world.orders = run(session, write_orders(folder), answer_order())
    world.sums = run(session, write_sums(folder), add_up)
    short = write_task(folder / "short.yaml", ["text"], [[f"Order {n}"] for n in range(100, 130)], **SHORT)
    run(session, short, answer_order(), max_calls=12)
    world.pooled = draw_from_pool(session)
    world.crowd = hanoi(session, voters=32, disks=1)
    world.failed = create_task(session, Hanoi(1), Rule(3 * ONE, ONE, 1), 10**6)
    work_on(session, world.failed, [Scripted(lambda _: "move = [1, 0, 1]\nnext_state = [[], [1], []]")] * 3)
    torn = write_task(folder / "torn.yaml", ["text"], [["Who?"], ["Why?"], ["How?"]], **SHORT)
    world.torn = run(session, torn, lambda request: request.body["model"])
    return world


def run(session, task_file, script, **options):
    def reply(request):
        message = {"role": "assistant", "content": script(request)}
        usage = {"prompt_tokens": 1000, "completion_tokens": 100}
        return Response({"choices": [{"finish_reason": "stop", "message": message}], "usage": usage})

    with ModelServer(reply) as server:
        voters = [{"model": name, "url": server.url, "price": "1/10"} for name in ("ant", "bee", "cat")]
        (roster := task_file.with_name("voters.yaml")).write_text(yaml.safe_dump({"voters": voters}))
        where = {
            "home": session.home.path,
            "rpc": session.chain.url,
            "out": task_file.with_suffix(".out.csv"),
        }
        return api.run(task_file, voters_file=roster, **where, **options)


def write_task(path, header, rows, **keys):
    with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    rule = {"lead": 3, "k": 2, "max_rounds": 2, "max_undecided": 0.5, "bounty": 5}
    path.write_text(yaml.safe_dump({"kind": "rows", "input": f"{path.stem}.csv", **rule, **keys}))
    return path


def write_orders(folder):
    texts = {number: f"Order {number} came late, and the Soup was cold." for number in range(1, 61)}
    texts |= {BLANK: "", REPEAT: texts[1], RIGHT_TO_LEFT: HEBREW, 5: f"Order 5 {MARKUP} {LONG_WORD}"}
    rows = [(f"K-{1000 + number}", text, "private") for number, text in texts.items()]
    keys = {
        "prompt": "What does this customer want?\n{text}",
        "answer": "text",
        "panel": 2,
        "max_tokens": 2000,
    }
    return write_task(folder / "orders.yaml", ("id", "text", "phone"), rows, **keys)


def answer_order():
    seen = set()

    def script(request):
        number, model = int((re.search(r"Order (\d+)", request.prompt) or [0, 0])[1]), request.body["model"]
        is_first = (number, model) not in seen
        seen.add((number, model))
        if number in UNDECIDED:
            return RIVALS.get(model, "")
        if (number, model) == (DISCARD, "ant") and is_first:
            return "<think>"
        if number == DISSENT and model == "bee" and (is_first or "again" not in seen):
            seen.update([] if is_first else ["again"])
            return "an apology"
        return {0: HEBREW, LONG: LONG_ANSWER}.get(number, "a refund")

    return script


def write_sums(folder):
    (folder / "sums.py").write_text(PROGRAM)
    return write_task(
        folder / "sums.yaml",
        ["terms", "phone"],
        [[3, "private"], [27, "private"]],
        kind="program",
        program="sums.py",
        max_questions=99,
    )


def add_up(request):
    return str(sum(map(int, re.search(r"(\d+) \+ (\d+)", request.prompt).groups())))


def draw_from_pool(session):
    """Three stakers, and a task of two seats, of which one is given up and drawn again."""
    pool, payer = Pool.listed(session.deployment), session.sender("sponsor")
    stakers = {each.address: each for each in (session.sender(f"voter{seat}") for seat in range(3))}
    for times, staker in enumerate(stakers.values(), 1):
        mint_test_usdc(staker, pool.token, times * pool.min_stake)
        pool.join(staker, times * pool.min_stake)
    offer = Offer(Hanoi(3), Rule(3 * ONE, ONE, 3), pool.token, 10**6, payer.address, [], 0.1, planned_seats=2)
    mint_test_usdc(payer, pool.token, 10**7)
    task = pool.post(payer, offer, offer.terms(pool.rules_for(offer.kind), session.store), "ws://127.0.0.1:1")
    stakers[pool.draw(payer, task.id).drawn[0]].send(session.deployment.manager.call("leaveSeat", task.id))
    pool.tend(payer, task.id)
    return task


def labeller(contested):
    """Calls every review positive, with markup around it, but gives `contested` for the second one, "so-so"."""

    def reply(question):
        return f"{MARKUP}\nlabel: {contested if question.step == 1 else 'positive'}"

    return Scripted(reply, "<b>labeller</b>", {"<i>setting</i>": MARKUP}, tokens=9)


def hanoi(session, fault=None, voters=5, **flags):
    return solve(session, Scenario(voters=voters, **flags), fault, lambda _: None)[0]


def create_reviews(session, folder, **keys):
    (folder / "reviews.csv").write_text(f"text\n{MARKUP} {LONG_WORD}\nso-so\nlovely\n")
    settings = {
        "input": "reviews.csv",
        "prompt": "Label this: {text}",
        "pattern": "label: (positive|negative)",
    }
    kind = Rows.from_settings(settings | keys, folder, session.store)
    return create_task(session, kind, Rule(lead=3 * ONE, k=ONE, max_rounds=3), 30 * 10**6, max_undecided=1)


def label(session, task):
    work_on(session, task, map(labeller, ["positive", "negative", "no idea"]))
    return task


def work_up_to(session, task, steps):
    """The voters stop answering after so many steps."""

    def reply(question):
        if question.step >= steps:
            raise ModelUnavailable("it has stopped")
        return "label: positive"

    work_on(session, task, [Scripted(reply)] * 3)


@contextmanager
def exploring(home, rpc, contract=None):
    """The address of an explorer that runs in this process."""
    with (
        connect(home, rpc, contract) as session,
        serve_explorer(Pages(for_browser(session, True, contract)), 0) as url,
    ):
        yield url
