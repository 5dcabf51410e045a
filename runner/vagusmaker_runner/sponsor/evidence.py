"""Moving all the evidence that the chain names for a task, as one CAR file."""

from contextlib import closing
from pathlib import Path

from vagusmaker.chain import events
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.rulings import read_record
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.car import export_car, import_car
from vagusmaker.evidence.store import RAW, Block, Store, from_digest
from vagusmaker.files import output_file
from vagusmaker.protocol.merkle import checkpoint_block
from vagusmaker_runner import Json
from vagusmaker_runner.home import Home
from vagusmaker_runner.offers import require_publish
from vagusmaker_runner.session import Session, open_store
from vagusmaker_runner.sponsor.answers import best_kind, logs_incomplete


def export_evidence(session: Session, task: Task, file: Path, force: bool) -> Json:
    """With that of the tasks that it builds on. `missing` lists the blocks that no store had, which the file lacks."""
    require_writable(file, force)
    kind, _ = best_kind(task, session.store)
    tasks = [
        task,
        *(session.task(number) for number in (kind.earlier_tasks if kind else ()) if number < task.id),
    ]
    samples = (sample for each in tasks for sample in read_record(each, session.deployment).announcements)
    populations = (from_digest(sample.population) for sample in samples)
    roots = list(
        dict.fromkeys([*(root for each in tasks for root in gather_roots(each, session.store)), *populations])
    )
    with output_file(file) as output:
        missing = export_car(session.store, roots, output.draft)
    written = {"file": str(file), "bytes": file.stat().st_size, "kept": output.kept and str(output.kept)}
    return {"task": task.id, **written, "roots": len(roots), "missing": missing}


def import_evidence(home: Path, file: Path, ipfs: str | None, publish: bool) -> Json:
    require_publish(None, ipfs, publish)
    with closing(open_store(Home(home), ipfs)) as store:
        return {"file": str(file), "roots": len(import_car(store, file))}


def require_writable(file: Path, force: bool) -> None:
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}; make it, or name another file")
    if file.exists() and not file.is_file():
        raise BadInput(f"{file} is not a regular file; name another file")
    if file.exists() and not force:
        raise BadInput(f"{file} exists; name another file, or pass --force to replace it")


def gather_roots(task: Task, store: Store) -> list[str]:
    """The CIDs of the spec, questions, proofs, readings and checkpoints. It rebuilds the checkpoints from the logs."""
    view, parts, chain = task.view(), task.deployment, task.chain
    digests, last = [task.terms.spec], view.block
    checkpoints: list[Block] = []
    signals, voted_in = 0, None
    for event in task.events(last=view.block):
        if event.address in (parts.voter.address, parts.direct.address) or isinstance(
            event, events.StepResolved
        ):
            voted_in = event.tx_hash
        match event:
            case events.WindowSubmitted():
                digests += [ballot.proof for ballot in event.ballots] + event.window.digests
            case events.VoteCast():
                digests.append(event.proof)
            case events.Signalled():
                digests.append(event.evidence)
                signals += 1
            case events.Settled() if event.tx_hash == voted_in:
                place = (chain.chain_id, parts.manager.address, task.id)
                block = checkpoint_block(*place, event.step, event.state, event.root)
                checkpoints.append((from_digest(event.checkpoint, RAW), block))
            case events.TaskEnded():
                last = event.block
    # A settlement counts only with the votes that made it, so this detects a missing log of either kind.
    on_chain = (view.settlements, parts.inbox.read("signalCount", task.id, block=view.block))
    if (len(checkpoints), signals) != on_chain:
        raise logs_incomplete(task)
    store.put(checkpoints)

    # The system's readings brake the task too, for as long as it runs.
    readings = parts.events_of(events.Signalled, first=task.created_block, last=last, topic1=SYSTEM)
    digests += [reading.evidence for reading in readings]
    return [*map(from_digest, filter(any, dict.fromkeys(digests))), *dict(checkpoints)]
