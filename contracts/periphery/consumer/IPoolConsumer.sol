// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {StepProof} from "./StepProofs.sol";

/// @title A contract that asks the pool questions, and is called back
/// @notice The protocol never calls a consumer. A task settles and pays its seats, and then anyone may bring the result
/// here. So a consumer that reverts, or runs out of gas, holds up nobody but itself.
///
///     asked ─┬─ the step is decided ─────────────────────────▶ deliver ──▶ an answer, or none if it is undecided
///            └─ no seats, a shutdown or `cancel` ends the task ─▶ abandon ──▶ no answer
///
/// Each question is called back once. If the callback reverts, so does the call, and anyone can make it again.
interface IPoolConsumer {
    /// @param deadline When anyone may cancel the task.
    event Asked(uint256 indexed taskId, address indexed asker, uint256 deadline);
    /// @param answer Empty if the seats gave none.
    event Delivered(uint256 indexed taskId, bytes answer);
    event Refunded(uint256 indexed taskId, address indexed asker, uint256 amount);

    error TooLittleStake(uint256 stake, uint256 leastStake);
    /// @notice This contract did not ask that task's question, or has been called back for it.
    error NotPending(uint256 taskId);
    error NotLate(uint256 deadline);
    /// @notice The task is still running, or has a result to deliver.
    error CannotAbandon(uint256 taskId);
    error NothingToRefund(uint256 taskId);

    /// @notice Lets anyone prove what the seats decided.
    function deliver(uint256 taskId, StepProof calldata proof) external;

    /// @notice Lets anyone cancel a task that is past its deadline. An answer can still come in the grace period, after
    /// which the pool's `tend` ends the task.
    function cancel(uint256 taskId) external;

    /// @notice Lets anyone report that a task has ended without deciding its step.
    function abandon(uint256 taskId) external;

    /// @notice Lets anyone send an ended task's unspent bounty to its asker. It does not depend on the callback.
    function refund(uint256 taskId) external;
}
