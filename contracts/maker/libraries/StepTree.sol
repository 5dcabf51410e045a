// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {IStepRecord} from "../../interfaces/IStepRecord.sol";
import {Records} from "./Records.sol";

/// @title An append-only Merkle tree
/// @notice A parent is the hash of its two children, and a subtree with no leaves is zero. The depth is the bit length
/// of the number of leaves, so a parent cannot pass for a leaf.
library StepTree {
    /// @dev A branch is a full subtree of 1,024 leaves, so one window completes at most one.
    uint256 private constant BRANCH_LEVEL = 10;

    /// @dev For each set bit of the number of leaves, the root of a full subtree of that height.
    struct Tree {
        mapping(uint256 level => bytes32) frontier;
    }

    /// @notice Appends leaves to a tree that has `size` of them.
    function append(Tree storage self, uint256 taskId, uint256 size, bytes32[] memory leaves) internal {
        uint256 odd = size & 1;
        bytes32[] memory nodes = new bytes32[](1 + (odd + leaves.length) / 2);
        bytes32 left = self.frontier[0];
        for (uint256 i = 0; i < leaves.length; ++i) {
            if ((size + i) & 1 == 0) left = leaves[i];
            else nodes[1 + (odd + i) / 2] = _parent(left, leaves[i]);
        }
        self.frontier[0] = left;
        _climb(self, taskId, size, nodes);
    }

    /// @notice As `append`, with the answers of the first `count` records as the leaves.
    function appendRecords(
        Tree storage self,
        uint256 taskId,
        uint256 size,
        bytes calldata records,
        uint256 width,
        uint256 count
    ) internal {
        if (count == 0) return;
        // Leaves are not copied: each pair is hashed where it lies, once any odd one at either end is dealt with.
        (uint256 position,) = Records.bounds(records);
        (uint256 recordSize, bytes32 mask) = Records.shape(width);
        uint256 odd = size & 1;
        bytes32[] memory nodes = new bytes32[](1 + (odd + count) / 2);
        if (odd == 1) nodes[1] = _parent(self.frontier[0], Records.answerAt(position, mask));
        if ((size + count) & 1 == 1) self.frontier[0] = Records.answerAt(position + (count - 1) * recordSize, mask);
        _hashRecords(nodes, 1 + odd, position + odd * recordSize, recordSize, mask);
        _climb(self, taskId, size, nodes);
    }

    function root(Tree storage self, uint256 size) internal view returns (bytes32 node) {
        for (uint256 level = 0; size >> level != 0; ++level) {
            if ((size >> level) & 1 == 1) node = _parent(self.frontier[level], node);
            else if (node != 0) node = _parent(node, 0);
        }
    }

    /// @param proof The leaf's sibling, then its parent's, and so on up.
    function contains(Tree storage self, uint256 size, uint256 index, bytes32 node, bytes32[] calldata proof)
        internal
        view
        returns (bool)
    {
        if (index >= size || proof.length == 0 || size >> (proof.length - 1) != 1) return false;
        for (uint256 level = 0; level < proof.length; ++level) {
            node = (index >> level) & 1 == 0 ? _parent(node, proof[level]) : _parent(proof[level], node);
        }
        return node == root(self, size);
    }

    /// @dev Adds the new parents of leaves, and all above them. The new nodes of each level start at `nodes[1]`,
    /// which leaves room for a sibling from the frontier.
    function _climb(Tree storage self, uint256 taskId, uint256 size, bytes32[] memory nodes) private {
        uint256 count = nodes.length - 1;
        for (uint256 level = 1; count != 0; ++level) {
            if (level == BRANCH_LEVEL) emit IStepRecord.BranchCompleted(taskId, size >> level, nodes[1]);
            uint256 first = 1;
            if ((size >> level) & 1 == 1) (nodes[0], first) = (self.frontier[level], 0);
            uint256 width = count + 1 - first;
            if (width & 1 == 1) self.frontier[level] = nodes[count];
            count = width >> 1;
            _hashPairs(nodes, first, count);
        }
    }

    /// @dev Fills `nodes` from `first` to its end with the parents of successive pairs of answers.
    function _hashRecords(bytes32[] memory nodes, uint256 first, uint256 position, uint256 size, bytes32 mask)
        private
        pure
    {
        assembly ("memory-safe") {
            let from := add(position, 2)
            let end := add(add(nodes, 32), shl(5, mload(nodes)))
            for { let to := add(add(nodes, 32), shl(5, first)) } lt(to, end) { to := add(to, 32) } {
                mstore(0, and(calldataload(from), mask))
                mstore(32, and(calldataload(add(from, size)), mask))
                mstore(to, keccak256(0, 64))
                from := add(from, add(size, size))
            }
        }
    }

    /// @dev `nodes[1 + i] = _parent(nodes[first + 2i], nodes[first + 2i + 1])`, for `i` below `pairs`.
    function _hashPairs(bytes32[] memory nodes, uint256 first, uint256 pairs) private pure {
        assembly ("memory-safe") {
            let from := add(add(nodes, 32), shl(5, first))
            let to := add(nodes, 64)
            for { let end := add(to, shl(5, pairs)) } lt(to, end) { to := add(to, 32) } {
                mstore(to, keccak256(from, 64))
                from := add(from, 64)
            }
        }
    }

    function _parent(bytes32 left, bytes32 right) private pure returns (bytes32 node) {
        assembly ("memory-safe") {
            mstore(0, left)
            mstore(32, right)
            node := keccak256(0, 64)
        }
    }
}
