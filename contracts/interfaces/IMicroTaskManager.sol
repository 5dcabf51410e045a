// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IDirectory} from "./IDirectory.sol";
import {IEscrow} from "./IEscrow.sol";
import {ILifecycle} from "./ILifecycle.sol";
import {ISeating} from "./ISeating.sol";
import {Outcome, Rule, Terms} from "./Types.sol";

/// @title Holds each task's bounty, seats and state
/// @notice For every token, the escrow equals the tasks' unspent bounties plus all that is claimable. Bounty leaves a
/// task only as pay for decided steps, at most one share for each, or as a refund to its sponsor.
interface IMicroTaskManager is ISeating, ILifecycle, IDirectory, IEscrow {
    event TaskCreated(uint256 indexed taskId, address indexed sponsor, Terms terms, Rule rule, bytes32 state);
    /// @param step The next step to decide, and `state` the state that it starts from.
    /// @param checkpoint The SHA-256 digest, and so the CID, of a raw block that a new node can start from.
    event Settled(uint256 indexed taskId, uint256 step, bytes32 state, bytes32 root, bytes32 checkpoint);
    event Paid(uint256 indexed taskId, address indexed account, uint256 amount);
    event StepSplit(uint256 indexed taskId, uint256 step);
    event StepResolved(uint256 indexed taskId, uint256 step, address by, bytes answer);
    event StepReopened(uint256 indexed taskId, uint256 step, address by);

    error BadTerms(string field);
    /// @notice The bounty is less than one unit of the token for each step.
    error BountyTooSmall(uint256 bounty, uint256 steps);
    error WrongStep(uint256 step);
    error PastLastStep(uint256 steps);
    error IllegalAnswer(bytes32 answer);

    /// @notice Creates a task and takes its bounty from the caller, who becomes its sponsor.
    /// @param relay The only account that may submit windows, or the zero address for direct mode.
    function createTask(Terms calldata terms, Rule calldata rule, address relay, address[] calldata voters)
        external
        returns (uint256 taskId);

    /// @notice Lets the sponsor or the governor decide a split step. The answer must be legal, and nobody is paid.
    /// @dev The caller names the step, so that a call that waited in a multisig cannot decide a later split.
    function resolve(uint256 taskId, uint256 step, bytes calldata answer) external;

    /// @notice Lets the sponsor or the governor put a split step to the seats again, as a new attempt.
    function reopen(uint256 taskId, uint256 step) external;

    /// @notice Lets the voting contracts book a tally: the answers, the pay, the reputation, and the new weights.
    /// @param records The tallied steps, and `questions` their questions, packed as in a `Window`.
    /// @param state The state that they lead to.
    function settle(
        uint256 taskId,
        Outcome calldata outcome,
        bytes calldata records,
        uint256 width,
        bytes calldata questions,
        bytes32 state
    ) external;
}
