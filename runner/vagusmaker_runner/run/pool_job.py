"""A job whose seats are drawn from the pool. This process pays, and is the relay."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace

from vagusmaker.addresses import reach_of
from vagusmaker.chain.budget import GasBudget
from vagusmaker.chain.delivery import Market
from vagusmaker.chain.escrow import claim_from
from vagusmaker.chain.events import Posted
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.pool import Pool
from vagusmaker.chain.task import Task, Terms
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.keys import is_dev_key
from vagusmaker.kinds.base import Kind, Pass, Question
from vagusmaker_agents.network.server import RelayServer
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import deploy_rules, mint_test_usdc
from vagusmaker_runner.offers import make_offer
from vagusmaker_runner.run.decisions import job_name
from vagusmaker_runner.run.job import Job, Roster, unfinished_note
from vagusmaker_runner.run.plan import describe_draw, describe_job, draw_gas, plan_spending
from vagusmaker_runner.run.pool_work import PoolWork
from vagusmaker_runner.run.request import PoolRequest, RunRequest
from vagusmaker_runner.sponsor.follow import EvidenceCopier
from vagusmaker_runner.transactions import explained
from vagusmaker_runner.worker import Worker

LOOPBACK = "127.0.0.1"
# Where a proxy expects the relay, as for the `relay` command.
USUAL_PORT = 8765
# A window stays open for a fifth of it, so slow voters cost less gas, and confirmations cause no stall.
# The first must settle well within the quarter of an hour that nodes wait for a task to begin.
PUBLIC_STALL_TIME = 900
AT_THE_CAP = "run the same command to agree to a new cap and go on, or add --max-gas COINS for a higher one"
# Any home can spend a development key's tokens at the same moment, so it gets enough for this many.
SHARERS = 100


class PoolJob(Job):
    # They were paid for, and the pool also cancels a task that runs out of seats.
    keeps_cancelled_votes = True

    def __init__(self, request: RunRequest, options: PoolRequest, worker: Worker) -> None:
        session, file = request.connect(worker.resources, request.load(worker.resources), options.seats)
        if not (options.relay_url or session.chain.is_local):
            raise BadInput(
                "voters on other machines need an address for the relay; pass --relay-url wss://HOST, "
                "which must lead to --port on this machine"
            )
        self.pool, self._options = Pool.listed(session.deployment), options
        self.payer = session.sender("sponsor", options.key)
        self.server, self.url, self._port = RelayServer(), "", AsyncExitStack()
        # The passes that the user has agreed to pay for, once each. None until they are asked.
        self._agreed: set[Pass] | None = None
        # The task file's tasks whose refund is not collected yet, each with the hash of the block that made it.
        self._owing = f"{job_name(request.task_file)}-owing"

        offer = make_offer(file, file.plan(options.seats), self.pool.token, [], self.payer.address)
        # Anyone can farm reputation, and with it one seat could outweigh several.
        offer = replace(offer, unweighted=True)
        if not (session.chain.is_devnet or "stall_time" in file.settings.model_fields_set):
            offer = replace(offer, stall_time=PUBLIC_STALL_TIME)
        # Only its payer can rule on a task, so votes are reused only for the same payer.
        seat = f"drawn by {self.pool.address} on chain {session.chain.chain_id} for {self.payer.address}"
        sizes = options.seats, file.settings.panel or 0
        rosters = (Roster([seat] * seats, [], [(seat, 0)] * seats) for seats in sizes)
        super().__init__(request, worker, session, file, offer, *rosters)

    async def new_task(
        self, kind: Kind, first: Question | None, needs_answer: bool = True, by_panel: int = 0
    ) -> Task:
        run, offer = self.worker.run, self._offer_for(kind, by_panel)
        await self._listen()
        if self._agreed is None:
            await run(self._check_passes, kind)
            self.say(await run(describe_job, self, offer, first, {}))
            self.say(await run(describe_draw, self, self.pool))
        elif first:
            self.say(f"Next pass, the {kind.job_pass}.")
        await run(self._agree, kind)
        # Not in the worker: it takes several blocks, during which another pass's nodes must be served.
        return await asyncio.to_thread(self._fund, offer)

    async def go_on_with(self, name: Pass) -> Task:
        await self._listen()
        task = self.unfinished[name]
        kind = await self.worker.run(task.kind, self.session.store)
        await self.worker.run(self._agree, kind)
        await super().go_on_with(name)
        await asyncio.to_thread(self._announce_url, task)
        return task

    def work_on(self, name: Pass, task: Task) -> PoolWork:
        return PoolWork(self, name, task)

    async def close(self) -> None:
        await self._port.aclose()

    def settle_up(self, tasks: Sequence[Task]) -> tuple[Json, list[str]]:
        session, pool, lines = self.session, self.pool, list[str]()
        fees = sum(pool.fee(task.terms.min_seats) for task in tasks if task.payer == self.payer.address)
        try:
            collected = self._collect(tasks, lines)
        except VagusError as error:
            collected, claim = 0, session.command("claim", *self.request.key_flags)
            lines.append(f"The refund could not be collected ({error}). To try again:\n  {claim}")
        if collected:
            lines.append(f"Collected {pool.token.show(collected)} of refunds and the relay's share.")
        if self.request.ipfs:
            lines += self._pin_evidence(tasks)
        lines.append(f"The fees for this job's draws were {pool.token.show(fees)}.")
        own_calls = {"calls": 0, "tokens": {"prompt": 0, "reply": 0}, "cost": None, "usage": {}}
        return own_calls | {"fees": fees, "collected": collected}, lines

    def _pin_evidence(self, tasks: Sequence[Task]) -> Iterator[str]:
        """A kill can have kept a checkpoint from Kubo, and an earlier run may have had no --ipfs."""
        try:
            for task in tasks:
                copier = EvidenceCopier(task, self.session.store, self.session.store)
                copier.catch_up()
                if copier.missing:
                    yield f"Kubo lacks {len(copier.missing):,} pieces of the evidence of task {task.id}."
        except VagusError as error:
            yield f"Some evidence may not be pinned ({error}). Run the same command again to pin it."

    async def _listen(self) -> None:
        """Before anything is spent. A job keeps its port if it can, so that its nodes need no new address."""
        if self.url:
            return
        options, home, note = self._options, self.session.home, f"runs/{self.name}-port"
        if options.relay_url:
            await self._check_url(options.relay_url)

        async def listen(port: int) -> int:
            return await self._port.enter_async_context(self.server.listening(options.host or LOOPBACK, port))

        if options.port is not None or options.relay_url:
            port = await listen(USUAL_PORT if options.port is None else options.port)
        else:
            try:
                port = await listen(home.read_json(note) or 0)
            except BadInput:
                port = await listen(0)
            home.write_json(note, port)
        self.url = options.relay_url or f"ws://{LOOPBACK}:{port}"

    async def _check_url(self, url: str) -> None:
        """Nodes give up a seat whose relay is at a private address, unless they are on a private devnet."""
        chain = self.session.chain
        if await reach_of(url) == "public":
            return
        fault = "--relay-url does not lead to a public address, so the pool's voters will not connect to it"
        if await reach_of(chain.url) == "public":
            raise BadInput(f"{fault}; pass one that the internet can reach")
        # The chain may be a private one, or a public one through the user's own node.
        if not chain.is_devnet:
            self.say(f"Warning: {fault}. If they give up their seats, the draw's fee is lost.")

    def _announce_url(self, task: Task) -> None:
        state = self.pool.state(task.id)
        if state.relay == self.payer.address and state.url != self.url:
            self.pool.set_relay(self.payer, task.id, state.relay, self.url)

    def _check_passes(self, kind: Kind) -> None:
        """The pool must not refuse a later pass when an earlier one is paid for."""
        whole, token = self._offer, self.pool.token
        offers = [self._offer_for(self.file.kind, 0, name) for name in self.passes]
        seats = sum(offer.planned_seats for offer in offers)
        least = max(-(-self.pool.least_bounty(offer) // offer.planned_seats) * seats for offer in offers)
        if whole.bounty < least:
            raise BadInput(
                f"the pool's least pay is {token.show(self.pool.least_pay)} for a vote, so this job needs a "
                f"`bounty` of {token.show(least)}, not {token.show(whole.bounty)}; raise it, or lower --seats"
            )
        for name in self.passes:
            with self.session.chain.turn(self.payer.address):
                self._mint(offer := self._offer_for(kind, 0, name))
                self.pool.check(offer, self.payer.address)

    def _mint(self, offer: Offer) -> None:
        """Only a devnet has a token to mint."""
        cost = offer.bounty + self.pool.fee(offer.planned_seats)
        mint_test_usdc(self.payer, offer.token, cost * (SHARERS if is_dev_key(self.payer.address) else 1))

    def _agree(self, kind: Kind) -> None:
        """One yes covers one task for each pass, and gas up to the cap that was shown."""
        session, name, yes = self.session, kind.job_pass, self._options.yes
        if not (self._agreed and name in self._agreed):
            passes = list(self.passes)
            offers = [self._offer_for(kind, 0, each) for each in passes[passes.index(name) :]]
            spending, cap = plan_spending(self, self.pool, self.payer.address, offers, self._options.max_gas)
            self.say(spending)
            if not (session.chain.is_devnet or (yes() if callable(yes) else yes)):
                spent = "nothing more" if self.worked_on else "nothing"
                raise BadInput(
                    f"this spends real money on {session.chain.label}, so it needs a yes, and {spent} was spent; "
                    "pass --yes (in Python, `yes=True`)"
                )
            self._agreed = set(self.passes)
            # --max-gas is for the whole command, however many tasks it takes.
            if cap is not None and (self._options.max_gas is None or not self.payer.budget):
                self.payer.budget = GasBudget(cap, AT_THE_CAP)
            session.remember_chain()
        self._agreed.remove(name)

    def _fund(self, offer: Offer) -> Task:
        session, name = self.session, offer.kind.job_pass
        # The fee would be lost if the cap came between the payment and the draw.
        if budget := self.payer.budget:
            budget.require(draw_gas(offer.planned_seats) * Market.read(session.chain).fees().cap)
        self._begin()
        with session.chain.turn(self.payer.address), explained(session):
            rules = self.pool.rules_for(offer.kind) or deploy_rules(session.home, self.payer, offer.kind)
            terms = offer.terms(rules, session.store)
            # If this process dies before it hears of the task, the next one finds it by this.
            posting = {"block": session.chain.safe_head(), "terms": self._mark(terms, self.url)}
            count = session.deployment.manager.read("taskCount")
            session.home.write_json(self._posting(name), posting | {"after": count})
            self._mint(offer)
            task = self.pool.post(self.payer, offer, terms, self.url)
        self._note_funded(name, task)
        self.say(f"Task {task.id} is funded. Its relay is {self.url}.")
        return task

    def _posting(self, name: Pass) -> str:
        return f"runs/{self.passes[name].name}-posting"

    @staticmethod
    def _mark(terms: Terms, url: str) -> list[object]:
        return [terms.spec.hex(), terms.bounty, url]

    def _note_funded(self, name: Pass, task: Task) -> None:
        home = self.session.home
        with home.lock("owing"):
            home.write_json(self._owing, (home.read_json(self._owing) or {}) | {task.created_hash: task.id})
        self._note(name, task)
        home.write_json(self._posting(name), None)

    def _find_earlier_work(self) -> None:
        """A command that was killed may have left a transaction on its way, even the one that funds a task."""
        session, chain = self.session, self.session.chain
        if session.home.read_json(self._under_way):
            with chain.turn(self.payer.address):
                self.payer.settled_nonce()
            head = chain.head()
            while chain.safe_head() < head and not chain.is_devnet:
                time.sleep(1)
        for name in self.passes:
            if posting := session.home.read_json(self._posting(name)):
                cursor = self.pool.cursor(Posted, first=posting["block"], account=self.payer.address)
                for event in cursor.poll(chain.head()):
                    if isinstance(event, Posted) and event.task_id > posting["after"]:
                        task = session.task(event.task_id)
                        if self._mark(task.terms, self.pool.state(task.id).url) == posting["terms"]:
                            self._note_funded(name, task)
                            break
        super()._find_earlier_work()

    def _collect(self, used: Sequence[Task], lines: list[str]) -> int:
        """The refunds of the task file's ended tasks, also of those that an earlier command funded."""
        session, pool, payer, home = self.session, self.pool, self.payer, self.session.home
        manager, ended = session.deployment.manager, set()
        count = manager.read("taskCount")
        for created, number in (home.read_json(self._owing) or {}).items():
            task = session.task(number) if number <= count else None
            if not task or (task.created_hash, task.sponsor, task.payer) != (
                created,
                pool.address,
                payer.address,
            ):
                continue
            pool.tend(payer, number)
            if (view := task.view()).status.ended:
                ended.add(created)
            elif not view.closes_at and all(number != each.id for each in used):
                lines.append(unfinished_note(session, task))
        if not ended:
            return 0
        collected = sum(claim_from(each, payer, pool.token) for each in (pool.contract, manager))
        with home.lock("owing"):
            owing = home.read_json(self._owing)
            home.write_json(self._owing, {key: owing[key] for key in owing.keys() - ended})
        return collected
