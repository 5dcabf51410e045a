"""The contracts and the Python protocol get the same random votes.

After each transaction `Twin` compares the steps, states, pay, reputation, weights, red flags and Merkle root.
"""

import random
from collections import Counter

from tests.contracts import crowd
from tests.contracts.bench import RELAY, SPONSOR, VOTERS, agreed
from tests.contracts.crowd import Habits
from tests.contracts.twin import INVALID_WINDOW, Twin
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import Safety, Status
from vagusmaker.protocol.answers import to_word
from vagusmaker.protocol.reputation import HELD_STEPS
from vagusmaker.protocol.rule import MAX_SEATS, ONE, Tally
from vagusmaker.protocol.window import ABSENT, StepVotes

# A run that misses any of these has tested too little.
REACHED = [
    "settlements with unequal weights",
    "settlements with an empty seat",
    "weights held to a third",
    "hashed answers confirmed",
    "seats lost to low reputation",
]
REACHED_IN_EACH_MODE = ["steps confirmed", "steps undecided", "splits", "red flags"]
REACHED_IN_EACH_MODE += ["steps given up early", "settlements that pay for undecided steps"]


def spread_reputations(twin, rng, voters):
    """Leaves one or two voters at the cap, and the others anywhere down to zero."""
    helpers = VOTERS[-3:]
    for index, voter in enumerate(voters[:6]):
        task = twin.create([voter, *helpers], lead=1, steps=999)
        right, wrong = (300, 0) if index < rng.randint(1, 2) else (0, rng.choice([1, 5, 13, 13, 20]))
        [step] = agreed(b"a")
        task.submit([step] * right + [step._replace(dissents=[(1, 0, to_word(b"b"))])] * wrong)
        twin.watched.clear()


