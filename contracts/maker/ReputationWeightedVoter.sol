// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {EIP712} from "@openzeppelin/contracts/utils/cryptography/EIP712.sol";

import {BitSet} from "../interfaces/BitSet.sol";
import {ICapabilityIssuer} from "../interfaces/ICapabilityIssuer.sol";
import {ILifecycle} from "../interfaces/ILifecycle.sol";
import {IMicroTaskManager} from "../interfaces/IMicroTaskManager.sol";
import {IRedFlagValidator} from "../interfaces/IRedFlagValidator.sol";
import {IReflexArc} from "../interfaces/IReflexArc.sol";
import {IReputationWeightedVoter} from "../interfaces/IReputationWeightedVoter.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";
import {Ballot, Outcome, Progress, Window} from "../interfaces/Types.sol";
import {Answers} from "./libraries/Answers.sol";
import {Count} from "./libraries/Counts.sol";
import {Records} from "./libraries/Records.sol";
import {WindowTally} from "./libraries/WindowTally.sol";

contract ReputationWeightedVoter is IReputationWeightedVoter, EIP712 {
    string private constant WINDOW_TYPE = "Window(uint256 taskId,uint32 epoch,uint16 attempt,uint64 firstStep,"
        "bytes32 state,uint8 width,bytes steps,bytes rivals,bytes dissents,bytes32 termsHash,bytes questions,bool last)";
    bytes32 private constant WINDOW_TYPEHASH = keccak256(bytes(WINDOW_TYPE));
    bytes32 private constant BALLOT_TYPEHASH =
        keccak256(abi.encodePacked("Ballot(Window window,uint8 seat,bytes32 proof)", WINDOW_TYPE));

    IMicroTaskManager private immutable MANAGER;
    IRedFlagValidator private immutable VALIDATOR;
    ICapabilityIssuer private immutable CAPABILITIES;
    IReflexArc private immutable REFLEX;

    mapping(uint256 taskId => uint256) public windowCount;

    constructor(Parts memory parts) EIP712("VagusMaker", "2") {
        MANAGER = IMicroTaskManager(parts.manager);
        VALIDATOR = IRedFlagValidator(parts.validator);
        CAPABILITIES = ICapabilityIssuer(parts.capabilities);
        REFLEX = IReflexArc(parts.reflex);
    }

    function submitWindow(Window calldata window, Ballot[] calldata ballots, bytes[] calldata texts) external {
        uint256 taskId = window.taskId;
        Progress memory progress = MANAGER.requireCurrent(
            taskId, ILifecycle.Phase.Relayed, window.termsHash, window.epoch, window.firstStep, window.state
        );
        if (window.attempt != progress.attempt) revert ILifecycle.Stale(progress.epoch, progress.step, window.state);
        if (msg.sender != MANAGER.relayOf(taskId)) revert Unauthorized(msg.sender);
        (BitSet signers, address[] memory voters) = _signers(window, ballots);
        (bytes32 state, BitSet illegal) = VALIDATOR.checkWindow(window);
        (Outcome memory outcome, Count memory count) =
            WindowTally.tally(window, progress, MANAGER.weightsOf(taskId), signers, illegal);
        if (count.hasHashed) _checkTexts(window, texts);
        _checkQuestions(window, progress.openEnded ? window.steps.length / count.size : 0);
        if (window.last) _checkLast(progress, count);

        ++windowCount[taskId];
        emit WindowSubmitted(taskId, window, ballots, texts);

        outcome.last = window.last;
        if (outcome.decided != 0 || outcome.split || outcome.last) {
            MANAGER.settle(taskId, outcome, window.steps, window.width, window.questions, state);
        }
        if (!count.flagged.isEmpty()) _flagBallots(window, ballots, voters, count);
    }

    function _flagBallots(
        Window calldata window,
        Ballot[] calldata ballots,
        address[] memory voters,
        Count memory count
    ) private {
        uint256 lastStep = window.firstStep + window.steps.length / count.size - 1;
        uint256 total = count.threshold.total;
        for (uint256 i = 0; i < ballots.length; ++i) {
            uint256 seat = ballots[i].seat;
            if (!count.flagged.has(seat)) continue;
            uint256 weight = count.seats[seat].weight();
            REFLEX.fire(window.taskId, voters[i], lastStep, ballots[i].proof, weight, total);
            total -= weight;
        }
    }

    /// @return signers The seats that signed.
    /// @return voters Who signed each ballot.
    function _signers(Window calldata window, Ballot[] calldata ballots)
        private
        view
        returns (BitSet signers, address[] memory voters)
    {
        bytes32 windowHash = _hashWindow(window);
        voters = new address[](ballots.length);
        for (uint256 i = 0; i < ballots.length; ++i) {
            uint256 seat = ballots[i].seat;
            bytes32 digest =
                _hashTypedDataV4(keccak256(abi.encode(BALLOT_TYPEHASH, windowHash, seat, ballots[i].proof)));
            address signer = ECDSA.recover(digest, ballots[i].signature);
            if (signers.reaches(seat) || CAPABILITIES.seatOf(window.taskId, signer) != seat) {
                revert BadBallot(seat, signer);
            }
            signers = signers.plus(seat);
            voters[i] = signer;
        }
    }

    /// @dev In two halves, since the stack cannot hold all the fields at once.
    function _hashWindow(Window calldata window) private pure returns (bytes32) {
        bytes memory position = abi.encode(
            WINDOW_TYPEHASH, window.taskId, window.epoch, window.attempt, window.firstStep, window.state, window.width
        );
        bytes memory content = abi.encode(
            keccak256(window.steps),
            keccak256(window.rivals),
            keccak256(window.dissents),
            window.termsHash,
            keccak256(window.questions),
            window.last
        );
        return keccak256(bytes.concat(position, content));
    }

    function _checkTexts(Window calldata window, bytes[] calldata texts) private pure {
        (uint256 size, bytes32 mask) = Records.shape(window.width);
        (uint256 position, uint256 end) = Records.bounds(window.steps);
        for (uint256 i = 0; position < end; position += size) {
            bytes32 answer = Records.answerAt(position, mask);
            if (!Answers.isHashed(answer)) continue;
            if (i == texts.length || Answers.toWord(texts[i++]) != answer) revert MissingText(answer);
        }
    }

    /// @dev Zero stands for no question, so it cannot be one.
    function _checkQuestions(Window calldata window, uint256 expected) private pure {
        bytes calldata questions = window.questions;
        if (questions.length != 32 * expected) revert BadQuestions();
        for (uint256 start = 0; start < questions.length; start += 32) {
            if (bytes32(questions[start:]) == 0) revert BadQuestions();
        }
    }

    /// @dev A last window skips the grace period. Any window that was still waiting would need over half of the weight
    /// too, so one of its signers has agreed that there is none.
    function _checkLast(Progress memory progress, Count memory count) private pure {
        bool hasMajority = 2 * count.present > count.threshold.total;
        if (!progress.openEnded || !hasMajority || !count.flagged.isEmpty()) revert CannotBeLast();
    }
}
