// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {BitSet} from "./BitSet.sol";

/// @notice A voter's reputation. It is all zero until it first changes.
struct Standing {
    uint16 points;
    uint16 cap;
    // The last day with work, and that day's votes.
    uint24 day;
    uint48 dayRight;
    uint48 dayWrong;
    // For an audit to count its logs against.
    uint64 changes;
    // What the points weigh on a roster, kept so that the power is taken only when they change.
    uint32 weight;
}

/// @notice ERC-5192: tokens that cannot be transferred.
interface IERC5192 {
    event Locked(uint256 tokenId);
    event Unlocked(uint256 tokenId);

    function locked(uint256 tokenId) external view returns (bool);
}

/// @title Soulbound reputation
/// @notice A voter's token is minted when its reputation first changes, and its id is the voter's address.
/// Reputation gives weight on a roster, never a seat on one: anyone can farm it on a task of their own.
interface IReputationToken is IERC5192 {
    event ReputationUpdated(
        address indexed voter, uint256 indexed taskId, uint256 right, uint256 wrong, uint256 points
    );
    event ReputationSlashed(address indexed voter, uint256 indexed taskId, uint256 points);

    error Soulbound();

    /// @notice Lets the manager count the votes of a window, or of a run of direct steps, seat by seat.
    /// @return fallen The seats whose voters fell below the floor.
    /// @return weights What `rosterWeights(voters)` now gives.
    function record(uint256 taskId, address[] calldata voters, uint256[] calldata right, uint256[] calldata wrong)
        external
        returns (BitSet fallen, uint256[] memory weights);

    /// @notice Lets the reflex take the cost of a red flag, and reset the cap.
    function slash(uint256 taskId, address voter) external;

    /// @notice The weights that these voters would have as a roster. The zero address is an empty seat.
    function rosterWeights(address[] calldata voters) external view returns (uint256[] memory weights);

    function reputationOf(address voter) external view returns (uint256);

    function standingOf(address voter) external view returns (Standing memory standing);

    /// @notice points^0.7, in millionths.
    function weightOf(uint16 points) external pure returns (uint256);
}
