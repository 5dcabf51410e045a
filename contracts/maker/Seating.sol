// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {BitSet, EMPTY} from "../interfaces/BitSet.sol";
import {ISeating} from "../interfaces/ISeating.sol";
import {Unauthorized} from "../interfaces/Parts.sol";
import {Outcome, Task} from "../interfaces/Types.sol";
import {Held, HeldVotes} from "./libraries/HeldVotes.sol";
import {Roster, Rosters} from "./libraries/Rosters.sol";
import {Weights} from "./libraries/Weights.sol";
import {Lifecycle} from "./Lifecycle.sol";

abstract contract Seating is ISeating, Lifecycle {
    using HeldVotes for Held;
    using Rosters for Roster;

    mapping(uint256 taskId => Roster) private _rosters;
    mapping(uint256 taskId => Held) private _held;

    function admit(uint256 taskId, address[] calldata voters) external {
        _requireSponsor(taskId);
        // It would advance the epoch with no log to say why.
        if (voters.length == 0) revert CannotSeat(address(0));
        _admit(taskId, voters);
    }

    function evict(uint256 taskId, address voter) external {
        _requireSponsor(taskId);
        _unseat(taskId, voter, Departure.Evicted);
    }

    function setRelay(uint256 taskId, address relay) external {
        _requireSponsor(taskId);
        _setRelay(taskId, relay);
        address[] memory voters = votersOf(taskId);
        _vacateFallen(taskId, voters, _countHeldVotes(taskId, voters));
        _advanceEpoch(taskId);
    }

    function leaveSeat(uint256 taskId) external {
        _running(taskId);
        _unseat(taskId, msg.sender, Departure.Left);
    }

    function switchToDirect(uint256 taskId) external {
        _requireVoting(taskId, Phase.Relayed);
        Task storage task = _tasks[taskId];
        if (!task.terms.seatsMayGoDirect) revert DirectNotAllowed();
        CAPABILITIES.seatOf(taskId, msg.sender);
        uint256 until = idleSince(taskId) + task.terms.stallTime / 2;
        if (block.timestamp < until) revert RelayNotSilent(until);

        _setRelay(taskId, address(0));
        _advanceEpoch(taskId);
    }

    function unseatFlagged(uint256 taskId, address voter) external {
        if (msg.sender != REFLEX) revert Unauthorized(msg.sender);
        if (_rosters[taskId].find(voter) != Rosters.NO_SEAT) _unseat(taskId, voter, Departure.RedFlag);
    }

    function votersOf(uint256 taskId) public view returns (address[] memory) {
        return _rosters[taskId].allVoters();
    }

    function weightsOf(uint256 taskId) external view returns (uint256[] memory) {
        return _rosters[taskId].allWeights();
    }

    /// @dev Counts a tally's votes toward reputation: a window's at once, and direct ones when enough are held.
    function _countVotes(uint256 taskId, address[] memory voters, Outcome calldata outcome) internal {
        if (!_tasks[taskId].progress.direct) return _reweigh(taskId, voters, outcome.right, outcome.wrong);
        Held storage held = _held[taskId];
        held.add(outcome.right, outcome.wrong);
        if (held.steps() < HeldVotes.MAX_STEPS) return;
        (uint256[] memory right, uint256[] memory wrong) = held.take(voters.length);
        _reweigh(taskId, voters, right, wrong);
        DIRECT.voidVotes(taskId);
    }

    /// @dev No vote is lost, or passes to a seat's next holder: this comes whenever a seat is vacated, and when direct
    /// voting ends.
    /// @return fallen The seats whose voters this takes below the floor.
    function _countHeldVotes(uint256 taskId, address[] memory voters) internal returns (BitSet fallen) {
        Held storage held = _held[taskId];
        if (held.steps() == 0) return EMPTY;
        (uint256[] memory right, uint256[] memory wrong) = held.take(voters.length);
        (fallen,) = REPUTATION.record(taskId, voters, right, wrong);
    }

    function _admit(uint256 taskId, address[] calldata voters) internal {
        Roster storage roster = _rosters[taskId];
        for (uint256 i = 0; i < voters.length; ++i) {
            address voter = voters[i];
            if (voter == address(0) || roster.find(voter) != Rosters.NO_SEAT) revert CannotSeat(voter);
            uint256 seat = roster.fill(voter);
            emit SeatFilled(taskId, voter, seat);
            CAPABILITIES.issue(taskId, voter, uint8(seat));
        }
        _advanceEpoch(taskId);
    }

    function _setRelay(uint256 taskId, address relay) internal {
        Task storage task = _tasks[taskId];
        // Only a relay can bring the questions of an open-ended task.
        if (relay == address(0) && task.progress.openEnded) revert DirectNotAllowed();
        (task.relay, task.progress.direct) = (relay, relay == address(0));
        task.movedAt = uint40(block.timestamp);
        emit RelaySet(taskId, relay);
    }

    function _advanceEpoch(uint256 taskId) internal {
        Task storage task = _tasks[taskId];
        bool staffed = _rosters[taskId].filled() >= task.terms.minSeats;
        if (staffed && !task.progress.staffed) task.movedAt = uint40(block.timestamp);
        task.progress.staffed = staffed;
        emit EpochAdvanced(taskId, ++task.progress.epoch);
        DIRECT.voidVotes(taskId);
        _setWeights(taskId, REPUTATION.rosterWeights(_rosters[taskId].allVoters()));
    }

    /// @dev Updates reputation, and the weights that follow. A voter that falls too low loses its seat.
    function _reweigh(uint256 taskId, address[] memory voters, uint256[] memory right, uint256[] memory wrong) private {
        (BitSet fallen, uint256[] memory weights) = REPUTATION.record(taskId, voters, right, wrong);
        if (fallen.isEmpty()) return _setWeights(taskId, weights);
        _vacateFallen(taskId, voters, fallen);
        _advanceEpoch(taskId);
    }

    function _unseat(uint256 taskId, address voter, Departure reason) private {
        uint256 seat = _rosters[taskId].find(voter);
        if (voter == address(0) || seat == Rosters.NO_SEAT) revert NotSeated(voter);
        address[] memory voters = votersOf(taskId);
        _vacate(taskId, voter, seat, reason);
        _vacateFallen(taskId, voters, _countHeldVotes(taskId, voters).minus(seat));
        _advanceEpoch(taskId);
    }

    function _vacateFallen(uint256 taskId, address[] memory voters, BitSet fallen) private {
        for (uint256 seat = 0; fallen.reaches(seat); ++seat) {
            if (fallen.has(seat)) _vacate(taskId, voters[seat], seat, Departure.LowReputation);
        }
    }

    /// @dev The caller must advance the epoch.
    function _vacate(uint256 taskId, address voter, uint256 seat, Departure reason) private {
        delete _rosters[taskId].voters[seat];
        emit SeatVacated(taskId, voter, seat, reason);
        CAPABILITIES.revoke(taskId, voter);
    }

    function _setWeights(uint256 taskId, uint256[] memory weights) private {
        if (_tasks[taskId].terms.equalWeights) Weights.lowerTo(weights, Weights.UNIT);
        _rosters[taskId].setWeights(weights);
        emit WeightsSet(taskId, weights);
    }

    function _requireSponsor(uint256 taskId) private view {
        if (msg.sender != _running(taskId).sponsor) revert Unauthorized(msg.sender);
    }
}
