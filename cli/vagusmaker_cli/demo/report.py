"""What the demo says when it stops, and how it exits."""

import time

from vagusmaker.chain.task import Safety, Status, Task
from vagusmaker.errors import Paused, VagusError
from vagusmaker_agents.grader import best_move
from vagusmaker_cli.demo.hanoi import grader_for
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_cli.output import Output
from vagusmaker_cli.render.summary import summary_text
from vagusmaker_runner.local_network import Stop
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.session import Session
from vagusmaker_runner.summary import summarize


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
            "lower --error-rate, since reputation runs out near 40% of wrong votes"
        )
    if wrong := summary["wrong_steps"]:
        fix = "raise --lead, or leave it to the planner" if scenario.lead else "lower --error-rate"
        raise VagusError(f"{wrong:,} of {view.step:,} steps are wrong; {fix}")
    if waiting:
        raise Paused(f"task {task.id} is paused at step {view.step:,}, and waits for a person")
    if view.status is not Status.COMPLETED:
        raise VagusError(f"task {task.id} stopped at step {view.step:,}, short of its goal")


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
