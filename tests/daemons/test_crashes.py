"""Every part in a process of its own, killed and suspended in the middle of a task."""

import os
import random
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing

import psutil

from tests.daemons.network import make_task
from tests.support.chains import free_port
from tests.support.daemon import Daemon
from tests.support.model_server import ModelServer, failure
from tests.support.waits import PATIENCE, wait_for
from vagusmaker.chain.task import Safety
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.grader import best_move, true_state
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_agents.sampler import sample_seed
from vagusmaker_cli.demo.hanoi import grader_for
from vagusmaker_runner.devnet import Devnet, lifecycle
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.session import connect
from vagusmaker_runner.summary import summarize

SEED = int(os.environ.get("VAGUSMAKER_TEST_SEED", "1"))
HANOI = Hanoi(5)
RULE = Rule(6 * ONE, ONE, 40)


class PacedModel:
    """Serves the simulated model, and refuses every step from `limit` on, which makes the relay end its window."""

    def __init__(self):
        questions = (Question(step, true_state(HANOI, step)) for step in range(HANOI.steps))
        self._questions = {HANOI.prompt(question): question for question in questions}
        self._model = SimulatedModel(HANOI, 0)
        self.limit = self.reached = 0
        # The seed of each reply, by the name of the model that was asked for.
        self.seeds = defaultdict(list)

    def __call__(self, request):
        question = self._questions[request.prompt]
        self.reached = max(self.reached, question.step)
        if question.step >= self.limit:
            return failure(401)
        self.seeds[request.body["model"]].append(request.body["seed"])
        wrong = self._model.wrong_moves(question, legal_only=False)
        chance = random.Random(request.body["seed"])
        move = chance.choice(wrong) if chance.random() < 0.1 else best_move(question.state)
        return self._model.reply_with(question, move).text


def journalled_seeds(folder, voter):
    with closing(Journal(folder)) as journal:
        turns = Counter(sample[:2] for entry in journal.entries.values() for sample in entry.samples)
    return {
        sample_seed(int(voter, 16), step, 0, number, tries)
        for (step, number), count in turns.items()
        for tries in range(count)
    }


def test_a_task_survives_kills_and_a_long_suspension(tmp_path, kubo_api):
    chance, model, devnet = random.Random(SEED), PacedModel(), Devnet(tmp_path / "sponsor")
    with ExitStack() as stack:
        stack.callback(devnet.down)
        url = devnet.up("ganache")
        session = stack.enter_context(connect(tmp_path / "sponsor", url, ipfs=kubo_api))
        session.deploy_if_needed()
        task, port = make_task(session, HANOI, 5, RULE), free_port()
        chain, voters = session.chain, task.view().voters
        server = stack.enter_context(ModelServer(model))

        place = ("--rpc", url, "--contract", task.deployment.manager.address, "--ipfs", kubo_api)
        invite = Invite.to(task, f"ws://127.0.0.1:{port}").encode()
        nodes = [
            stack.enter_context(
                Daemon(
                    tmp_path / f"node{seat}",
                    "node",
                    "--join",
                    invite,
                    "--key",
                    f"voter{seat}",
                    "--model",
                    f"seat{seat}@{server.url}",
                )
            )
            for seat in range(5)
        ]
        oracle = stack.enter_context(Daemon(tmp_path / "oracle", "oracle", *place))
        relay = stack.enter_context(
            Daemon(tmp_path / "relay", "relay", task.id, "--port", port, *place, "--publish")
        )
        for node in nodes:
            node.wait_for("connected to the relay")
        wait_for(lambda: "vagusmaker_relay_connected_seats 5.0" in relay.get("/metrics").text)
        victim, lost = chance.randrange(5), set()

        def seeds_of(seat):
            return model.seeds[f"seat{seat}"]

        def kill_node():
            nodes[victim].kill()
            folder = nodes[victim].home / session.journal_folder(task, voters[victim]).relative_to(
                session.home.path
            )
            server.drain()  # a call that it had sent may still be on its way to the model
            # Only the calls in flight may be made again, and a model has at most four.
            lost.update(set(seeds_of(victim)[-4:]) - journalled_seeds(folder, voters[victim]))
            connections = len(nodes[victim].events("connected to the relay"))
            nodes[victim].start("node").wait_for("connected to the relay", connections + 1)

        def kill_relay():
            relay.restart()
            relay.wait_for("relay listening", 2)

        def kill_chain():
            ganache = psutil.Process(devnet.status().pid)
            ganache.kill()
            wait_for(lambda: not lifecycle.is_alive(ganache))
            assert devnet.up() == url

        def suspend():
            for daemon in (*nodes, relay, oracle):
                daemon.process.send_signal(signal.SIGSTOP)
            stopped = [psutil.Process(daemon.process.pid) for daemon in (*nodes, relay, oracle)]
            wait_for(lambda: all(each.status() == psutil.STATUS_STOPPED for each in stopped))
            chain.skip(3700)
            for daemon in (*nodes, relay, oracle):
                daemon.process.send_signal(signal.SIGCONT)

        def resume_if_paused():
            """The oracle may rightly take an hour without a settlement for a stall."""
            if task.view().safety is Safety.DANGER:
                chain.skip(60)
                session.sender("sponsor").send(task.deployment.ans.call("resume", task.id))

        faults = [kill_node, kill_chain, suspend, kill_relay, oracle.restart]
        chance.shuffle(faults)
        for fault, step in zip(faults, sorted(chance.sample(range(1, HANOI.steps - 3, 4), 5)), strict=True):
            model.limit = step
            wait_for(lambda step=step: model.reached >= step or resume_if_paused(), every=1)
            model.limit += 3
            time.sleep(chance.uniform(0, 1.5))  # varies the moment of the fault; any moment must pass
            fault()
        model.limit = HANOI.steps
        wait_for(lambda: task.view().status.ended or resume_if_paused(), every=1)

        assert [daemon.process.wait(PATIENCE) for daemon in (relay, *nodes)] == [0] * 6
        assert not any(node.events("stopped signing") for node in nodes)
        assert task.view().settlements > 2
        assert any(node.events("capability renewed") for node in nodes)
        summary = summarize(task, session.store, grader_for(task))
        assert (summary["status"], summary["wrong_steps"], summary["red_flags"]) == ("completed", 0, 0)
        assert summary["audit_ok"] and summary["steps"] == HANOI.steps

        manager, token = task.deployment.manager, task.token
        owed = [manager.read("claimable", token.address, each) for each in (*voters, task.view().relay)]
        assert all(owed) and sum(owed) == summary["paid"] <= task.terms.bounty // HANOI.steps * HANOI.steps
        assert sum(owed) + summary["refunded"] == token.balance(manager.address) == task.terms.bounty
        for seat in range(5):
            repeated = {seed for seed, calls in Counter(seeds_of(seat)).items() if calls > 1}
            assert repeated <= (lost if seat == victim else set())
