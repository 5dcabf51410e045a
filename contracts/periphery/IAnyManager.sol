// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Status} from "../interfaces/Types.sol";

/// @title What the managers of all versions answer alike
interface IAnyManager {
    function sponsorOf(uint256 taskId) external view returns (address);

    /// @dev The first fields of `Progress`. The rest differ between versions.
    function progressOf(uint256 taskId) external view returns (Status status, bool direct, uint64 step);
}
