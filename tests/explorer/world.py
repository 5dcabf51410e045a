"""Real tasks on a real chain, and an explorer of them."""

from contextlib import contextmanager

from tests.support.models import Scripted
from tests.support.tasks import create_task, work_on
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_cli.demo.solve import solve
from vagusmaker_cli.explorer.pages import Pages, for_browser
from vagusmaker_cli.explorer.server import serve_explorer
from vagusmaker_runner.session import connect

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>"
LONG_WORD = "w" * 400


def labeller(contested):
    """Calls every review positive, with markup around it, but gives `contested` for the second one, "so-so"."""

    def reply(question):
        return f"{MARKUP}\nlabel: {contested if question.step == 1 else 'positive'}"

    return Scripted(reply, "<b>labeller</b>", {"<i>setting</i>": MARKUP}, tokens=9)


def hanoi(session, fault=None, **flags):

    return solve(session, Scenario(voters=5, **flags), fault, lambda _: None)[0]


def create_reviews(session, folder):
    (folder / "reviews.csv").write_text(f"text\n{MARKUP} {LONG_WORD}\nso-so\nlovely\n")
    settings = {
        "input": "reviews.csv",
        "prompt": "Label this: {text}",
        "pattern": "label: (positive|negative)",
    }
    kind = Rows.from_settings(settings, folder, session.store)
    return create_task(session, kind, Rule(lead=3 * ONE, k=ONE, max_rounds=3), 30 * 10**6, max_undecided=1)


def label(session, task):
    work_on(session, task, map(labeller, ["positive", "negative", "no idea"]))
    return task


@contextmanager
def exploring(home, rpc, contract=None):
    """The address of an explorer that runs in this process."""
    with (
        connect(home, rpc, contract) as session,
        serve_explorer(Pages(for_browser(session, True, contract)), 0) as url,
    ):
        yield url
