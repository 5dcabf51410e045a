// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {Vote} from "./Types.sol";

/// @title Takes votes from the seats themselves, and decides their steps by `ConfirmRule`
/// @notice A step ends exactly as it would in a window of the same turns. But while turns that are still outstanding
/// could break `k`, or save a step from splitting, it waits for them until a deadline.
interface IDirectVoting {
    event VoteCast(uint256 indexed taskId, uint256 seat, uint256 round, bytes answer, bytes32 nextState, bytes32 proof);
    event StepConcluded(uint256 indexed taskId, uint256 seat);

    error RoundOutOfRange(uint256 round, uint256 maxRounds);
    /// @notice A seat votes each round once, and in order.
    error NotSeatsTurn(uint256 seat, uint256 round);
    /// @notice The step has as many different answers as it can hold.
    error TooManyAnswers();
    /// @param dueAt Zero if the votes so far neither confirm nor split the step.
    error NotDueYet(uint256 dueAt);

    /// @notice Takes the caller's turn, and settles the step if that decides it.
    function vote(Vote calldata turn) external;

    /// @notice Lets a seat settle the step without its outstanding turns, once it is due.
    function conclude(uint256 taskId, uint32 epoch, uint64 step, bytes32 state, bytes32 termsHash) external;

    /// @notice Lets the manager void the votes on a task that has a new epoch or new weights, or has ended.
    function voidVotes(uint256 taskId) external;

    /// @notice When the current step can be concluded, and the rounds whose outstanding turns it waits for. Both are
    /// zero if its votes neither confirm nor split it.
    /// @dev That is a fifth of the stall time after the latest vote. So that no seat can draw the step out with one late
    /// vote after another, it is at most three quarters of the stall time after the step first waited, when the task is
    /// about to count as stalled anyway. A resume restarts both clocks.
    function dueAt(uint256 taskId) external view returns (uint256 time, uint256 rounds);

    /// @notice How many rounds of the task's current step have votes, and when the latest came.
    /// @dev `votesCast` is every direct vote that the task has had, for an audit to count its logs against.
    function directVotes(uint256 taskId)
        external
        view
        returns (uint256 step, uint256 epoch, uint256 rounds, uint256 votedAt, uint256 votesCast);

    /// @notice One byte per seat, from the low end, for a round of the current step: zero if it has not voted.
    function choicesIn(uint256 taskId, uint256 round) external view returns (uint256);
}
