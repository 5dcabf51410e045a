// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IMicroTaskManager} from "../../interfaces/IMicroTaskManager.sol";
import {IStepRecord} from "../../interfaces/IStepRecord.sol";
import {Decision, Terms} from "../../interfaces/Types.sol";

/// @notice How one step was decided, as `vagusmaker proof` prints it. It holds only until the task next settles, since
/// it is checked against the current root. Once the task has ended, it holds for good.
struct StepProof {
    Decision decision;
    // In full, and empty if the step is undecided.
    bytes answer;
    bytes32[] siblings;
}

/// @title Checks what a task's seats decided
/// @notice Anyone can fund a task that asks your question of seats that they chose. So take `taskId`, `step` and
/// `question` from your own records, and only the proof from the caller.
/// @dev A sponsor's ruling is recorded beside the votes. It never has a proof, and the answer that it overrules keeps
/// its own.
library StepProofs {
    error WrongQuestion(uint256 taskId, bytes32 spec);
    /// @notice The proof is false, or the task has settled again since it was made.
    error InvalidProof(uint256 taskId, uint256 step);
    error NotVoted(uint256 taskId, uint256 step, Decision decision);

    /// @notice Returns the answer that the seats confirmed. Reverts if they confirmed none, even if a person did.
    /// @param question As for `requireProved`.
    function requireVoted(
        IMicroTaskManager manager,
        uint256 taskId,
        uint256 step,
        bytes32 question,
        StepProof calldata proof
    ) internal view returns (bytes calldata answer) {
        requireProved(manager, taskId, step, question, proof);
        if (proof.decision != Decision.Voted) revert NotVoted(taskId, step, proof.decision);
        return proof.answer;
    }

    /// @notice Reverts unless the step was decided as `proof` says, whether by votes, by a person or not at all.
    /// @param question The SHA-256 digest of the document that asks it. That is the task's spec or, if the task is
    /// open-ended, the step's own question.
    function requireProved(
        IMicroTaskManager manager,
        uint256 taskId,
        uint256 step,
        bytes32 question,
        StepProof calldata proof
    ) internal view {
        bytes32 inLeaf = _questionInLeaf(manager, taskId, question);
        IStepRecord record = IStepRecord(manager.parts().record);
        if (!record.verifyStep(taskId, step, proof.decision, inLeaf, proof.answer, proof.siblings)) {
            revert InvalidProof(taskId, step);
        }
    }

    /// @dev The relay of an open-ended task chooses its questions, so each leaf names one. Otherwise the spec does.
    function _questionInLeaf(IMicroTaskManager manager, uint256 taskId, bytes32 question)
        private
        view
        returns (bytes32)
    {
        Terms memory terms = manager.getTask(taskId).terms;
        if (terms.openEnded) return question;
        if (terms.spec != question) revert WrongQuestion(taskId, terms.spec);
        return 0;
    }
}
