// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

import {IEscrow} from "../interfaces/IEscrow.sol";

/// @title The stakes from which the pool draws
/// @notice The pool's balance is all the stakes, plus all that is claimable, plus what is `burned`, plus any refund
/// that has come and waits for its task to be tended. A stake is *in the draws* while it is at least `minStake`, and
/// its owner is neither away nor leaving.
interface IStaking is IEscrow {
    struct Staker {
        uint128 stake;
        // Its place in the tree of stakes, from 1, which it keeps for good.
        uint40 number;
        // The tasks that bind its stake.
        uint32 seats;
        // When its delay ends. Zero unless it is leaving.
        uint40 leavesAt;
        bool away;
    }

    /// @notice Follows every change to a staker, other than to its `seats`.
    /// @param weight Its stake if that is in the draws, and otherwise zero.
    event StakeChanged(address indexed voter, uint256 stake, uint256 weight, uint256 leavesAt, bool away);

    error StakeTooSmall(uint256 stake, uint256 minStake);
    error NotStaked(address voter);
    /// @param leavesAt Zero if the staker has not called `startLeaving`.
    error CannotWithdrawYet(uint256 leavesAt);
    error StillSeated(uint256 seats);

    /// @notice Adds to the caller's stake, and puts all of it in the draws of the tasks that are posted from now on.
    /// @param amount May be zero, to call off leaving.
    function join(uint128 amount) external;

    /// @notice Takes the caller out of the draws, or puts it back. It keeps its seats, and its stake stays locked.
    function setAway(bool away) external;

    /// @notice Takes the caller out of the draws, and starts its delay, unless that has started. It keeps its seats.
    function startLeaving() external;

    /// @notice Makes the caller's stake claimable, once its delay is over and no task binds it.
    /// @dev No payer can hold a stake back: a voter can always give up its seat and then `tend` the task.
    function withdraw() external;

    function stakerOf(address voter) external view returns (Staker memory);

    /// @return stakers How many stakes are in the draws.
    /// @return stake Their sum.
    function inDraws() external view returns (uint256 stakers, uint256 stake);

    /// @notice What the `StakeChanged` logs must add up to. Each turns `hash` into keccak256(abi.encode(hash, its
    /// arguments)).
    function stakeLog() external view returns (uint256 count, bytes32 hash);

    /// @notice The fees and slashed stakes so far. Nobody can ever take them, so nobody gains by causing them.
    function burned() external view returns (uint256);

    /// @notice The one token of stakes, fees and bounties.
    function token() external view returns (IERC20);

    /// @notice It is also what a red flag costs, so that splitting a stake among keys makes cheating no cheaper.
    function minStake() external view returns (uint128);

    /// @notice In seconds.
    function leaveDelay() external view returns (uint32);
}
