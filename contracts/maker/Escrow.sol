// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {ReentrancyGuard} from "@openzeppelin/contracts/utils/ReentrancyGuard.sol";

import {IEscrow} from "../interfaces/IEscrow.sol";

/// @title The only code that moves tokens
abstract contract Escrow is IEscrow, ReentrancyGuard {
    using SafeERC20 for IERC20;

    mapping(IERC20 token => mapping(address account => uint256)) public claimable;

    function claim(IERC20 token, address to) external nonReentrant returns (uint256 amount) {
        amount = claimable[token][msg.sender];
        if (amount == 0) revert NothingToClaim(token, msg.sender);
        if (to == address(0) || to == address(this)) revert BadRecipient(to);

        claimable[token][msg.sender] = 0;
        emit Claimed(msg.sender, token, to, amount);
        token.safeTransfer(to, amount);
    }

    function _deposit(IERC20 token, uint256 amount) internal nonReentrant {
        uint256 balance = token.balanceOf(address(this));
        token.safeTransferFrom(msg.sender, address(this), amount);
        uint256 received = token.balanceOf(address(this)) - balance;
        if (received != amount) revert FeeOnTransfer(amount, received);
    }

    function _credit(IERC20 token, address account, uint256 amount) internal {
        claimable[token][account] += amount;
    }
}
