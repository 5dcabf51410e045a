"""Real tasks on a real chain, and an explorer of them."""

import asyncio
from contextlib import closing, contextmanager

from vagusmaker.chain.offer import Offer
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.models.base import Reply
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_cli.demo.solve import solve
from vagusmaker_cli.explorer.pages import Pages, for_browser
from vagusmaker_cli.explorer.server import serve_explorer
from vagusmaker_runner.local_network import LocalNetwork, Seat
from vagusmaker_runner.session import connect

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>"
LONG_WORD = "w" * 400


class Labeller:
    """Calls every review positive, with markup round it, except that the seats disagree about "so-so"."""

    name = "<b>labeller</b>"

    def __init__(self, seat):
        self.settings = {"<i>setting</i>": MARKUP}
        self._contested = ["positive", "negative", "no idea"][seat]

    async def sample(self, question, prompt, seed):
        return Reply(f"{MARKUP}\nlabel: {self._contested if 'so-so' in prompt else 'positive'}", 9)


def hanoi(session, fault=None, **flags):

    return solve(session, Scenario(voters=5, **flags), fault, lambda _: None)[0]


def create_reviews(session, folder):
    (folder / "reviews.csv").write_text(f"text\n{MARKUP} {LONG_WORD}\nso-so\nlovely\n")
    settings = {
        "input": "reviews.csv",
        "prompt": "Label this: {text}",
        "pattern": "label: (positive|negative)",
    }
    offer = Offer(
        kind=Rows.from_settings(settings, folder, session.store),
        rule=Rule(lead=3 * ONE, k=ONE, max_rounds=3),
        token=session.token(),
        bounty=30 * 10**6,
        relay=session.account("relay").address,
        voters=[session.account(f"voter{seat}").address for seat in range(3)],
        error_rate=0.1,
        max_undecided=1,
    )
    return session.create_task(session.sender("sponsor"), offer)


def label(session, task):
    seats = [Seat(session.sender(f"voter{seat}"), Labeller(seat)) for seat in range(3)]
    with closing(LocalNetwork(session, task, task.kind(session.store), seats)) as network:
        asyncio.run(network.run())
    return task


@contextmanager
def exploring(home, rpc, contract=None):
    """The address of an explorer that runs in this process."""
    with (
        connect(home, rpc, contract) as session,
        serve_explorer(Pages(for_browser(session, True, contract)), 0) as url,
    ):
        yield url
