// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IRules} from "../rules/IRules.sol";
import {Progress, Status, Task} from "./Types.sol";

/// @title A task's life
/// @notice Its `Status` says how far it has got:
///
///                   ┌─────── a sequential step splits ──────┐
///     createTask ─▶ Open ◀────────── resolve, reopen ─────── Split
///                   ├─ the goal, or a last window ─▶ Completed
///                   └─ out of steps ───────────────▶ Failed
///     Open or Split ┬─ cancel, the grace period, close ─▶ Cancelled
///                   └─ a shutdown, close ───────────────▶ Shutdown
///
/// Its `Phase` adds the seats, the mode and the safety state, and says what it is waiting for. Cancelling changes
/// neither: work goes on until someone closes the task. Every end refunds the unspent bounty.
interface ILifecycle {
    /// @notice The first of these that applies.
    enum Phase {
        Ended,
        // It waits for anyone to close it.
        ShutDown,
        // It waits for the sponsor or the governor to resolve or reopen a step.
        Split,
        // It waits for a person to resume it.
        Paused,
        // It waits for the sponsor to fill its `minSeats`.
        Unstaffed,
        // It takes votes from its seats.
        Direct,
        // It takes windows from its relay.
        Relayed
    }

    /// @param closesAt When the grace period ends, if nothing pauses it.
    event TaskCancelled(uint256 indexed taskId, uint256 closesAt);
    event TaskEnded(uint256 indexed taskId, Status status, uint256 refund);

    error UnknownTask(uint256 taskId);
    error WrongStatus(Status status);
    error TaskNotOpen(Status status);
    /// @notice The task waits for the sponsor to fill its `minSeats`.
    error TooFewSeats();
    error WrongMode(bool direct);
    /// @notice The task has moved on, to this epoch, step and state.
    error Stale(uint256 epoch, uint256 step, bytes32 state);
    /// @notice The vote or window was made for another task that had this number.
    error WrongTerms(bytes32 termsHash);
    error AlreadyCancelled(uint256 closesAt);
    /// @param closesAt Zero if the task is neither cancelled nor shut down.
    error CannotCloseYet(uint256 closesAt);

    /// @notice Lets the sponsor or the governor start the grace period, in which signed windows can still land.
    function cancel(uint256 taskId) external;

    /// @notice Lets anyone end a task that is shut down, or cancelled and past its grace period.
    /// @dev A cancelled task without its `minSeats` needs no grace, since no window that has been signed can land.
    function close(uint256 taskId) external;

    function phaseOf(uint256 taskId) external view returns (Phase);

    /// @notice When a cancelled task's grace period ends, as things stand; zero unless it is cancelled.
    /// @dev The grace is ten minutes in which the task is not paused. Pauses delay its end by a day at most, and not
    /// at all while the task is split, since no window can be waiting then.
    function graceEndsAt(uint256 taskId) external view returns (uint256);

    /// @notice Reverts unless the task is in `phase`, under these terms, and stands where the caller believes.
    function requireCurrent(uint256 taskId, Phase phase, bytes32 termsHash, uint256 epoch, uint256 step, bytes32 state)
        external
        view
        returns (Progress memory);

    function getTask(uint256 taskId) external view returns (Task memory);

    function progressOf(uint256 taskId) external view returns (Progress memory progress, bytes32 state);

    function rulesOf(uint256 taskId) external view returns (IRules rules, bytes32 params);

    function sponsorOf(uint256 taskId) external view returns (address);

    function relayOf(uint256 taskId) external view returns (address);

    /// @notice When the stall clock last restarted: the task moved, or a pause ended.
    function idleSince(uint256 taskId) external view returns (uint256);
}
