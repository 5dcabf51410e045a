// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title Who works on each task: its seats, their weights, and its relay
/// @notice Any change of seats or relay advances the task's epoch, which makes the votes in flight stale. Only the
/// sponsor shapes the roster and names the relay, since whoever can do that can direct the bounty.
interface ISeating {
    enum Departure {
        Left,
        Evicted,
        LowReputation,
        RedFlag
    }

    event SeatFilled(uint256 indexed taskId, address indexed voter, uint256 seat);
    event SeatVacated(uint256 indexed taskId, address indexed voter, uint256 seat, Departure reason);
    /// @param relay The zero address for direct mode.
    event RelaySet(uint256 indexed taskId, address relay);
    event EpochAdvanced(uint256 indexed taskId, uint256 epoch);
    event WeightsSet(uint256 indexed taskId, uint256[] weights);

    error CannotSeat(address voter);
    error NotSeated(address voter);
    error RosterFull();
    /// @notice The task's terms do not let this caller, or anyone, put it in direct mode.
    error DirectNotAllowed();
    error RelayNotSilent(uint256 until);

    function admit(uint256 taskId, address[] calldata voters) external;

    function evict(uint256 taskId, address voter) external;

    /// @param relay The zero address for direct mode.
    function setRelay(uint256 taskId, address relay) external;

    /// @notice Gives up the caller's seat.
    function leaveSeat(uint256 taskId) external;

    /// @notice Lets a seat switch the task to direct mode, if its terms allow that and the relay has been silent for
    /// half the stall time.
    function switchToDirect(uint256 taskId) external;

    /// @notice Lets the reflex take a red-flagged voter's seat, unless the same settlement has taken it already.
    function unseatFlagged(uint256 taskId, address voter) external;

    /// @notice The voter in each seat, or the zero address where it is empty.
    function votersOf(uint256 taskId) external view returns (address[] memory);

    /// @notice The weight of each seat. It changes only when this task settles or its epoch advances.
    function weightsOf(uint256 taskId) external view returns (uint256[] memory);
}
