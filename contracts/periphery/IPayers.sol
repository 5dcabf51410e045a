// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title A contract that sponsors tasks for others
interface IPayers {
    /// @notice Who paid for the task, and so may rule on it. The zero address if the task is not this contract's.
    function payerOf(uint256 taskId) external view returns (address);
}
