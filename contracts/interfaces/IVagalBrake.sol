// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title How much work the state of a task allows
/// @notice The allowance is 100% up to a VTI of 30, falls to 10% at 69, and is zero in DANGER and SHUTDOWN.
/// Less of it means smaller windows, a gap between settlements, and shorter capabilities.
interface IVagalBrake {
    error WindowTooLarge(uint256 steps, uint256 maxSteps);
    error TooSoon(uint256 until);

    /// @notice Reverts unless a task that last moved at `movedAt` may settle `steps` steps now.
    function requireAllowed(uint256 taskId, uint256 steps, uint256 movedAt) external view;

    /// @notice How long a capability lasts if it is granted now. A pause does not stop renewals.
    function capabilityLifetime(uint256 taskId) external view returns (uint256);

    /// @return allowance In percent.
    /// @return maxSteps The most steps in one settlement.
    /// @return gap The fewest seconds between settlements.
    function limitsOf(uint256 taskId) external view returns (uint256 allowance, uint256 maxSteps, uint256 gap);

    function allowanceOf(uint256 taskId) external view returns (uint256);
}
