// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {Parts} from "./Parts.sol";

/// @title Leads from the manager's address to everything else
interface IDirectory {
    event PeripherySet(bytes32 label, address implementation);

    /// @notice Lets the governor list a contract that builds on the deployment, or replace or remove one.
    /// @dev A listing is only a signpost. It gives the contract no power here, and users should check its code.
    function setPeriphery(bytes32 label, address implementation) external;

    /// @notice The contract that is listed under `label`, or the zero address.
    function peripheryOf(bytes32 label) external view returns (address);

    function parts() external view returns (Parts memory);

    /// @notice The block of the deployment, before which there are no logs to read.
    function deployedBlock() external view returns (uint256);

    /// @notice The manager that holds the tasks before `firstTaskId`, or the zero address. It has no power here, and
    /// reputation does not carry over from it.
    function predecessor() external view returns (address);

    /// @notice 1, or the number after the last task that the predecessor had when this was deployed.
    function firstTaskId() external view returns (uint256);

    /// @notice The highest task number so far.
    function taskCount() external view returns (uint256);

    /// @notice The version of the contracts. Version 1 lacks this function.
    function version() external pure returns (uint256);
}
