"""The pool's page: its terms, its stakers, and the tasks that it has drawn seats for."""

from collections import Counter

from vagusmaker.chain.events import StakeChanged
from vagusmaker.errors import BadInput
from vagusmaker_cli.explorer.index import Index
from vagusmaker_runner import Json

STAKERS_PER_PAGE = 50
TASKS_SHOWN = 20


def pool_page(index: Index, number: int) -> Json:
    if not (pool := index.pool):
        raise BadInput("this deployment lists no pool")
    amount = pool.token.show
    tasks = [scope.pooled for _, scope in sorted(index.scopes.items(), reverse=True) if scope.pooled]
    drawn = Counter(voter for task in tasks for voter in task.drawn)
    running = [scope for scope in index.scopes.values() if scope.pooled and not scope.end_block]
    seated = Counter(voter for scope in running for voter in scope.seats)
    slashed = sum((Counter(task.slashed) for task in tasks if task.slashed), Counter[str]())
    stakers = [each for each in index.stakers[pool.address].values() if each.stake or slashed[each.voter]]
    stakers.sort(key=lambda each: (-each.weight, -each.stake))
    in_draws = sum(each.weight for each in stakers)
    pages = max(-(-len(stakers) // STAKERS_PER_PAGE), 1)
    if not 1 <= number <= pages:
        raise BadInput(f"there is no page {number} of stakers")
    return {
        "address": pool.address,
        "in_draws": sum(bool(each.weight) for each in stakers),
        "stake": amount(in_draws),
        "min_stake": amount(pool.min_stake),
        "seat_fee": amount(pool.seat_fee),
        "least_pay": amount(pool.least_pay),
        "leave_delay": pool.leave_delay,
        "pages": pages,
        "stakers": [
            {
                "address": each.voter,
                "standing": _standing(each),
                "stake": amount(each.stake),
                "share": each.weight / max(in_draws, 1),
                "drawn": drawn[each.voter],
                "seated": seated[each.voter],
                "slashed": amount(slashed[each.voter]) if slashed[each.voter] else None,
            }
            for each in stakers[(number - 1) * STAKERS_PER_PAGE :][:STAKERS_PER_PAGE]
        ],
        "task_count": len(tasks),
        "tasks": [
            {"id": task.id, "payer": task.payer, "seats": task.seats, "replacements": task.replacements}
            | {"fee": amount(task.fee), "shortage": task.shortage and task.shortage.label}
            for task in tasks[:TASKS_SHOWN]
        ],
    }


def _standing(staker: StakeChanged) -> str:
    if staker.weight:
        return "in the draws"
    return "leaving" if staker.leaves_at else "away" if staker.away else "too little stake"
