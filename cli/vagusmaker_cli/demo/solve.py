"""The demo's run: create its task or find the unfinished one, run it, and say how it ended."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from decimal import Decimal

from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.errors import BadInput, Paused, VagusError
from vagusmaker_agents.grader import best_move
from vagusmaker_cli.demo.hanoi import grader_for
from vagusmaker_cli.demo.scenario import BOUNTY_USDC, Fault, Scenario, make_seat
from vagusmaker_cli.output import Output, progress_bar
from vagusmaker_cli.render.audit import summary_text
from vagusmaker_runner.local_network import LocalNetwork, Stop
from vagusmaker_runner.run_index import GO_ON, RunIndex, end_with_devnet
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.session import Session
from vagusmaker_runner.summary import summarize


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
        session.deploy_if_needed()

    with RunIndex(session, ["demo", *scenario.flags()]) as unfinished:
        task = unfinished.find(variant=fault)
        if task:
            # A fault is injected only once, so that the task can be finished.
            fault = None
            say(f"Continuing task {task.id} from step {task.view().step:,}.")
        else:
            sponsor = session.sender("sponsor")
            token = session.token()
            offer = Offer(
                kind=scenario.hanoi,
                rule=scenario.plan.rule,
                token=token,
                bounty=token.to_units(Decimal(BOUNTY_USDC)),
                relay=None if scenario.direct else session.account("relay").address,
                voters=[sender.address for sender in senders],
                error_rate=scenario.planned_error_rate,
            )
            task = session.create_task(sponsor, offer)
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


def _describe(task: Task, scenario: Scenario) -> str:
    plan = scenario.plan
    return (
        f"Task {task.id}: {scenario.disks} disks, {task.terms.steps:,} steps, a bounty of "
        f"{task.token.show(task.terms.bounty)}.\n"
        f"{scenario.voters} simulated voters err {100 * scenario.error_rate:.3g}% of the time, and "
        f"{100 * scenario.planned_error_rate:.3g}% after discarding illegal moves: "
        f"lead {plan.lead:g}, k {plan.k:g}, at most {plan.max_rounds} rounds."
    )


def report(session: Session, scenario: Scenario, task: Task, stop: Stop, out: Output) -> None:
    out.say("Auditing the run from the chain's logs.")
    started = time.monotonic()
    summary = summarize(task, session.store, grader_for(task))
    audit_seconds = round(time.monotonic() - started, 2)
    view = stop.view
    waiting = not view.status.ended and view.safety is not Safety.SHUTDOWN
    if waiting:
        why, commands = _how_to_continue(session, scenario, task, stop)
    else:
        why = "Try next:"
        commands = [
            session.command("audit", task.id, "--step", view.step // 2),
            session.command("task", "result", task.id),
            session.command("claim"),
            session.command("explore"),
        ]
    simulated = "The voters were simulated, and their errors independent: no language model was asked."
    text = "\n".join(
        [summary_text(task, summary), "", simulated, "", why, *(f"  {command}" for command in commands)]
    )
    out.result(summary | {"simulated": True, "next": commands, "audit_seconds": audit_seconds}, text)

    if not summary["audit_ok"]:
        raise VagusError(f"the audit failed; `{session.command('audit', task.id)}` says where")
    # This is a failure and not a pause, since voters that were readmitted would only lose their seats again.
    if waiting and not view.staffed:
        raise VagusError(
            f"{view.voters.count(None)} of {scenario.voters} voters lost their seats by step {view.step:,}; "
            "lower --error-rate, since a voter that is wrong about 40% of the time loses its seat"
        )
    if wrong := summary["wrong_steps"]:
        fix = "raise --lead, or leave it to the planner" if scenario.lead else "lower --error-rate"
        raise VagusError(f"{wrong:,} of {view.step:,} steps are wrong; {fix}")
    if waiting:
        raise Paused(f"task {task.id} is paused at step {view.step:,}; run the commands above to continue")
    if view.status is not Status.COMPLETED:
        raise VagusError(f"task {task.id} stopped at step {view.step:,}, before the puzzle was solved")


def _how_to_continue(session: Session, scenario: Scenario, task: Task, stop: Stop) -> tuple[str, list[str]]:
    view = stop.view
    commands = [session.command("task", "show", task.id)]
    if view.status is Status.SPLIT:
        why = f"The seats are split on step {view.step:,}. Decide it (this move is right), resume, and continue:"
        move = scenario.hanoi.show(best_move(view.state))
        commands.append(session.command("task", "resolve", task.id, move))
    elif not view.staffed:
        why = "Too many voters have lost their seats, for their wrong votes. Cancel the task to get the bounty back:"
        return why, [session.command("task", "cancel", task.id)]
    elif stop.absent:
        why = f"{len(stop.absent)} voters stopped answering at step {view.step:,}. Resume, and start them again:"
    else:
        why = f"The task was paused at step {view.step:,}. See why, resume, and continue:"
    if view.safety is Safety.DANGER:
        commands.append(resume_command(session, task.id))
    return why, [*commands, session.command("demo", *scenario.flags())]
