// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title One log of the evidence from the oracle, the reflex and the seats
/// @notice Nothing acts on it: it is for the people who must decide.
interface IAfferentInbox {
    enum Source {
        Oracle,
        Reflex,
        Seat
    }

    /// @param account The oracle, the red-flagged voter, or the seat that reports.
    /// @param evidence The digest of a CID.
    event Signalled(uint256 indexed scope, Source source, address account, bytes32 evidence);

    /// @notice Lets `ANSState` and the reflex log their evidence.
    function record(uint256 scope, Source source, address account, bytes32 evidence) external;

    /// @notice Lets a seat report trouble on its task, such as a relay that leaves its answers out.
    function report(uint256 taskId, bytes32 evidence) external;

    /// @notice How many signals the scope has had, for an audit to count its logs against.
    function signalCount(uint256 scope) external view returns (uint256);
}
