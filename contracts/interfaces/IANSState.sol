// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title SAFE, DANGER or SHUTDOWN, for each task and for the whole system
/// @notice A scope is a task's id, or 0 for the system; the stricter of the two applies. Getting stricter is
/// immediate. Only a person ends DANGER, and nothing ends SHUTDOWN. No role here can reach the escrow.
interface IANSState {
    enum State {
        SAFE,
        DANGER,
        SHUTDOWN
    }

    struct Tone {
        State state;
        // The latest VTI, and the highest since the brake engaged; `peak` is zero while it is released.
        uint8 vti;
        uint8 peak;
        // A guardian's pause is for the governor to end, not the sponsor.
        bool byGuardian;
        uint40 pausedAt;
        uint40 resumedAt;
        uint40 readAt;
        // The first block that the next reading may describe.
        uint48 nextBlock;
        uint48 resumedBlock;
        // Readings and changes of state, for an audit to count its logs against.
        uint64 changes;
        // The scope's clock stands still unless it is SAFE: what it read when it last stopped, and how far it is behind.
        uint40 stoppedAt;
        uint40 behind;
    }

    event ToneRead(uint256 indexed scope, uint8 vti, uint256 observedBlock, bytes32 evidence);
    event StateChanged(uint256 indexed scope, State state, address by);

    error VtiOutOfRange(uint256 vti);
    /// @notice A reading describes a block from `firstBlock` up to the present.
    error ReadingOutOfOrder(uint256 observedBlock, uint256 firstBlock);
    error NotOracle(address caller);
    error Paused(uint256 scope);
    error ShutDown(uint256 scope);
    error NotPaused(uint256 scope);
    error StillDwelling(uint256 until);

    /// @notice Takes the oracle's reading of the chain as it stood at `observedBlock`. A reading of the system
    /// is also the oracle's heartbeat.
    /// @param vti 0 to 100. High is bad.
    /// @param evidence The digest of the CID of the reading's inputs.
    function postReading(uint256 scope, uint256 vti, uint256 observedBlock, bytes32 evidence) external;

    /// @notice Lets a guardian or the governor pause a scope, or take over a pause from the sponsor.
    function pause(uint256 scope) external;

    /// @notice Ends a pause. It voids earlier readings and restarts the stall clock, so the pause stays ended.
    function resume(uint256 scope) external;

    /// @notice Lets the governor, or the reflex, stop a scope for good. Claims and refunds go on.
    function shutDown(uint256 scope) external;

    function toneOf(uint256 scope) external view returns (Tone memory);

    /// @notice What the brake acts on: the state that applies, the worse peak, and the last heartbeat.
    function pressureOn(uint256 taskId) external view returns (State state, uint256 peak, uint256 heartbeat);

    /// @notice When a pause that covered the task last ended.
    function resumedAt(uint256 taskId) external view returns (uint256);

    /// @notice The seconds so far in which the task or the system was not SAFE. Overlapping pauses count once.
    function pausedFor(uint256 taskId) external view returns (uint256);

    /// @notice Reverts if the task is paused or shut down.
    function requireSafe(uint256 taskId) external view;

    /// @notice Reverts if the task is shut down.
    function requireAlive(uint256 taskId) external view;

    /// @notice The stricter of the task's state and the system's.
    function stateOf(uint256 taskId) external view returns (State);

    function isGovernor(address account) external view returns (bool);
}
