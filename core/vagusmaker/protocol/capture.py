"""What the holder of some of a pool's stake can do to a task whose seats are drawn from that pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest

from vagusmaker.errors import BadInput
from vagusmaker.protocol.reputation import LAST_CAP, SEAT_FLOOR, roster_weights
from vagusmaker.protocol.rule import Rule, confirms

DEFAULT_SHARE = 0.1


@dataclass(frozen=True)
class PoolRisk:
    """The fewest seats that give each power, and the chance of drawing as many. The other seats never err."""

    share: float
    seats: int
    seats_to_block: int
    block_probability: float
    seats_to_decide: int
    decide_probability: float
    # The relay can leave dissent out, and have seats replaced.
    seats_to_decide_as_relay: int
    decide_as_relay_probability: float
    one_seat_can_veto: bool

    def describe(self) -> str:
        def line(power: str, chance: float, seats: int) -> str:
            return f"  {power:<38}{show_chance(chance):>8}  ({seats} of {self.seats} seats)"

        lines = [
            f"The chance that someone with {100 * self.share:.4g}% of the stake draws enough seats to",
            line("block a step", self.block_probability, self.seats_to_block),
            line("decide a step", self.decide_probability, self.seats_to_decide),
            line(
                "decide a step, if they run the relay",
                self.decide_as_relay_probability,
                self.seats_to_decide_as_relay,
            ),
        ]
        if self.one_seat_can_veto:
            lines.append(
                "Warning: one seat can veto every step. More seats, a lower k or more rounds can prevent that."
            )
        return "\n".join(lines)


def pool_risk(
    rule: Rule,
    seats: int,
    equal_weights: bool,
    share: float = DEFAULT_SHARE,
    stakes: Sequence[int] = (),
    replacements: int = 0,
) -> PoolRisk:
    """`stakes` are those of the other stakers, in any unit. Without them, each is taken to be tiny.

    Hostile seats have the highest reputation and the rest the lowest: anyone can farm the one and lower the other.
    """
    if not 0 < share < 1:
        raise BadInput(
            f"The hostile share of the stake is {share}; use a fraction between 0 and 1, such as 0.1 for 10%."
        )
    blocks, decides, decides_as_relay = [seats], [seats], [seats]
    for held in range(1, seats):
        weights = roster_weights([LAST_CAP] * held + [SEAT_FLOOR] * (seats - held), equal_weights)
        # A margin only grows with the rounds, so the last round settles the matter.
        hostile, honest = (rule.max_rounds * sum(side) for side in (weights[:held], weights[held:]))
        if not confirms(rule, weights[0], honest, hostile, hostile, 0):
            blocks.append(held)
        if confirms(rule, weights[0], hostile, honest, honest, 0):
            decides.append(held)
        if confirms(rule, weights[0], hostile, 0, 0, honest):
            decides_as_relay.append(held)

    drawn, redrawn = (_seats_drawn(draws, share, stakes) for draws in (seats, seats + replacements))
    return PoolRisk(
        share=share,
        seats=seats,
        seats_to_block=min(blocks),
        block_probability=min(sum(drawn[min(blocks) :]), 1),
        seats_to_decide=min(decides),
        decide_probability=min(sum(drawn[min(decides) :]), 1),
        seats_to_decide_as_relay=min(decides_as_relay),
        decide_as_relay_probability=min(sum(redrawn[min(decides_as_relay) :]), 1),
        one_seat_can_veto=min(blocks) == 1,
    )


def show_chance(chance: float) -> str:
    return f"{100 * chance:.3g}%" if chance >= 1e-4 else f"{chance:.2g}"


def _seats_drawn(draws: int, share: float, stakes: Sequence[int]) -> list[float]:
    """The chance of each number of hostile seats.

    No staker is drawn twice. The hostile stake is split over so many keys that it never runs low, while the honest
    stake loses its largest holders first. That is the worst case, and exact if the honest stakes are equal.
    """
    largest, total = nlargest(draws, stakes), sum(stakes)
    honest_left = [(1 - share) * (1 - sum(largest[:gone]) / total if total else 1) for gone in range(draws)]
    chances = [1.0]
    for draw in range(draws):
        after = [0.0] * (draw + 2)
        for held, chance in enumerate(chances):
            hostile = share / (share + honest_left[draw - held])
            after[held] += chance * (1 - hostile)
            after[held + 1] += chance * hostile
        chances = after
    return chances
