"""A task's invite, and what a sponsor is told when the roster changes."""

from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.protocol.rule import fewest_rounds
from vagusmaker_cli.output import Output
from vagusmaker_runner.contract_errors import explain
from vagusmaker_runner.home import Home
from vagusmaker_runner.invites import DEFAULT_RELAY_URL, Invite, parse_relay_url, parse_rpc_url
from vagusmaker_runner.session import Session


class InviteUrls:
    """The URLs for a task's invite: those given now, or else those that the home was last given.

    A relay URL belongs to one relay account, or to direct mode, so it is not handed on to the next relay.
    """

    def __init__(
        self, home: Home, task: Task, relay: str | None, relay_url: str | None, public_rpc: str | None
    ) -> None:
        self._home, self._task, self._relay = home, task, relay or "direct"
        self._name = f"invites/{task.id}-{task.created_hash[2:18]}"
        self._saved = home.read_json(self._name) or {"relay_urls": {}, "public_rpc": None}
        self._relay_urls: dict[str, str] = dict(self._saved["relay_urls"])
        if relay_url is not None:
            self._relay_urls[self._relay] = parse_relay_url(relay_url)
        self._public_rpc = self._saved["public_rpc"] if public_rpc is None else parse_rpc_url(public_rpc)

    @property
    def relay_url(self) -> str | None:
        return self._relay_urls.get(self._relay)

    def invite(self) -> Invite:
        return Invite.to(self._task, self.relay_url, self._public_rpc)

    def save(self) -> None:
        urls = {"relay_urls": self._relay_urls, "public_rpc": self._public_rpc}
        if urls != self._saved:
            self._home.write_json(self._name, urls)


def require_running(session: Session, task: Task) -> TaskView:
    view = task.view()
    if view.status.ended:
        raise explain(session, Reverted("WrongStatus", (view.status,)))
    return view


def print_invite(session: Session, out: Output, invite: Invite, **facts: object) -> None:
    """Standard output gets the invite alone, for a shell to capture."""
    if session.borrows_devnet:
        out.say("Nodes need the devnet, which is down. Start it with `vagusmaker devnet up`.")
    if invite.relay is None:
        out.say("With no relay to serve it, nodes need the task's spec from Kubo or `task export-evidence`.")
    elif invite.relay == DEFAULT_RELAY_URL:
        out.say(f"It names the relay at {invite.relay}. For voters on other machines, give --relay-url.")
    else:
        out.say(f"It names the relay at {invite.relay}.")
    out.say("Each voter runs `vagusmaker node --join INVITE` with this invite:")
    word = invite.encode()
    out.result({"contract": invite.contract, "task": invite.task, "invite": word, **facts}, word)


def warn_of_small_roster(task: Task, out: Output) -> None:
    view = task.view()
    seats, total = sum(map(bool, view.voters)), sum(view.weights)
    rounds = fewest_rounds(task.rule, max(view.weights, default=0), total, total)
    if not view.staffed:
        out.say(f"The task waits until {task.terms.min_seats} seats are filled; it has {seats}.")
    elif rounds is None or rounds > task.rule.max_rounds:
        out.say(f"A roster of {seats} cannot reach the task's lead even when all agree. Admit more voters.")
    elif seats == 1:
        out.say("The roster is one seat, which can confirm steps and earn the bounty alone.")
