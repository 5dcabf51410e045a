// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {Ballot, Window} from "./Types.sol";

/// @title Takes windows from relays, and decides their steps by `ConfirmRule`
/// @notice Each ballot is bound to this chain, this contract, a task and its terms, an epoch, a state and, on an
/// open-ended task, the questions. One that no longer matches reverts as stale, and is never punished.
interface IReputationWeightedVoter {
    event WindowSubmitted(uint256 indexed taskId, Window window, Ballot[] ballots, bytes[] texts);

    /// @notice Ballots come one to a seat, in the order of the seats, each signed by the seat's holder.
    error BadBallot(uint256 seat, address signer);
    error MissingText(bytes32 answer);
    /// @notice A window has one question for each step if its task is open-ended, and otherwise none.
    error BadQuestions();
    /// @notice A last window needs an open-ended task, ballots from over half of the weight, and no red flag.
    error CannotBeLast();
    /// @notice The shared answer is not what the confirm rule gives, first, in the step's last round.
    error WrongTally(uint256 step, uint256 round);
    /// @notice The step confirms nothing, and either lacks its quorum or has rounds to come.
    error StepNotSplit(uint256 step);
    /// @notice The window goes on after a step that must end it.
    error WindowPastSplit(uint256 step);
    /// @notice The step has no rounds, or goes on after it is over.
    error BadRounds(uint256 step, uint256 rounds);
    /// @notice The step's rivals do not ascend, repeat the shared answer, or include one that nobody gave.
    error BadRivals(uint256 step);
    /// @notice A dissent names no rival, repeats a turn, or comes from a seat that did not sign.
    error BadDissent();
    /// @notice Some rivals or dissents are out of order, or belong to no turn of the window.
    error UnreadRecords();

    /// @notice Settles a run of steps from the seats' ballots. Only the task's relay may call it.
    /// @param texts The text of each confirmed answer that is hashed, in order. Any more are only emitted.
    function submitWindow(Window calldata window, Ballot[] calldata ballots, bytes[] calldata texts) external;

    /// @notice How many windows the task has had, for an audit to count its logs against.
    function windowCount(uint256 taskId) external view returns (uint256);
}
