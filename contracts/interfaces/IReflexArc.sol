// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title Answers a red flag at once, without a vote
/// @notice The voter is slashed and loses its seat, and with it its capability, in the transaction that carried
/// its illegal answer. Red flags from a third of a roster's weight, and at least two voters, shut the task down.
interface IReflexArc {
    event RedFlagged(uint256 indexed taskId, address indexed voter, uint256 step, bytes32 proof);

    /// @notice Lets the voting contracts report an illegal answer.
    /// @param weight The seat's weight, and `total` that of the roster that it is leaving.
    function fire(uint256 taskId, address voter, uint256 step, bytes32 proof, uint256 weight, uint256 total) external;

    /// @notice The task's red flags, the voters that had them, and the share of the roster's weight that they took, out
    /// of 3e18.
    function damageOf(uint256 taskId) external view returns (uint64 redFlags, uint64 voters, uint64 share);

    /// @notice The voter's red flags on one task. They mean only as much as that task's rules, which its sponsor chose.
    function redFlagsOf(uint256 taskId, address voter) external view returns (uint256);
}
