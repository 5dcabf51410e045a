// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {ERC721} from "@openzeppelin/contracts/token/ERC721/ERC721.sol";

import {BitSet} from "../interfaces/BitSet.sol";
import {IERC5192, IReputationToken, Standing} from "../interfaces/IReputationToken.sol";
import {Parts, Unauthorized} from "../interfaces/Parts.sol";
import {Reputation} from "./libraries/Reputation.sol";
import {Weights} from "./libraries/Weights.sol";

contract ReputationToken is IReputationToken, ERC721 {
    using Reputation for Standing;

    address private immutable MANAGER;
    address private immutable REFLEX;

    mapping(address voter => Standing) private _standings;

    constructor(Parts memory parts) ERC721("VagusMaker Reputation", "VAGUS") {
        MANAGER = parts.manager;
        REFLEX = parts.reflex;
    }

    function record(uint256 taskId, address[] calldata voters, uint256[] calldata right, uint256[] calldata wrong)
        external
        returns (BitSet fallen, uint256[] memory weights)
    {
        if (msg.sender != MANAGER) revert Unauthorized(msg.sender);
        weights = new uint256[](voters.length);
        for (uint256 seat = 0; seat < voters.length; ++seat) {
            (address voter, uint256 rightVotes, uint256 wrongVotes) = (voters[seat], right[seat], wrong[seat]);
            if (rightVotes | wrongVotes != 0 && _record(taskId, voter, rightVotes, wrongVotes)) {
                fallen = fallen.plus(seat);
            }
            weights[seat] = _weightOfVoter(voter);
        }
        Weights.level(weights);
    }

    function slash(uint256 taskId, address voter) external {
        if (msg.sender != REFLEX) revert Unauthorized(msg.sender);
        Standing memory standing = standingOf(voter);
        standing.addRedFlag();
        standing.weight = _seatWeight(standing.points);
        _store(voter, standing);
        emit ReputationSlashed(voter, taskId, standing.points);
    }

    function rosterWeights(address[] calldata voters) external view returns (uint256[] memory weights) {
        weights = new uint256[](voters.length);
        for (uint256 seat = 0; seat < voters.length; ++seat) {
            weights[seat] = _weightOfVoter(voters[seat]);
        }
        Weights.level(weights);
    }

    function weightOf(uint16 points) external pure returns (uint256) {
        return Weights.fromPoints(points);
    }

    function locked(uint256 tokenId) external view returns (bool) {
        _requireOwned(tokenId);
        return true;
    }

    function reputationOf(address voter) external view returns (uint256) {
        Standing storage standing = _standings[voter];
        return standing.changes == 0 ? Reputation.START : standing.points;
    }

    function standingOf(address voter) public view returns (Standing memory standing) {
        standing = _standings[voter];
        if (standing.changes == 0) (standing.points, standing.cap) = (Reputation.START, Reputation.FIRST_CAP);
    }

    function supportsInterface(bytes4 interfaceId) public view override returns (bool) {
        return interfaceId == type(IERC5192).interfaceId || super.supportsInterface(interfaceId);
    }

    function _update(address to, uint256 tokenId, address auth) internal override returns (address from) {
        if (_ownerOf(tokenId) != address(0)) revert Soulbound();
        return super._update(to, tokenId, auth);
    }

    function _record(uint256 taskId, address voter, uint256 right, uint256 wrong) private returns (bool fell) {
        Standing memory standing = standingOf(voter);
        uint256 pointsBefore = standing.points;
        standing.addVotes(right, wrong);
        if (standing.points != pointsBefore || standing.weight == 0) standing.weight = _seatWeight(standing.points);
        _store(voter, standing);
        emit ReputationUpdated(voter, taskId, right, wrong, standing.points);
        return Reputation.losesSeat(pointsBefore, standing.points, wrong);
    }

    function _store(address voter, Standing memory standing) private {
        if (standing.changes++ == 0) {
            // Not `_safeMint`: a voter must have no way to refuse a penalty or hold up a settlement.
            _mint(voter, uint160(voter));
            emit Locked(uint160(voter));
        }
        _standings[voter] = standing;
    }

    function _weightOfVoter(address voter) private view returns (uint256 weight) {
        if (voter == address(0)) return 0;
        weight = _standings[voter].weight;
        if (weight == 0) weight = _seatWeight(Reputation.START);
    }

    /// @dev A voter that is readmitted under the floor weighs as if it stood on it.
    function _seatWeight(uint256 points) private pure returns (uint32) {
        return uint32(Weights.fromPoints(points < Reputation.SEAT_FLOOR ? Reputation.SEAT_FLOOR : points));
    }
}
