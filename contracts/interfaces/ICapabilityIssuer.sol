// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title Short-lived, revocable permission to vote from a seat
/// @notice A capability comes with a seat and goes with it. Its holder renews it, and SHUTDOWN voids it.
interface ICapabilityIssuer {
    event CapabilityGranted(uint256 indexed taskId, address indexed holder, uint256 expiresAt);
    event CapabilityRevoked(uint256 indexed taskId, address indexed holder);

    error NoCapability(uint256 taskId, address account);
    error CapabilityExpired(uint256 taskId, address holder, uint256 expiredAt);

    /// @notice Lets the manager give a capability with a seat.
    function issue(uint256 taskId, address holder, uint8 seat) external;

    /// @notice Lets the manager take a capability with its seat.
    function revoke(uint256 taskId, address holder) external;

    /// @notice Renews the caller's capability, even if it has lapsed.
    function renew(uint256 taskId) external;

    /// @notice `changes` counts grants and revocations, for an audit to count its logs against.
    function capabilityOf(uint256 taskId, address holder)
        external
        view
        returns (bool held, uint8 seat, uint40 expiresAt, uint64 changes);

    /// @notice The seat for which `holder` has a live capability. Reverts if there is none.
    function seatOf(uint256 taskId, address holder) external view returns (uint256);

    /// @notice The seat that `holder` may vote from now. Reverts if there is none, or the task is paused.
    function votingSeatOf(uint256 taskId, address holder) external view returns (uint256);
}
