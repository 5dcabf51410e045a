// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";

import {Escrow} from "../maker/Escrow.sol";
import {IStaking} from "./IStaking.sol";
import {StakeTree} from "./libraries/StakeTree.sol";

/// @title Keeps the stakes, and the tree of those that are in the draws
abstract contract Staking is IStaking, Escrow {
    using StakeTree for StakeTree.Tree;

    IERC20 internal immutable TOKEN;
    uint128 private immutable MIN_STAKE;
    uint32 private immutable LEAVE_DELAY;

    uint256 public burned;
    StakeTree.Tree internal _tree;
    mapping(address voter => Staker) internal _stakers;
    mapping(uint256 number => address) internal _voterAt;
    uint40 internal _stakersInDraws;
    uint40 private _lastNumber;
    uint64 private _changes;
    bytes32 private _changesHash;

    constructor(IERC20 stakeToken, uint128 leastStake, uint32 delay) {
        (TOKEN, MIN_STAKE, LEAVE_DELAY) = (stakeToken, leastStake, delay);
    }

    function join(uint128 amount) external {
        // The money comes first, so that a token that calls back finds nothing half done.
        if (amount != 0) _deposit(TOKEN, amount);
        Staker memory staker = _stakers[msg.sender];
        (staker.stake, staker.leavesAt, staker.away) = (staker.stake + amount, 0, false);
        if (_weightOf(staker) == 0) revert StakeTooSmall(staker.stake, MIN_STAKE);
        if (staker.number == 0) {
            staker.number = ++_lastNumber;
            _voterAt[staker.number] = msg.sender;
        }
        _store(msg.sender, staker);
    }

    function setAway(bool away) external {
        _setAway(msg.sender, _caller(), away);
    }

    function startLeaving() external {
        Staker memory staker = _caller();
        if (staker.leavesAt != 0) return;
        staker.leavesAt = uint40(block.timestamp + LEAVE_DELAY);
        _store(msg.sender, staker);
    }

    function withdraw() external {
        Staker memory staker = _caller();
        if (staker.leavesAt == 0 || block.timestamp < staker.leavesAt) revert CannotWithdrawYet(staker.leavesAt);
        if (staker.seats != 0) revert StillSeated(staker.seats);
        _credit(TOKEN, msg.sender, staker.stake);
        (staker.stake, staker.leavesAt, staker.away) = (0, 0, false);
        _store(msg.sender, staker);
    }

    function stakerOf(address voter) external view returns (Staker memory) {
        return _stakers[voter];
    }

    function inDraws() external view returns (uint256 stakers, uint256 stake) {
        return (_stakersInDraws, _tree.head.total);
    }

    function stakeLog() external view returns (uint256 count, bytes32 hash) {
        return (_changes, _changesHash);
    }

    function token() external view returns (IERC20) {
        return TOKEN;
    }

    function minStake() external view returns (uint128) {
        return MIN_STAKE;
    }

    function leaveDelay() external view returns (uint32) {
        return LEAVE_DELAY;
    }

    function _slash(address voter) internal returns (uint128 amount) {
        Staker memory staker = _stakers[voter];
        amount = staker.stake < MIN_STAKE ? staker.stake : MIN_STAKE;
        staker.stake -= amount;
        burned += amount;
        _store(voter, staker);
    }

    function _setAway(address voter, Staker memory staker, bool away) internal {
        staker.away = away;
        _store(voter, staker);
    }

    function _weightOf(Staker memory staker) internal view returns (uint128) {
        return staker.stake < MIN_STAKE || staker.away || staker.leavesAt != 0 ? 0 : staker.stake;
    }

    /// @dev The only way in which a weight changes, so the tree and the logs cannot fall out of step with the stakes.
    function _store(address voter, Staker memory staker) private {
        (uint128 from, uint128 to) = (_weightOf(_stakers[voter]), _weightOf(staker));
        _stakers[voter] = staker;
        if (from != to) {
            _tree.update(staker.number, from, to);
            if (from == 0) ++_stakersInDraws;
            if (to == 0) --_stakersInDraws;
        }
        ++_changes;
        _changesHash = keccak256(abi.encode(_changesHash, voter, staker.stake, to, staker.leavesAt, staker.away));
        emit StakeChanged(voter, staker.stake, to, staker.leavesAt, staker.away);
    }

    function _caller() private view returns (Staker memory staker) {
        staker = _stakers[msg.sender];
        if (staker.stake == 0) revert NotStaked(msg.sender);
    }
}
