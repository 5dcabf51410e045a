// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

/// @title Holds the bounties, the pay and the refunds
/// @notice Pay and refunds accrue here and are pulled by their owners, so one blocked payee holds up nobody.
/// No state and no role has any say over a claim.
interface IEscrow {
    event Claimed(address indexed account, IERC20 indexed token, address to, uint256 amount);

    error NothingToClaim(IERC20 token, address account);
    error BadRecipient(address to);
    /// @notice The escrow did not receive what was sent, as when a token takes a fee on transfer.
    error FeeOnTransfer(uint256 sent, uint256 received);

    /// @notice Sends all that the caller is owed in `token` to `to`.
    function claim(IERC20 token, address to) external returns (uint256 amount);

    function claimable(IERC20 token, address account) external view returns (uint256);
}
