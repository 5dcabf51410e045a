// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

import {IMicroTaskManager} from "../interfaces/IMicroTaskManager.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";
import {MAX_ROUNDS, MAX_SEATS, ONE, Outcome, Progress, Rule, Status, Task, Terms} from "../interfaces/Types.sol";
import {Directory} from "./Directory.sol";
import {Escrow} from "./Escrow.sol";
import {Answers} from "./libraries/Answers.sol";
import {Pay} from "./libraries/Pay.sol";
import {Seating} from "./Seating.sol";

contract MicroTaskManager is IMicroTaskManager, Seating, Escrow {
    uint256 private constant CHECKPOINT_VERSION = 1;

    constructor(Parts memory wiring, address earlier) Directory(wiring, earlier) {}

    function createTask(Terms calldata terms, Rule calldata rule, address relay, address[] calldata voters)
        external
        returns (uint256 taskId)
    {
        _checkTerms(terms, rule);
        // The money comes first, so that a token that calls back finds no task to draw pay from.
        _deposit(terms.token, terms.bounty);

        taskId = ++taskCount;
        ANS.requireAlive(taskId);
        Task storage task = _tasks[taskId];
        Progress storage progress = task.progress;
        (progress.status, progress.independent, progress.openEnded) = (Status.Open, rule.independent, terms.openEnded);
        (progress.lead, progress.k, progress.maxRounds) = (rule.lead, rule.k, rule.maxRounds);
        task.state = terms.rules.start(terms.params);
        (task.sponsor, task.createdBlock) = (msg.sender, uint64(block.number));
        (task.terms, task.unspent) = (terms, terms.bounty);
        task.termsHash = keccak256(abi.encode(msg.sender, terms, rule));
        emit TaskCreated(taskId, msg.sender, terms, rule, task.state);

        _setRelay(taskId, relay);
        _admit(taskId, voters);
    }

    function resolve(uint256 taskId, uint256 step, bytes calldata answer) external {
        Task storage task = _endSplit(taskId, step);
        bytes32 word = Answers.toWord(answer);
        (bool legal, bytes32 state) = VALIDATOR.checkAnswer(taskId, step, task.state, word);
        if (!legal) revert IllegalAnswer(word);

        emit StepResolved(taskId, step, msg.sender, answer);
        _advance(taskId, 1, state, RECORD.addResolved(taskId, step, word), false);
    }

    function reopen(uint256 taskId, uint256 step) external {
        Task storage task = _endSplit(taskId, step);
        ++task.progress.attempt;
        task.movedAt = uint40(block.timestamp);
        emit StepReopened(taskId, step, msg.sender);
        _advanceEpoch(taskId);
    }

    function settle(
        uint256 taskId,
        Outcome calldata outcome,
        bytes calldata records,
        uint256 width,
        bytes calldata questions,
        bytes32 state
    ) external {
        if (msg.sender != VOTER && msg.sender != address(DIRECT)) revert Unauthorized(msg.sender);
        Task storage task = _tasks[taskId];
        uint256 step = task.progress.step;
        if (step + outcome.decided + (outcome.split ? 1 : 0) > task.terms.steps) revert PastLastStep(task.terms.steps);
        BRAKE.requireAllowed(taskId, outcome.decided, task.movedAt);

        bytes32 root = RECORD.addTallied(taskId, step, outcome.decided, records, width, questions);
        address[] memory voters = votersOf(taskId);
        _pay(taskId, voters, outcome);
        if (outcome.confirmed != 0) _countVotes(taskId, voters, outcome);
        _advance(taskId, outcome.decided, state, root, outcome.last);
        if (outcome.split && task.progress.status == Status.Open) {
            task.progress.status = Status.Split;
            emit StepSplit(taskId, task.progress.step);
        }
    }

    function _end(uint256 taskId, Status status) internal override {
        Task storage task = _tasks[taskId];
        uint128 refund = task.unspent;
        (task.progress.status, task.unspent, task.refunded) = (status, 0, refund);
        _credit(task.terms.token, task.sponsor, refund);
        emit TaskEnded(taskId, status, refund);
        _countHeldVotes(taskId, votersOf(taskId));
        DIRECT.voidVotes(taskId);
    }

    function _pay(uint256 taskId, address[] memory voters, Outcome calldata outcome) private {
        Task storage task = _tasks[taskId];
        IERC20 token = task.terms.token;
        uint256 relayShare = task.progress.direct ? 0 : task.terms.relayShare;
        (uint256 paid, uint256[] memory seatPay) = Pay.divide(task.terms.bounty / task.terms.steps, relayShare, outcome);

        if (paid != 0) _payOne(taskId, token, task.relay, paid);
        for (uint256 seat = 0; seat < seatPay.length; ++seat) {
            if (seatPay[seat] != 0) _payOne(taskId, token, voters[seat], seatPay[seat]);
            paid += seatPay[seat];
        }
        // At most one share for each decided step, and so at most the bounty.
        task.unspent -= uint128(paid);
    }

    function _payOne(uint256 taskId, IERC20 token, address account, uint256 amount) private {
        _credit(token, account, amount);
        emit Paid(taskId, account, amount);
    }

    /// @dev A task is completed by its goal or, if it is open-ended, by its last window. To run out of steps is to fail.
    function _advance(uint256 taskId, uint256 decided, bytes32 state, bytes32 root, bool last) private {
        Task storage task = _tasks[taskId];
        uint64 step = task.progress.step + uint64(decided);
        (task.progress.step, task.state) = (step, state);
        (task.movedAt, task.settlements) = (uint40(block.timestamp), task.settlements + 1);

        bytes32 checkpoint = sha256(abi.encode(CHECKPOINT_VERSION, block.chainid, this, taskId, step, state, root));
        emit Settled(taskId, step, state, root, checkpoint);

        bool done = task.progress.openEnded ? last : task.terms.rules.isGoal(task.terms.params, step, state);
        if (done) _end(taskId, Status.Completed);
        else if (step == task.terms.steps) _end(taskId, Status.Failed);
    }

    function _endSplit(uint256 taskId, uint256 step) private returns (Task storage task) {
        task = _requireSponsorOrGovernor(taskId);
        if (task.progress.status != Status.Split) revert WrongStatus(task.progress.status);
        if (task.progress.step != step) revert WrongStep(task.progress.step);
        task.progress.status = Status.Open;
    }

    function _checkTerms(Terms calldata terms, Rule calldata rule) private pure {
        if (terms.steps == 0) revert BadTerms("steps");
        if (terms.bounty < terms.steps) revert BountyTooSmall(terms.bounty, terms.steps);
        if (terms.relayShare > ONE) revert BadTerms("relayShare");
        if (terms.stallTime == 0) revert BadTerms("stallTime");
        if (terms.errorRate > 1e6) revert BadTerms("errorRate");
        if (terms.maxUndecided > ONE) revert BadTerms("maxUndecided");
        if (terms.minSeats == 0 || terms.minSeats > MAX_SEATS) revert BadTerms("minSeats");
        if (terms.openEnded && (!rule.independent || terms.seatsMayGoDirect)) revert BadTerms("openEnded");
        if (rule.lead == 0) revert BadTerms("lead");
        if (rule.k < ONE) revert BadTerms("k");
        if (rule.maxRounds == 0 || rule.maxRounds > MAX_ROUNDS) revert BadTerms("maxRounds");
    }
}
