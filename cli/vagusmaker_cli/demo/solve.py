"""Creating the demo's task, or finding the one that was left unfinished, and running it."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from decimal import Decimal

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker_cli.demo.faults import make_seat
from vagusmaker_cli.demo.scenario import BOUNTY_USDC, Fault, Scenario
from vagusmaker_cli.progress import progress_bar
from vagusmaker_runner.local_network import LocalNetwork, Stop
from vagusmaker_runner.run_index import GO_ON, RunIndex, end_with_devnet
from vagusmaker_runner.session import Session


def solve(
    session: Session, scenario: Scenario, fault: Fault | None, say: Callable[[str], None]
) -> tuple[Task, Stop]:
    if not session.chain.is_devnet:
        raise BadInput(
            f"the demo uses a devnet's funded accounts, and {session.chain.label} is not a devnet; leave out --rpc"
        )
    end_with_devnet(session)
    senders = [session.sender(f"voter{seat}") for seat in range(scenario.voters)]
    if not session.has_deployment:
        say("Deploying the contracts and a test USDC.")
    session.deploy_if_needed()

    with RunIndex(session, ["demo", *scenario.flags()]) as unfinished:
        task = unfinished.find(variant=fault)
        if task:
            # A fault is injected only once, so that the task can be finished.
            fault = None
            say(f"Going on with task {task.id} from step {task.view().step:,}.")
        else:
            task = session.create_task(
                session.sender("sponsor"), _offer(session, scenario, [s.address for s in senders])
            )
            unfinished.note(task, variant=fault)
            say(_describe(task, scenario))

        seats = [make_seat(scenario, fault, seat, sender) for seat, sender in enumerate(senders)]
        with closing(LocalNetwork(session, task, task.kind(session.store), seats)) as network:
            stop = _run(task, network)
            if stop.stalled:
                say(
                    f"The task has stalled. Moving the devnet's clock on by its stall time, {task.terms.stall_time} s."
                )
                session.chain.skip(task.terms.stall_time)
                network.oracle.tick()
                stop = stop._replace(view=task.view())
    return task, stop


def _run(task: Task, network: LocalNetwork) -> Stop:
    try:
        with progress_bar(task.view().step, task.terms.steps) as show:
            return asyncio.run(network.run(show))
    except KeyboardInterrupt:
        raise VagusError(f"interrupted; {GO_ON}") from None
    except ChainUnavailable as error:
        raise VagusError(f"{error}, and {GO_ON}") from error


def _offer(session: Session, scenario: Scenario, voters: list[str]) -> Offer:
    token = session.token()
    return Offer(
        kind=scenario.hanoi,
        rule=scenario.plan.rule,
        token=token,
        bounty=token.to_units(Decimal(BOUNTY_USDC)),
        relay=None if scenario.direct else session.account("relay").address,
        voters=voters,
        error_rate=scenario.planned_error_rate,
    )


def _describe(task: Task, scenario: Scenario) -> str:
    plan = scenario.plan
    return (
        f"Task {task.id}: {scenario.disks} disks, {task.terms.steps:,} steps, a bounty of "
        f"{task.token.show(task.terms.bounty)}.\n"
        f"{scenario.voters} simulated voters err {100 * scenario.error_rate:.3g}% of the time, and "
        f"{100 * scenario.planned_error_rate:.3g}% after discarding illegal moves: "
        f"lead {plan.lead:g}, k {plan.k:g}, at most {plan.max_rounds} rounds."
    )
