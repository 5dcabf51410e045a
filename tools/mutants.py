"""The mistakes that tools/mutate.py makes on purpose, in each rule that the contracts enforce."""

from typing import NamedTuple

VOTER = "ReputationWeightedVoter"
DIRECT = "DirectVoting"
MANAGER = "MicroTaskManager"
POOL = "Pool"
# The contract that each library or base contract is broken in, unless a mutant names another.
COMPILED_INTO = {
    **dict.fromkeys(["ConfirmRule", "OrdinarySteps", "WindowTally"], VOTER),
    **dict.fromkeys(["Directory", "Escrow", "HeldVotes", "Lifecycle", "Pay", "Seating"], MANAGER),
    **dict.fromkeys(["StakeTree", "Staking", "Urns"], POOL),
    "DirectTally": DIRECT,
    "Leaves": "StepRecord",
}


class Mutant(NamedTuple):
    name: str
    # NAME.sol under contracts/, the contract to compile, and the test_NAME.py that is the likeliest to notice.
    file: str
    contract: str
    tests: str
    old: str
    new: str


def _in(file: str, tests: str, changes: dict[str, tuple[str, str]], contract: str = "") -> list[Mutant]:
    contract = contract or COMPILED_INTO.get(file, file)
    return [Mutant(name, file, contract, tests, old, new) for name, (old, new) in changes.items()]


def _dropped(text: str) -> tuple[str, str]:
    return text, ""


def _unchecked(condition: str) -> tuple[str, str]:
    return f"if ({condition})", "if (false)"