def random_task(twin, rng, seats, relay):
    """A task with unequal weights and perhaps empty seats, and the habits of its voters."""
    spread_reputations(twin, rng, VOTERS[:seats])
    lead = rng.choice([1, ONE, 2 * ONE, rng.randint(ONE // 2, ONE + seats * ONE)])
    steps = rng.choice([40, 400]) if relay else rng.choice([4, 40, 40])
    task = twin.create(
        rng.sample(VOTERS[:seats], seats),
        lead=lead,
        k=rng.choice([ONE, ONE, 2 * ONE, 4 * ONE, rng.randint(ONE, 3 * ONE)]),
        max_rounds=rng.randint(3, 9) if relay else rng.choice([2, 3, 3, 6]),
        independent=rng.random() < 0.5,
        relay=relay,
        disks=rng.choice([None, None, 2, 5, 64]),
        steps=steps,
        bounty=rng.choice([steps, rng.randint(steps, 10**6), rng.getrandbits(90) + steps]),
        relay_share=rng.choice([0, ONE, rng.randint(0, ONE), 500]),
    )
    for voter in rng.sample(VOTERS[:seats], rng.randint(0, min(2, seats // 3))):
        twin.manager.evict(task.id, voter, by=SPONSOR)
    noise = rng.choice([0.05, 0.2, 0.2, 0.5])
    cheats = (0.02 if relay else 0.2) / seats
    habits = {voter: Habits(noise * rng.random() * 2, noise / 5, noise / 10, cheats) for voter in VOTERS}
    return task, habits


def goes_on(twin, rng, task):
    """Decides a split as a sponsor would, and says whether the task still takes votes."""
    view = task.view
    if twin.model.safety(task.id) != Safety.SAFE:
        return False
    if view.status == Status.SPLIT and rng.random() < 0.5:
        twin.manager.reopen(task.id, view.step, by=SPONSOR)
    elif view.status == Status.SPLIT:
        twin.manager.resolve(task.id, view.step, crowd.choices(rng, view, view.state).legal[0], by=SPONSOR)
    return view.status == Status.OPEN and any(view.voters)


def random_window(rng, task, habits, most_steps):
    """Its steps and signers, or no steps if the first one stalls."""
    signers = [seat for seat in task.seats if rng.random() < 0.93]
    return crowd.poll(rng, task.view, habits, signers, rng.randint(1, most_steps)), signers


def rosters(seed, sizes):
    """A generator of random numbers for each size of roster."""
    return [(random.Random(f"{seed} {index}"), seats) for index, seats in enumerate(sizes)]


def test_windows(anvil, contracts):
    seen = Counter()
    for rng, seats in rosters(
        "windows", [*range(1, MAX_SEATS + 1, 3), MAX_SEATS, *[2, 3, 4, 4, 5, 6, 7] * 3]
    ):
        with anvil.undone():
            twin = Twin(anvil, contracts)
            task, habits = random_task(twin, rng, seats, RELAY)
            twin.model.seen.clear()
            for _ in range(10):
                if not goes_on(twin, rng, task):
                    break
                steps, signers = random_window(rng, task, habits, 25)
                if steps:
                    task.submit(steps, signers, crowd.texts_of(steps))
            seen += twin.model.seen
    assert seen.keys() >= {*REACHED, *(f"relayed {what}" for what in REACHED_IN_EACH_MODE)}


def test_direct_votes(anvil, contracts):
    seen = Counter()
    for rng, seats in rosters("direct", [1, 2, 12, 14, 15, MAX_SEATS, *[3, 4, 4, 5, 7] * 3]):
        with anvil.undone():
            twin = Twin(anvil, contracts)
            task, habits = random_task(twin, rng, seats, None)
            if seats < 5 and task.terms.steps > HELD_STEPS:
                nearly_fill_a_run(task)
            twin.model.seen.clear()
            for _ in range(30 + 2 * seats):
                if not goes_on(twin, rng, task):
                    break
                vote_at_random(twin, rng, task, habits)
            seen += twin.model.seen
    assert seen.keys() >= {*REACHED, *(f"direct {what}" for what in REACHED_IN_EACH_MODE)}
    assert seen["full runs of direct steps"]


def nearly_fill_a_run(task):
    """Agreeing votes, so that the random ones after them have their reputation counted in mid-task."""
    view = task.view
    while view.status == Status.OPEN and view.step < HELD_STEPS - 1:
        answer = crowd.choices(random.Random(view.step), view, view.state).legal[0]
        seat = min(task.seats, key=view.turns_taken)
        task.vote(seat, answer, view.turns_taken(seat) + 1)


def vote_at_random(twin, rng, task, habits):
    """The next turn of any seat, so that some run rounds ahead of the others."""
    view = task.view
    seats = [seat for seat in task.seats if view.turns_taken(seat) < task.rule.max_rounds]
    if any(twin.model.due_at(view)) and rng.random() < 0.5:
        twin.skip(task.terms.stall_time // 5)
        task.conclude(view.voters[seats[0]])
        return
    seat = min(rng.choices(seats, k=2), key=view.turns_taken)
    options = crowd.choices(random.Random(view.step), view, view.state)
    answer = crowd.answer(rng, habits[view.voters[seat]], options)
    if answer is not ABSENT:
        task.vote(seat, answer, view.turns_taken(seat) + 1)


def corrupt(rng, window):
    """Changes a byte, or drops, repeats, moves or makes up a record. Small numbers make the best near misses."""
    name = rng.choice(["steps", "rivals", "dissents", "dissents"])
    data = bytearray(getattr(window, name))
    size = 6 if name == "dissents" else window.width + 2
    records = [data[start : start + size] for start in range(0, len(data), size)]
    place = rng.randrange(len(data) or 1)
    match rng.randrange(10) if data else 0:
        case 0:
            step = rng.randrange(len(window.steps) // (window.width + 2) + 1)
            turn = bytes([0, rng.randint(0, 3), rng.randint(0, 4), rng.choice([0, 1, 2, 254, 255])])
            other = window.steps[2 : window.width + 2] if rng.random() < 0.5 else rng.randbytes(window.width)
            records.append(step.to_bytes(2) + (turn if name == "dissents" else other))
            data = b"".join(records if name == "steps" else sorted(records))
        case 1:
            del records[place // size]
            data = b"".join(records)
        case 2:
            records.insert(place // size, records[place // size])
            data = b"".join(records)
        case 3:
            records.insert(rng.randrange(len(records)), records.pop(place // size))
            data = b"".join(records)
        case 4:
            return rng.choice(
                [window._replace(**{name: bytes(data[:place])}), window._replace(width=rng.randrange(36))]
            )
        case 5 | 6:
            data[place] = rng.choice([0, 1, 2, 253, 254, 255, rng.randrange(256)])
        case _:
            place = place // size * size + rng.choice(
                [1, 3, 4, 5] if name == "dissents" else [1, 1, size - 1]
            )
            place = min(place, len(data) - 1)
            data[place] = (data[place] + rng.choice([-1, 1])) % 256
    return window._replace(**{name: bytes(data)})


def test_corrupted_windows_are_accepted_or_refused_alike(anvil, contracts):
    verdicts = Counter()
    for rng, seats in rosters("corrupted", [1, 2, 3, 4, 4, 5, 5, 7, 7, 9] * 2):
        with anvil.undone():
            twin = Twin(anvil, contracts)
            task, habits = random_task(twin, rng, seats, RELAY)
            for _ in range(70):
                if not goes_on(twin, rng, task):
                    break
                steps, signers = random_window(rng, task, habits, 4)
                if not steps:
                    continue
                window = corrupt(rng, task.window(steps))
                try:
                    task.send(window, task.ballots(window, signers), crowd.texts_of(steps))
                    verdicts["accepted"] += 1
                except Reverted as error:
                    verdicts[error.name] += 1
    assert verdicts.keys() >= {"accepted", "MissingText", *INVALID_WINDOW}


def test_ordinary_steps_and_near_misses_are_accepted_or_refused_alike(anvil, contracts):
    """`OrdinarySteps` is a second tally, for short answers with one or two rivals before a window's last step.

    Each case is such a step, with a claim about its answer and round that need not be true, and perhaps corrupted.
    """
    verdicts = Counter()
    words = [to_word(letter) for letter in (b"a", b"b", b"c", b"d")]
    for rng, seats in rosters("ordinary", [1, 3, 4, 5, 5, 7, 7, 9]):
        with anvil.undone():
            twin = Twin(anvil, contracts)
            spread_reputations(twin, rng, VOTERS[:seats])
            for _ in range(4):
                lead, k = rng.randint(1, seats * ONE), rng.choice([ONE, ONE, 2 * ONE])
                task = twin.create(seats, lead=lead, k=k, max_rounds=6, steps=999, independent=True)
                for _ in range(25):
                    if len(task.seats) < seats:
                        twin.manager.admit(
                            task.id, sorted({*VOTERS[:seats]} - {*task.view.voters}), by=SPONSOR
                        )
                    verdicts[claim_a_step(rng, task, rng.sample(words, 4))] += 1
                twin.watched.clear()
    assert min(verdicts[name] for name in ("accepted", "WrongTally", "BadDissent", "BadRivals")) >= 10


def claim_a_step(rng, task, words):
    """The name of the error, or "accepted"."""
    seats, weights = task.seats, task.view.weights
    signers = seats[1:] if len(seats) > 3 and rng.random() < 0.25 else seats
    # In some steps a rival leads in the first round, and is overtaken.
    odds = [rng.choice([[2, 20, 1, 0], [8, 2, 2, 0], [8, 2, 1, 1]]), *[[12, 1, 1, 0]] * 5]
    rounds = [rng.choices(words, each, k=len(seats)) for each in odds]
    signed = [[turn if seat in signers else ABSENT for seat, turn in enumerate(turns)] for turns in rounds]
    # The first round in which the favourite meets the rule, whatever an earlier one confirmed.
    tally = Tally(task.rule, weights)
    count = next((number for number, turns in enumerate(signed, 1) if tally.add_round(turns) == words[0]), 6)
    count = min(max(count + rng.choice([0, 0, 0, 0, 0, -1, 1]), 1), 6)
    step = StepVotes.from_rounds(rounds[:count], words[0], rng.choice([signers, signers, seats]))

    window = task.window([step, task.abstention])
    if rng.random() < 0.3:
        window = corrupt(rng, window)
    elif rng.random() < 0.2:
        window = window._replace(rivals=window.rivals[:3] * (len(window.rivals) // 3))
    try:
        task.send(window, task.ballots(window, signers))
    except Reverted as error:
        return error.name
    return "accepted"
