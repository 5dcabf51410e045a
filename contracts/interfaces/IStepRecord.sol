// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {Decision} from "./Types.sol";

/// @title A Merkle tree of each task's decided steps
/// @notice The root does not depend on how the steps were cut into windows. `Leaves` says what a leaf holds.
interface IStepRecord {
    /// @notice A branch is a full subtree of 1,024 leaves. With these logs, a proof takes the answers of the step's own
    /// branch and of the last one, and no others.
    event BranchCompleted(uint256 indexed taskId, uint256 branch, bytes32 root);

    /// @notice Lets the manager add the first `count` of a tally's steps to a tree that has `size` leaves.
    function addTallied(
        uint256 taskId,
        uint256 size,
        uint256 count,
        bytes calldata records,
        uint256 width,
        bytes calldata questions
    ) external returns (bytes32 root);

    /// @notice Lets the manager add a person's answer to a tree that has `size` leaves.
    function addResolved(uint256 taskId, uint256 size, bytes32 answer) external returns (bytes32 root);

    function rootOf(uint256 taskId) external view returns (bytes32);

    /// @notice Whether `proof` shows that `step` was decided in this way, on this question, with this answer.
    /// @dev The contracts do not stop a question from being put in two steps, so a consumer must fix the step first.
    /// @param question Zero unless the task is open-ended.
    /// @param answer The answer in full, and empty for an undecided step. One of up to 32 bytes comes without
    /// the zeros that end it, so that only one spelling verifies.
    /// @param proof The leaf's sibling, then its parent's, and so on up to the current root.
    function verifyStep(
        uint256 taskId,
        uint256 step,
        Decision decision,
        bytes32 question,
        bytes calldata answer,
        bytes32[] calldata proof
    ) external view returns (bool);
}
