"""The replay. Each log either records somebody's action, or must be an expected consequence of one."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from vagusmaker.audit.findings import Check, Derailed, VoterTotals
from vagusmaker.audit.manager import ManagerReplay
from vagusmaker.audit.rules import Played, play
from vagusmaker.chain import events
from vagusmaker.chain.abi import Undecodable
from vagusmaker.chain.connection import from_hex
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.events import Departure, Event, SignalSource
from vagusmaker.chain.task import Safety, Status
from vagusmaker.keys import BadSignature, recover
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.merkle import leaf_of
from vagusmaker.protocol.questions import QuestionSet
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.settlement import Verdict, check_questions, tally_steps, verdict_of
from vagusmaker.protocol.window import (
    ABSENT,
    ABSTAINED,
    InvalidWindow,
    StepVotes,
    Turn,
    ballot_digest,
    unpack_steps,
)


class SeatEvidence(NamedTuple):
    seat: int
    voter: str
    digest: bytes


class Cast(NamedTuple):
    """Turns that went on chain together, to be checked against their evidence."""

    first_step: int
    attempt: int
    steps: Sequence[StepVotes]
    played: Played
    # The text of each hashed answer that one of the steps may start from.
    texts: Mapping[bytes, bytes]
    proofs: Sequence[SeatEvidence]
    relayed: bool
    # The steps that will not be sent again, as one that stays open after a red flag is.
    finished: int
    # Each step's question, on an open-ended task.
    digests: Sequence[bytes] = ()


class Replay:
    """Replays a task's logs in order, and tallies every vote again as `ReputationWeightedVoter` does."""

    def __init__(self, manager: ManagerReplay) -> None:
        self._manager = manager
        self._task = manager.task
        self._expected = manager.expected
        self._roster = manager.roster
        self._findings = manager.findings
        self._roster_changed = False
        self._questions = QuestionSet()
        # The direct votes on the open step, and the step and epoch that they are for.
        self._rounds: list[list[Turn]] = []
        self._rounds_for = (-1, -1)
        self._texts: dict[bytes, bytes] = {}
        # When the latest came, and when the step first waited for outstanding turns.
        self._heard_at = self._waiting_since = 0

    def apply(self, event: Event, now: int) -> Cast | None:
        """Replay the next log, given its block's time. Returns the turns that it holds, if any."""
        if isinstance(event, events.WindowSubmitted):
            return self._submit_window(event, now)
        if isinstance(event, events.VoteCast):
            return self._vote(event, now)
        if not self._expected.expects(event):
            self._act(event, now)
        if self._expected.expects(event):
            self._expected.match(event)
        return None

    def _act(self, event: Event, now: int) -> None:
        """Replay the action that the log records. That may expect the log itself, to check its other fields."""
        manager, task = self._manager, self._task
        roster, safety = manager.roster, manager.safety
        match event:
            case events.TaskCreated():
                rule = (*task.rule[:3], task.independent)
                self._expected.add(
                    events.TaskCreated, sponsor=task.sponsor, terms=task.terms, rule=rule, state=manager.state
                )
            case events.RelaySet():
                manager.relay, manager.moved_at, self._roster_changed = event.relay, now, True
                roster.vacate(roster.count_held(now), Departure.LOW_REPUTATION)
            case events.SeatFilled():
                roster.fill(event.voter)
                if sum(map(bool, roster.voters)) == task.terms.min_seats:
                    manager.moved_at = now
                manager.totals.voters.setdefault(event.voter, VoterTotals())
                self._roster_changed = True
            case events.SeatVacated(reason=Departure.LEFT | Departure.EVICTED):
                roster.unseat(event.voter, event.reason, now)
            case events.EpochAdvanced() if manager.relay and (
                self._roster_changed or self._admits_nobody(event)
            ):
                roster.advance_epoch()
                self._roster_changed = False
            case events.StepConcluded():
                self._conclude(event.seat, now)
            case events.StepResolved():
                self._resolve(event.step, event.answer, now)
            case events.StepReopened():
                self._end_split(event.step)
                manager.attempt, manager.moved_at = manager.attempt + 1, now
                roster.advance_epoch()
            case events.TaskCancelled():
                manager.cancel(now)
            case events.TaskEnded():
                manager.close(now)
            case events.CapabilityGranted():
                safety.grant(event.holder, event.expires_at, now)
            case events.ToneRead():
                safety.read_tone(event.scope, event.vti, event.evidence, now)
            case events.StateChanged():
                safety.change_state(event.scope, event.state, now)
            case events.RoleGranted():
                # The first is the constructor's.
                safety.heartbeat = safety.heartbeat or now
            case events.Signalled(source=SignalSource.SEAT):
                pass
            case events.ReputationUpdated() if event.task_id != task.id:
                roster.record(event.task_id, event.voter, event.right, event.wrong, now)
            case events.ReputationSlashed() if event.task_id != task.id:
                roster.slash(event.task_id, event.voter)
            case _:
                raise Derailed(Check.LOGS, f"no earlier log explains this {event.name} log")

    def _resolve(self, step: int, answer: bytes, now: int) -> None:
        manager, word = self._manager, to_word(answer)
        self._end_split(step)
        after = manager.rules.next_state(step, manager.state, word)
        if after is None:
            raise Derailed(Check.MOVES, "the answer that a person gave to resolve the split is illegal")
        self._note_texts([answer])
        manager.totals.resolved += 1
        leaf = leaf_of(word, resolved=self._task.deployment.version > 1)
        manager.advance([word], [leaf], Played([manager.state], after), now)

    def _end_split(self, step: int) -> None:
        manager = self._manager
        if (manager.status, manager.step) != (Status.SPLIT, step):
            raise Derailed(Check.TALLIES, "a step was resolved or reopened although it was not split", step)
        if manager.safety.state is Safety.SHUTDOWN:
            manager.findings.fail(Check.SAFETY, "a split was resolved or reopened after a shutdown")
        manager.status = Status.OPEN

    def _admits_nobody(self, event: Event) -> bool:
        """In version 1, `admit` with no voters advances the epoch with no other log. A multisig may embed it."""
        task = self._task
        sent = task.chain.request("eth_getTransactionByHash", [event.tx_hash])
        call = task.deployment.manager.call("admit", task.id, [])
        return task.deployment.version == 1 and sent is not None and call.data in from_hex(sent["input"])

    def _note_texts(self, texts: Sequence[bytes]) -> None:
        """Keep these, and of the earlier ones only the text that the current state may stand for."""
        state = self._manager.state
        kept = {state: self._texts[state]} if state in self._texts else {}
        self._texts = kept | {to_word(text): text for text in texts}

    def _submit_window(self, event: events.WindowSubmitted, now: int) -> Cast:
        manager, task = self._manager, self._task
        window = event.window
        self._require_open(direct=False)
        proofs = self._check_ballots(event, now)
        position = (task.id, self._roster.epoch, manager.attempt, manager.step, manager.state)
        if (window[:5], window.terms_hash) != (position, task.terms_hash):
            raise Derailed(Check.LOGS, "a window does not continue from the step and state in earlier logs")

        check, weights = Check.TALLIES, self._roster.weights
        signers = [ballot.seat for ballot in event.ballots]
        try:
            steps = unpack_steps(window)
            check = Check.MOVES
            played = play(manager.rules, window, steps)
            check = Check.TALLIES
            outcome = tally_steps(task.rule, task.independent, weights, signers, steps, played.illegal)
            has_majority = 2 * sum(weights[seat] for seat in signers) > sum(weights)
            check_questions(window, task.terms.open_ended, has_majority, outcome)
        except InvalidWindow as error:
            raise Derailed(check, str(error), window.first_step + error.step) from None
        self._note_texts(event.texts)
        for number, step in enumerate(steps, window.first_step):
            if is_hashed(step.answer) and step.answer not in self._texts:
                self._findings.fail(Check.TALLIES, "the confirmed answer's text is not in the log", number)

        unsigned = sum(map(bool, weights)) - len(signers)
        manager.totals.unsigned_turns += unsigned and unsigned * sum(step.rounds for step in steps)
        if digests := window.digests:
            if (repeat := self._questions.first_repeat(digests)) is not None:
                self._findings.fail(
                    Check.TALLIES, "the step's question was put before", manager.step + repeat
                )
            self._questions.add(digests[: outcome.decided])
        self._note_absences(steps, signers, played.illegal)
        finished = outcome.decided + outcome.split
        if finished or window.last:
            manager.settle(outcome, steps, played, now, window)
        total = sum(weights)
        for seat, voter, proof in proofs:
            if seat in outcome.flagged:
                manager.red_flag(voter, window.first_step + len(steps) - 1, proof, weights[seat], total, now)
                total -= weights[seat]
        return Cast(
            window.first_step, window.attempt, steps, played, self._texts, proofs, True, finished, digests
        )

    def _vote(self, event: events.VoteCast, now: int) -> Cast:
        manager = self._manager
        self._require_open(direct=True)
        step, state, weights = manager.step, manager.state, self._roster.weights
        voter = self._roster.voter_in(event.seat)
        manager.safety.require_vote(voter, now)
        self._check_sender(event, voter)
        word = to_word(event.answer) if event.answer else ABSTAINED
        after = manager.rules.next_state(step, state, word) if word else event.next_state
        self._take_turn(event.seat, event.round, word if after == event.next_state else ABSTAINED, now)
        self._texts[word] = event.answer

        earlier = [(number, event.seat, ABSENT) for number in range(1, event.round)]
        turn = StepVotes(event.round, word or NO_ANSWER, earlier)
        played = Played([state], state, frozenset([] if after else [word]))
        proofs = [SeatEvidence(event.seat, voter, event.proof)]
        cast = Cast(step, manager.attempt, [turn], played, self._texts, proofs, False, 1)
        if after != event.next_state:
            manager.red_flag(voter, step, event.proof, weights[event.seat], sum(weights), now)
        else:
            self._tally_votes(now)
        return cast

    def _conclude(self, seat: int, now: int) -> None:
        self._require_open(direct=True)
        safety = self._manager.safety
        safety.require_vote(self._roster.voter_in(seat), now)
        verdict = verdict_of(self._task.rule, self._roster.weights, self._open_rounds())
        since = (max(time, safety.resumed_at) for time in (self._heard_at, self._waiting_since))
        if not verdict or now < self._task.due_at(*since):
            raise Derailed(
                Check.TALLIES, "a step was concluded before enough seats had voted, or before the deadline"
            )
        self._settle_votes(verdict, now)

    def _note_absences(
        self, steps: Sequence[StepVotes], signers: Sequence[int], illegal: Collection[bytes]
    ) -> None:
        """Note the steps that confirmed only because turns were absent. Only `k` can be met that way."""
        rule, weights = self._task.rule, self._roster.weights
        all_signed = len(signers) == sum(map(bool, weights))
        for number, step in enumerate(steps if rule.k != ONE else (), self._manager.step):
            if step.answer == NO_ANSWER or (
                all_signed and all(turn is not ABSENT for *_, turn in step.dissents)
            ):
                continue
            rounds = step.to_rounds(len(weights), signers)
            if illegal and step is steps[-1]:
                rounds = [[ABSTAINED if turn in illegal else turn for turn in turns] for turns in rounds]
            if (verdict := verdict_of(rule, weights, rounds)) and verdict.waits:
                self._manager.totals.note_absence(number)

    def _require_open(self, direct: bool) -> None:
        manager = self._manager
        staffed = sum(map(bool, self._roster.voters)) >= self._task.terms.min_seats
        if manager.status is not Status.OPEN or not staffed or (manager.relay == NOBODY) != direct:
            raise Derailed(Check.LOGS, "votes were logged while the task was closed to them")

    def _check_ballots(self, event: events.WindowSubmitted, now: int) -> list[SeatEvidence]:
        domain = self._task.deployment.domain
        proofs: list[SeatEvidence] = []
        for seat, proof, signature in event.ballots:
            voter = self._roster.voter_in(seat)
            if proofs and seat <= proofs[-1].seat:
                raise Derailed(Check.SIGNATURES, f"the ballot of seat {seat} is repeated or out of order")
            try:
                signer = recover(ballot_digest(domain, event.window, seat, proof), signature)
            except BadSignature:
                signer = None
            if signer != voter:
                self._findings.fail(Check.SIGNATURES, f"{voter} did not sign the ballot of seat {seat}")
            self._manager.safety.require_vote(voter, now)
            proofs.append(SeatEvidence(seat, voter, proof))
        self._manager.totals.ballots += len(proofs)
        return proofs

    def _check_sender(self, event: events.VoteCast, voter: str) -> None:
        """A direct vote is signed by being sent, so its transaction must say what its log does."""
        manager, contract = self._manager, self._task.deployment.direct
        sent = self._task.chain.request("eth_getTransactionByHash", [event.tx_hash])
        unverified = partial(self._findings.unavailable, [Check.SIGNATURES])
        if sent is None:
            unverified("the endpoint no longer has a vote's transaction")
            return
        if str(sent["to"]).lower() != contract.address.lower():
            unverified(f"{voter} voted through a contract, so its vote cannot be verified")
            return
        try:
            [turn] = contract.abi.function("vote", 1).inputs.unpack(from_hex(sent["input"])[4:])
        except Undecodable:
            unverified(f"the vote of {voter} is not ABI-encoded in the standard way")
            return
        vote = (event.round, event.answer, event.next_state, event.proof)
        logged = (self._task.id, self._roster.epoch, manager.step, manager.state, *vote)
        if sent["from"].lower() != voter.lower() or turn[: len(logged)] != logged:
            self._findings.fail(Check.SIGNATURES, f"{voter} did not send the vote of seat {event.seat}")
        manager.totals.direct_votes += 1

    def _open_rounds(self) -> list[list[Turn]]:
        if self._rounds_for != (current := (self._manager.step, self._roster.epoch)):
            self._rounds, self._rounds_for, self._waiting_since = [], current, 0
            self._note_texts(())
        return self._rounds

    def _take_turn(self, seat: int, number: int, turn: Turn, now: int) -> None:
        rounds = self._open_rounds()
        if not number == 1 + sum(turns[seat] is not ABSENT for turns in rounds) <= self._task.rule.max_rounds:
            raise Derailed(Check.LOGS, f"seat {seat} voted in round {number}, which is not its next round")
        if number > len(rounds):
            rounds.append([ABSENT] * len(self._roster.voters))
        rounds[number - 1][seat] = turn
        self._heard_at = now

    def _tally_votes(self, now: int) -> None:
        verdict = verdict_of(self._task.rule, self._roster.weights, self._rounds)
        if verdict is None:
            return
        # Version 1 confirmed a step whatever its outstanding turns might have said.
        if verdict.waits and (verdict.answer == NO_ANSWER or self._task.deployment.version > 1):
            self._waiting_since = self._waiting_since or now
        else:
            self._settle_votes(verdict, now)

    def _settle_votes(self, verdict: Verdict, now: int) -> None:
        manager, task, answer = self._manager, self._task, verdict.answer
        seated = [seat for seat, voter in enumerate(self._roster.voters) if voter]
        steps = [StepVotes.from_rounds(self._rounds[: verdict.rounds], answer, seated)]
        outcome = tally_steps(task.rule, task.independent, self._roster.weights, seated, steps)
        self._note_absences(steps, seated, ())
        after = manager.rules.next_state(manager.step, manager.state, answer) if outcome.confirmed else None
        manager.settle(outcome, steps, Played([manager.state], after or manager.state), now)
