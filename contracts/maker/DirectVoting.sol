// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {FixedPointMathLib as Math} from "solady/src/utils/FixedPointMathLib.sol";

import {IANSState} from "../interfaces/IANSState.sol";
import {ICapabilityIssuer} from "../interfaces/ICapabilityIssuer.sol";
import {IDirectVoting} from "../interfaces/IDirectVoting.sol";
import {ILifecycle} from "../interfaces/ILifecycle.sol";
import {IMicroTaskManager} from "../interfaces/IMicroTaskManager.sol";
import {IRedFlagValidator} from "../interfaces/IRedFlagValidator.sol";
import {IReflexArc} from "../interfaces/IReflexArc.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";
import {Outcome, Progress, Vote} from "../interfaces/Types.sol";
import {Answers} from "./libraries/Answers.sol";
import {ABSTAINED, Choice, NO_CHOICE, Round} from "./libraries/Choices.sol";
import {ConfirmRule, Threshold} from "./libraries/ConfirmRule.sol";
import {DirectTally, OpenStep, Verdict} from "./libraries/DirectTally.sol";

contract DirectVoting is IDirectVoting {
    using DirectTally for OpenStep;

    IMicroTaskManager private immutable MANAGER;
    IRedFlagValidator private immutable VALIDATOR;
    ICapabilityIssuer private immutable CAPABILITIES;
    IReflexArc private immutable REFLEX;
    IANSState private immutable ANS;

    mapping(uint256 taskId => OpenStep) private _openSteps;

    constructor(Parts memory parts) {
        MANAGER = IMicroTaskManager(parts.manager);
        VALIDATOR = IRedFlagValidator(parts.validator);
        CAPABILITIES = ICapabilityIssuer(parts.capabilities);
        REFLEX = IReflexArc(parts.reflex);
        ANS = IANSState(parts.ans);
    }

    function vote(Vote calldata turn) external {
        uint256 taskId = turn.taskId;
        OpenStep storage open = _openSteps[taskId];
        bytes32 answer = turn.answer.length == 0 ? bytes32(0) : Answers.toWord(turn.answer);
        bytes32 key = keccak256(abi.encode(turn.termsHash, turn.epoch, turn.step, turn.state, answer, turn.nextState));
        // A vote that repeats one on the open step is as current and as legal as that one.
        Choice choice = open.find(key);
        if (choice == NO_CHOICE) _open(open, turn);
        uint256 seat = CAPABILITIES.votingSeatOf(taskId, msg.sender);
        bool legal = choice != NO_CHOICE || answer == 0 || _isLegal(turn, answer);

        // An illegal answer is recorded as an abstention, which is how it counts.
        if (choice == NO_CHOICE) choice = legal && answer != 0 ? open.add(key, answer) : ABSTAINED;
        bool mayDecide = open.record(seat, turn.round, choice);
        emit VoteCast(taskId, seat, turn.round, turn.answer, turn.nextState, turn.proof);

        if (!legal) _flag(turn, seat);
        else if (mayDecide) _tally(open, turn, choice);
    }

    function conclude(uint256 taskId, uint32 epoch, uint64 step, bytes32 state, bytes32 termsHash) external {
        MANAGER.requireCurrent(taskId, ILifecycle.Phase.Direct, termsHash, epoch, step, state);
        uint256 seat = CAPABILITIES.seatOf(taskId, msg.sender);
        (Verdict memory verdict, Threshold memory threshold) = _verdict(taskId);
        uint256 due = _dueAt(taskId, verdict);
        if (due == 0 || block.timestamp < due) revert NotDueYet(due);

        emit StepConcluded(taskId, seat);
        _settle(taskId, verdict, threshold, _stateAfter(taskId, step, state, verdict));
    }

    function voidVotes(uint256 taskId) external {
        if (msg.sender != address(MANAGER)) revert Unauthorized(msg.sender);
        _openSteps[taskId].close();
    }

    function dueAt(uint256 taskId) external view returns (uint256 time, uint256 rounds) {
        (Verdict memory verdict,) = _verdict(taskId);
        return (_dueAt(taskId, verdict), verdict.rounds);
    }

    function directVotes(uint256 taskId)
        external
        view
        returns (uint256 step, uint256 epoch, uint256 rounds, uint256 votedAt, uint256 votesCast)
    {
        (Progress memory progress,) = MANAGER.progressOf(taskId);
        OpenStep storage open = _openSteps[taskId];
        return (progress.step, progress.epoch, open.rounds, open.votedAt, open.votesCast);
    }

    function choicesIn(uint256 taskId, uint256 round) external view returns (uint256) {
        return Round.unwrap(_openSteps[taskId].choicesIn(round));
    }

    /// @dev Checks a vote against the task, and opens its step if that is closed.
    function _open(OpenStep storage open, Vote calldata turn) private {
        Progress memory progress = MANAGER.requireCurrent(
            turn.taskId, ILifecycle.Phase.Direct, turn.termsHash, turn.epoch, turn.step, turn.state
        );
        if (open.seats != 0) return;
        uint256[] memory weights = MANAGER.weightsOf(turn.taskId);
        open.begin(ConfirmRule.thresholdOf(progress, weights), weights.length);
    }

    function _tally(OpenStep storage open, Vote calldata turn, Choice choice) private {
        (Verdict memory verdict, Threshold memory threshold) = _verdict(turn.taskId);
        if (verdict.rounds == 0 || verdict.waits) {
            open.skip(verdict.turnsToGo);
            if (verdict.waits && open.waitingSince == 0) open.waitingSince = uint40(block.timestamp);
            return;
        }
        // A vote for another answer can confirm the leader too, since it is one turn fewer that is missing.
        bool isOwn = verdict.confirmed && verdict.leader == choice;
        bytes32 state = isOwn ? turn.nextState : _stateAfter(turn.taskId, turn.step, turn.state, verdict);
        _settle(turn.taskId, verdict, threshold, state);
    }

    function _settle(uint256 taskId, Verdict memory verdict, Threshold memory threshold, bytes32 state) private {
        OpenStep storage open = _openSteps[taskId];
        Outcome memory outcome = open.outcomeOf(verdict, threshold.independent);
        bytes32 answer = verdict.confirmed ? open.candidate[verdict.leader].answer : bytes32(0);
        // The next step opens on the same weights. If settling changes them, the manager closes it again.
        if (outcome.split) open.close();
        else open.begin(threshold, open.seats);
        MANAGER.settle(taskId, outcome, abi.encodePacked(uint16(verdict.rounds), answer), 32, "", state);
    }

    function _flag(Vote calldata turn, uint256 seat) private {
        (Progress memory progress,) = MANAGER.progressOf(turn.taskId);
        uint256[] memory weights = MANAGER.weightsOf(turn.taskId);
        uint256 total = ConfirmRule.thresholdOf(progress, weights).total;
        REFLEX.fire(turn.taskId, msg.sender, turn.step, turn.proof, weights[seat], total);
    }

    function _verdict(uint256 taskId) private view returns (Verdict memory verdict, Threshold memory threshold) {
        (Progress memory progress,) = MANAGER.progressOf(taskId);
        uint256[] memory weights = MANAGER.weightsOf(taskId);
        threshold = ConfirmRule.thresholdOf(progress, weights);
        verdict = _openSteps[taskId].tally(threshold, weights);
    }

    function _dueAt(uint256 taskId, Verdict memory verdict) private view returns (uint256) {
        if (verdict.rounds == 0) return 0;
        OpenStep storage open = _openSteps[taskId];
        (uint256 stallTime, uint256 resumedAt) = (MANAGER.getTask(taskId).terms.stallTime, ANS.resumedAt(taskId));
        uint256 forTurns = Math.max(open.votedAt, resumedAt) + stallTime / 5;
        uint256 forStep = Math.max(open.waitingSince, resumedAt) + stallTime * 3 / 4;
        return Math.min(forTurns, forStep);
    }

    function _stateAfter(uint256 taskId, uint256 step, bytes32 state, Verdict memory verdict)
        private
        view
        returns (bytes32 nextState)
    {
        if (!verdict.confirmed) return state;
        (, nextState) = VALIDATOR.checkAnswer(taskId, step, state, _openSteps[taskId].candidate[verdict.leader].answer);
    }

    function _isLegal(Vote calldata turn, bytes32 answer) private view returns (bool) {
        (bool legal, bytes32 nextState) = VALIDATOR.checkAnswer(turn.taskId, turn.step, turn.state, answer);
        return legal && nextState == turn.nextState;
    }
}