MUTANTS = [
    # The confirm rule
    *_in(
        "ConfirmRule",
        "confirm_rule",
        {
            "threshold-must-be-passed": ("leader * ONE >= Math", "leader * ONE > Math"),
            "missing-turns-ignored": ("max((runnerUp + missing) * ONE", "max(runnerUp * ONE"),
            "lead-over-all-others": ("max((runnerUp + missing) * ONE", "max((others + missing) * ONE"),
            "ratio-over-runner-up": ("self.k * others", "self.k * runnerUp"),
            "k-of-1-stays-on": ("progress.k == ONE ? 0 : progress.k", "progress.k"),
            "lead-by-last-seat": ("Math.max(heaviest, weight)", "weight"),
            "overtaken-leader-forgotten": ("(i, weight, leader)", "(i, weight, runnerUp)"),
        },
    ),
    *_in(
        "ConfirmRule",
        "windows",
        {"quorum-of-half": ("4 * weight >= 3 * self.total", "2 * weight >= self.total")},
    ),
    *_in(
        "WindowTally",
        "windows",
        {
            "rival-listed-twice": ("rival <= previous", "rival < previous"),
            "turn-counted-twice": ("nextSeat = seat + 1", "nextSeat = seat"),
            "split-before-max-rounds": _dropped("!isOver || "),
        },
    ),
    *_in(
        "OrdinarySteps",
        "same_as_python",
        {
            "ordinary-rival-listed-twice": ("gt(second, first)", "iszero(lt(second, first))"),
            "ordinary-rival-may-confirm-first": _unchecked("runnerUp > agreeing"),
            "ordinary-turn-counted-twice": _dropped("previous := or(word, AFTER_SEAT)"),
        },
    ),
    *_in(
        "DirectTally",
        "direct_votes",
        {
            "seat-votes-twice": _unchecked("Round.wrap(word >> shift).choiceOf(seat) != NO_CHOICE"),
            "earlier-step-shows-through": ("(word & ((1 << shift) - 1), round)", "(word, round)"),
            "rounds-overflow-the-first-word": ("FIRST_WORD_BYTES = 14", "FIRST_WORD_BYTES = 15"),
            "late-votes-not-tallied": (
                "Math.min(verdict.turnsToGo, threshold",
                "Math.min(type(uint256).max, threshold",
            ),
        },
    ),
    *_in(
        "ConfirmRule",
        "direct_votes",
        {"tally-comes-late": ("2 * self.heaviest * ONE", "self.heaviest * ONE")},
        DIRECT,
    ),
    # Reputation
    *_in(
        "Seating",
        "held_votes",
        {
            "held-votes-pass-to-the-next-holder": ("_countHeldVotes(taskId, voters).minus(seat)", "EMPTY"),
            "held-votes-outlive-direct-mode": ("_countHeldVotes(taskId, voters));", "EMPTY);"),
            "step-opens-on-old-weights": ("wrong);\n        DIRECT.voidVotes(taskId);", "wrong);"),
        },
    ),
    *_in(
        MANAGER,
        "held_votes",
        {"held-votes-lost-at-the-end": _dropped("_countHeldVotes(taskId, votersOf(taskId));")},
    ),
    *_in(
        "HeldVotes",
        "held_votes",
        {
            "held-votes-counted-again": (
                "(self.words[seat / 8], 0)",
                "(self.words[seat / 8], self.words[seat / 8])",
            )
        },
    ),
    *_in(
        "ReflexArc",
        "held_votes",
        {
            "held-votes-soften-the-slash": (
                "MANAGER.unseatFlagged(taskId, voter);\n        REPUTATION.slash(taskId, voter);",
                "REPUTATION.slash(taskId, voter);\n        MANAGER.unseatFlagged(taskId, voter);",
            )
        },
    ),
    # Direct votes
    *_in(
        "Seating",
        "manager",
        {
            "direct-without-the-sponsors-leave": _unchecked("!task.terms.seatsMayGoDirect"),
        },
    ),
    *_in(
        "ConfirmRule",
        "direct_votes",
        {
            "outstanding-turns-ignored": ("(others + outstanding)", "others"),
            "outstanding-turns-must-be-passed": ("ONE >= self.k * (", "ONE > self.k * ("),
        },
        DIRECT,
    ),
    *_in(
        "DirectTally",
        "direct_votes",
        {
            "only-the-last-round-outstanding": ("outstanding += untaken", "outstanding = untaken"),
            "split-waits-for-nobody": ("part, outstanding != 0, 0)", "part, false, 0)"),
            "direct-split-without-quorum": _dropped(" && threshold.hasQuorum(threshold.total - untaken)"),
            "deadline-of-an-earlier-step": _dropped("self.waitingSince = 0;"),
        },
    ),
    *_in(
        DIRECT,
        "direct_votes",
        {
            "no-deadline-for-turns": ("stallTime / 5;", "stallTime * 1000;"),
            "no-deadline-for-the-step": ("stallTime * 3 / 4;", "stallTime * 1000;"),
            "late-votes-move-the-deadline": _dropped(" && open.waitingSince == 0"),
            "pause-eats-the-turns-deadline": ("Math.max(open.votedAt, resumedAt)", "open.votedAt"),
            "pause-eats-the-steps-deadline": ("Math.max(open.waitingSince, resumedAt)", "open.waitingSince"),
            "concluded-before-it-is-due": _dropped(" || block.timestamp < due"),
            "repeated-vote-under-other-terms": ("abi.encode(turn.termsHash, ", "abi.encode("),
            "stale-votes-stay-open": _dropped("_openSteps[taskId].close();"),
        },
    ),
    # Undecided steps
    *_in(
        "ConfirmRule",
        "undecided",
        {
            "never-given-up-early": ("if (!self.independent)", "if (true)"),
            "sequential-step-given-up": _unchecked("!self.independent"),
            "given-up-while-in-reach": ("- rounds) * self.total,", "- rounds) * (self.total - 1),"),
            "half-is-a-majority": ("2 * leader > rounds", "2 * leader >= rounds"),
            "sequential-split-paid": _dropped("self.independent && "),
            "part-ignores-the-rounds": ("(rounds * self.seats)", "self.seats"),
            "empty-seat-has-a-turn": ("if (weight != 0)", "if (true)"),
        },
    ),
    *_in(
        "WindowTally",
        "undecided",
        {
            "rounds-after-giving-up": _unchecked("isOver"),
            "given-up-without-quorum": (
                " || !_hasQuorum(count)",
                " || (rounds == count.threshold.maxRounds && !_hasQuorum(count))",
            ),
            "minority-paid": ("if (choice == first)", "if (choice <= MAX_ANSWERS)"),
        },
    ),
    *_in(
        "DirectTally",
        "undecided",
        {
            "direct-step-given-up-late": ("= threshold.independent ? 0 : type", "= type"),
            "direct-quorum-not-tallied": _unchecked("threshold.independent"),
            "direct-minority-paid": (
                "else if (choice == verdict.leader)",
                "else if (!verdict.confirmed && choice.isAmong(MAX_ANSWERS))",
            ),
        },
    ),
    # Pay
    *_in(
        "Pay",
        "undecided",
        {
            "undecided-steps-paid-in-full": ("outcome.confirmed * share", "outcome.decided * share"),
            "relays-share-goes-to-a-split": ("share * (ONE - relayShare) / ONE", "share"),
            "relay-paid-for-a-split": ("relayPay = released *", "relayPay = outcome.decided * share *"),
        },
    ),
    *_in(
        "Pay",
        "manager",
        {
            "relay-share-paid-twice": ("(released - relayPay)", "released"),
            "pay-rounds-up": (
                "(released - relayPay) * right[seat] /",
                "((released - relayPay) * right[seat] + votes - 1) /",
            ),
        },
    ),
    *_in(
        MANAGER,
        "manager",
        {
            "whole-bounty-refunded": ("refund = task.unspent", "refund = task.terms.bounty"),
            "refund-to-caller": ("task.sponsor, refund)", "msg.sender, refund)"),
        },
    ),
    *_in(MANAGER, "direct_votes", {"relay-paid-in-direct-mode": _dropped("task.progress.direct ? 0 : ")}),
    *_in(
        "Escrow",
        "escrow",
        {
            "claim-again": _dropped("claimable[token][msg.sender] = 0;"),
            "fee-unnoticed": _unchecked("received != amount"),
            "deposit-reentered": ("internal nonReentrant", "internal"),
        },
    ),
    # The end of a task
    *_in(
        "Lifecycle",
        "lifecycle",
        {
            "no-grace": ("block.timestamp < closesAt && ", "false && "),
            "grace-without-seats": _dropped(" && _tasks[taskId].progress.staffed"),
            "pause-eats-the-grace": _dropped(" + ANS.pausedFor(taskId) - task.pausedBeforeCancel"),
            "earlier-pauses-add-grace": _dropped(" - task.pausedBeforeCancel"),
            "grace-without-a-cap": ("Math.min(end, latest)", "end"),
            "pause-reopens-the-grace": _dropped(" && end > block.timestamp"),
            "pause-holds-up-a-split-task": ("phase <= Phase.Split", "phase < Phase.Split"),
            "shutdown-recorded-as-cancelled": ("Status.Shutdown", "Status.Cancelled"),
            "terms-unchecked": _unchecked("task.termsHash != termsHash"),
        },
    ),
    *_in(
        "ANSState",
        "lifecycle",
        {
            "overlapping-pauses-count-twice": (
                "uint40(block.timestamp) : _systemClock()",
                "uint40(block.timestamp) : uint40(block.timestamp)",
            ),
        },
    ),
    *_in(
        MANAGER,
        "lifecycle",
        {"terms-hash-without-the-rule": ("encode(msg.sender, terms, rule)", "encode(msg.sender, terms)")},
    ),
    *_in(VOTER, "windows", {"terms-not-signed": ("window.termsHash,\n", "bytes32(0),\n")}),
    # Open-ended tasks
    *_in(
        VOTER,
        "open_ended",
        {
            "questions-not-signed": ("keccak256(window.questions)", 'keccak256("")'),
            "last-not-signed": ("window.last\n", "false\n"),
            "questions-not-counted": _unchecked("questions.length != 32 * expected"),
            "zero-is-a-question": _unchecked("bytes32(questions[start:]) == 0"),
            "half-signs-a-last-window": ("2 * count.present > ", "2 * count.present >= "),
            "last-window-with-a-red-flag": _dropped(" || !count.flagged.isEmpty()"),
            "last-window-on-any-task": _dropped("!progress.openEnded || "),
        },
    ),
    *_in(
        "RedFlagValidator",
        "open_ended",
        {"any-window-may-be-empty": _dropped(" || (steps == 0 && !window.last)")},
    ),
    *_in(
        "Seating",
        "open_ended",
        {"open-ended-goes-direct": _unchecked("relay == address(0) && task.progress.openEnded")},
    ),
    *_in(
        MANAGER,
        "open_ended",
        {
            "open-ended-lets-seats-go-direct": _dropped(" || terms.seatsMayGoDirect"),
            "open-ended-may-be-sequential": _dropped("!rule.independent || "),
            "rules-complete-an-open-ended-task": ("task.progress.openEnded ? last : ", "last || "),
        },
    ),
    # The record
    *_in(
        "Leaves",
        "record",
        {
            "resolved-leaf-not-sealed": _dropped(" && decision != Decision.Resolved"),
            "question-not-sealed": ("(decision, question, answer)", "(decision, bytes32(0), answer)"),
            "decision-not-sealed": ("(decision, question, answer)", "(question, answer)"),
            "sealed-leaf-passes-for-an-answer": _dropped(" | Answers.HASHED"),
        },
    ),
    *_in(
        "StepRecord",
        "record",
        {
            "undecided-with-an-answer": ("undecided ? answer.length != 0", "undecided ? false"),
            "padded-answer-verifies": ("Answers.isShortest(", "Answers.isVotable("),
            "anyone-adds-to-the-record": _unchecked("msg.sender != address(MANAGER)"),
        },
    ),
    *_in(
        "ReflexArc",
        "red_flags",
        {
            "red-flags-stop-at-one": (
                "if (++redFlagsOf[taskId][voter] == 1) ++damage.voters;",
                "if (redFlagsOf[taskId][voter] == 0) ++damage.voters;\nredFlagsOf[taskId][voter] = 1;",
            ),
            "one-voter-counts-twice": ("[voter] == 1", "[voter] != 0"),
        },
    ),
    # Rulings and samples
    *_in(
        "Rulings",
        "rulings",
        {
            "anyone-rules": _unchecked("sponsor != msg.sender && !_isPayer(sponsor, taskId)"),
            "only-the-first-task-is-checked": _dropped(" || taskId != rulings[i - 1].taskId"),
            "the-open-step-is-ruled-on": ("step >= steps", "step > steps"),
            "any-ruling-will-do": _unchecked("!Answers.isVotable(answer)"),
            "rulings-while-unlisted": _unchecked('MANAGER.peripheryOf("rulings") != address(this)'),
            "a-task-is-sampled-twice": ("taskIds[i] <= taskIds", "taskIds[i] < taskIds"),
            "the-hash-forgets-earlier-logs": ("abi.encode(logged.hash, entry)", "abi.encode(0, entry)"),
            "the-first-task-counts-as-earlier": ("taskId < directory", "taskId <= directory"),
        },
    ),
    # The pool
    *_in(
        "Staking",
        "staking",
        {
            "any-stake-will-do": _unchecked("_weightOf(staker) == 0"),
            "leavers-stay-in-the-draws": _dropped(" || staker.leavesAt != 0"),
            "no-delay": _dropped(" || block.timestamp < staker.leavesAt"),
            "withdrawn-without-leaving": _dropped("staker.leavesAt == 0 || "),
            "withdrawn-while-seated": _unchecked("staker.seats != 0"),
            "withdrawn-twice": ("(0, 0, false)", "(staker.stake, 0, false)"),
        },
    ),
    *_in(
        "Staking",
        "pool",
        {
            "slash-of-the-whole-stake": ("? staker.stake : MIN_STAKE", "? staker.stake : staker.stake"),
            "slash-unbooked": _dropped("burned += amount;"),
        },
    ),
    *_in(
        "StakeTree",
        "pool",
        {
            "stakes-not-frozen": _dropped("self.lastFrozen = self.lastNode;"),
            "last-frozen-node-written": ("id > self.lastFrozen", "id != 0 && id >= self.lastFrozen"),
            "edge-goes-left": ("point >= span.start", "point > span.start"),
        },
    ),
    *_in(
        "Urns",
        "pool",
        {
            "edge-of-a-taken-span-drawn": ("start <= point", "start < point"),
            "one-point-for-all-seats": ("abi.encode(seed, self.count)", "abi.encode(seed, 0)"),
        },
    ),
    *_in(
        POOL,
        "pool",
        {
            "seed-of-the-posting-block": ("uint48(block.number + 1)", "uint48(block.number)"),
            "seed-of-the-latest-block": ("blockhash(seedBlock)", "blockhash(block.number - 1)"),
            "expired-seed-used": ("hash == 0 ? hash : ", ""),
            "seed-expires-before-it-comes": ("block.number <= task", "block.number < task"),
            "draw-from-todays-stakes": ("stakes = task.stakes", "stakes = _tree.head"),
            "withdrawn-stake-drawn": (">= span.weight", "!= 0"),
            "fee-refunded": ("burned += fee;", "_credit(TOKEN, msg.sender, fee);"),
            "least-pay-ignores-rounds": ("Math.divUp(rule.lead, seats * ONE)", "1"),
            "any-token-pays": _unchecked("address(terms.token) != address(TOKEN)"),
            "one-more-replacement": ("seats + _maxReplacements", "seats + 1 + _maxReplacements"),
            "any-rules-slash": _dropped("task.posting.slashes && "),
            "silence-slashed": ("REFLEX.redFlagsOf(taskId, voter) != 0", "true"),
            "summons-without-its-minute": ("draw.summonedAt + SUMMONS_TIME", "draw.summonedAt"),
            "attending-is-in-vain": _dropped("draws[place].summoned = false;"),
            "live-nodes-sent-away": _dropped("_attendedAt[msg.sender] = block.timestamp;"),
            "anyone-summons": _unchecked("!entitled && !_has(MANAGER.votersOf(taskId), msg.sender)"),
            "anyone-is-the-payer": _unchecked("msg.sender != _pooled(taskId).posting.payer"),
            "the-relay-names-its-successor": ("!(isSame && msg.sender == relay)", "msg.sender != relay"),
            "roster-changes-in-the-grace": _dropped(" && MANAGER.graceEndsAt(taskId) == 0"),
            "refunded-twice": _dropped("task.posting.finished = true;"),
            "tend-reentered": ("external nonReentrant", "external"),
        },
    ),
    *_in(
        "Rulings",
        "pool",
        {"anyone-rules-for-a-payer": _dropped(" && keccak256(payer) == keccak256(abi.encode(msg.sender))")},
    ),
    # Access
    *_in("Seating", "manager", {"nobody-admitted": _unchecked("voters.length == 0")}),
    *_in(
        "Directory",
        "directory",
        {
            "anyone-lists-the-periphery": _unchecked("!ANS.isGovernor(msg.sender)"),
            "task-numbers-start-again": ("IDirectory(earlier).taskCount()", "0"),
        },
    ),
    *_in("ANSState", "directory", {"say-over-earlier-tasks": _dropped("scope < MANAGER.firstTaskId() || ")}),
    *_in(
        MANAGER,
        "manager",
        {"anyone-settles": _unchecked("msg.sender != VOTER && msg.sender != address(DIRECT)")},
    ),
    *_in(
        "Seating",
        "manager",
        {
            "anyone-shapes-the-roster": (
                "msg.sender != _running(taskId).sponsor",
                "_running(taskId).sponsor == REFLEX",
            )
        },
    ),
    *_in(
        "Lifecycle",
        "manager",
        {"anyone-resolves": _unchecked("msg.sender != task.sponsor && !ANS.isGovernor(msg.sender)")},
    ),
    *_in(
        VOTER,
        "windows",
        {
            "anyone-relays": _unchecked("msg.sender != MANAGER.relayOf(taskId)"),
            "ballot-counted-twice": _dropped("signers.reaches(seat) || "),
        },
    ),
    *_in("Lifecycle", "windows", {"epoch-unchecked": _dropped("progress.epoch != epoch || ")}),
    *_in(DIRECT, "direct_votes", {"anyone-voids-votes": _unchecked("msg.sender != address(MANAGER)")}),
    *_in("CapabilityIssuer", "capabilities", {"anyone-renews": _unchecked("!capability.held")}),
    *_in("ReputationToken", "reputation", {"anyone-slashes": _unchecked("msg.sender != REFLEX")}),
    *_in(
        "ReflexArc",
        "red_flags",
        {"anyone-fires-the-reflex": _unchecked("msg.sender != VOTER && msg.sender != DIRECT")},
    ),
    *_in(
        "Seating", "confirm_rule", {"weights-not-made-equal": _unchecked("_tasks[taskId].terms.equalWeights")}
    ),
]
