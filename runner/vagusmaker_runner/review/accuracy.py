"""Which rows a job's accuracy is measured on, and which sample measures it."""

from collections.abc import Iterable

from vagusmaker.chain.rulings import Place, population_digest
from vagusmaker.evidence.store import from_digest
from vagusmaker_runner import Json
from vagusmaker_runner.run.answers import Answers, Entry


def voted_places(entry: Entry) -> tuple[Place, ...]:
    """Where the votes confirmed its fields, whatever a person has ruled since. Empty unless they confirmed all."""
    outcomes = [each.decision.outcome for each in entry.asked]
    places = tuple((each.task, each.step) for each in outcomes if each and each.status == "confirmed")
    return places if len(places) == len(outcomes) else ()


def population(entries: Iterable[Entry]) -> list[tuple[Place, ...]]:
    return list(filter(None, map(voted_places, entries)))


def measured_accuracy(answers: Answers, samples: list[Json]) -> Json | None:
    """The audit's account of the latest sample that was drawn from exactly these answers, if it is answered."""
    if not (samples and (rows := population(answers.entries()))):
        return None
    cid = from_digest(population_digest(rows))
    latest = next((each for each in reversed(samples) if each["population_cid"] == cid), None)
    return latest if latest and latest["accuracy"] is not None else None
