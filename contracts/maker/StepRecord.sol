// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ILifecycle} from "../interfaces/ILifecycle.sol";
import {IStepRecord} from "../interfaces/IStepRecord.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";
import {Decision, Progress} from "../interfaces/Types.sol";
import {Answers} from "./libraries/Answers.sol";
import {Leaves} from "./libraries/Leaves.sol";
import {Records} from "./libraries/Records.sol";
import {StepTree} from "./libraries/StepTree.sol";

contract StepRecord is IStepRecord {
    using StepTree for StepTree.Tree;

    ILifecycle private immutable MANAGER;

    mapping(uint256 taskId => StepTree.Tree) private _trees;

    constructor(Parts memory parts) {
        MANAGER = ILifecycle(parts.manager);
    }

    function addTallied(
        uint256 taskId,
        uint256 size,
        uint256 count,
        bytes calldata records,
        uint256 width,
        bytes calldata questions
    ) external returns (bytes32 root) {
        StepTree.Tree storage tree = _writable(taskId);
        if (questions.length == 0) tree.appendRecords(taskId, size, records, width, count);
        else tree.append(taskId, size, _sealedLeaves(count, records, width, questions));
        return tree.root(size + count);
    }

    function addResolved(uint256 taskId, uint256 size, bytes32 answer) external returns (bytes32 root) {
        StepTree.Tree storage tree = _writable(taskId);
        bytes32[] memory leaves = new bytes32[](1);
        leaves[0] = Leaves.leafOf(Decision.Resolved, 0, answer);
        tree.append(taskId, size, leaves);
        return tree.root(size + 1);
    }

    function rootOf(uint256 taskId) external view returns (bytes32) {
        return _trees[taskId].root(_sizeOf(taskId));
    }

    function verifyStep(
        uint256 taskId,
        uint256 step,
        Decision decision,
        bytes32 question,
        bytes calldata answer,
        bytes32[] calldata proof
    ) external view returns (bool) {
        bool undecided = decision == Decision.Undecided;
        if (undecided ? answer.length != 0 : !Answers.isShortest(answer)) return false;
        bytes32 leaf = Leaves.leafOf(decision, question, undecided ? bytes32(0) : Answers.toWord(answer));
        return _trees[taskId].contains(_sizeOf(taskId), step, leaf, proof);
    }

    function _writable(uint256 taskId) private view returns (StepTree.Tree storage) {
        if (msg.sender != address(MANAGER)) revert Unauthorized(msg.sender);
        return _trees[taskId];
    }

    function _sizeOf(uint256 taskId) private view returns (uint256) {
        (Progress memory progress,) = MANAGER.progressOf(taskId);
        return progress.step;
    }

    function _sealedLeaves(uint256 count, bytes calldata records, uint256 width, bytes calldata questions)
        private
        pure
        returns (bytes32[] memory leaves)
    {
        (uint256 start,) = Records.bounds(records);
        (uint256 size, bytes32 mask) = Records.shape(width);
        leaves = new bytes32[](count);
        for (uint256 i = 0; i < count; ++i) {
            bytes32 answer = Records.answerAt(start + i * size, mask);
            Decision decision = answer == 0 ? Decision.Undecided : Decision.Voted;
            leaves[i] = Leaves.leafOf(decision, bytes32(questions[32 * i:]), answer);
        }
    }
}
