// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

/// @notice The weights of a `StakeTree` at one moment.
struct Snapshot {
    uint64 root;
    uint8 depth;
    uint128 total;
}

/// @notice One leaf's stretch of the line on which all the weights lie end to end, in the order of their leaves.
struct Span {
    uint256 start;
    uint256 weight;
}

/// @title A sum tree of weights, of which a snapshot costs one word and stays readable for ever
/// @dev It is copied on write. A node that a snapshot can reach never changes: an update copies the nodes on its path,
/// and shares all the others. So every operation takes one step for each level, however many snapshots are in use and
/// however old they are. Node 0 is the empty subtree of any depth.
library StakeTree {
    struct Node {
        uint64 left;
        uint64 right;
        uint128 leftWeight;
    }

    struct Tree {
        Snapshot head;
        uint64 lastNode;
        // Nodes after this one are newer than every snapshot, and so can be changed in place.
        uint64 lastFrozen;
        mapping(uint256 id => Node) nodes;
    }

    /// @notice Changes the weight of `leaf`, which must be `from`, to `to`.
    function update(Tree storage self, uint256 leaf, uint128 from, uint128 to) internal {
        Snapshot memory head = self.head;
        for (; leaf >> head.depth != 0; ++head.depth) {
            self.nodes[++self.lastNode] = Node(head.root, 0, head.total);
            head.root = self.lastNode;
        }
        uint64 id = head.root = _writable(self, head.root);
        head.total = head.total - from + to;
        self.head = head;

        // The lowest nodes have no children: what is not their left leaf's weight is their right leaf's.
        for (uint256 bit = (1 << head.depth) >> 1; bit != 0; bit >>= 1) {
            Node storage node = self.nodes[id];
            if (leaf & bit == 0) {
                node.leftWeight = node.leftWeight - from + to;
                if (bit != 1) id = node.left = _writable(self, node.left);
            } else if (bit != 1) {
                id = node.right = _writable(self, node.right);
            }
        }
    }

    function freeze(Tree storage self) internal returns (Snapshot memory) {
        self.lastFrozen = self.lastNode;
        return self.head;
    }

    /// @notice The leaf whose span has `point`, which must be under the snapshot's total.
    function leafAt(Tree storage self, Snapshot memory snapshot, uint256 point)
        internal
        view
        returns (uint256 leaf, Span memory span)
    {
        uint256 id = snapshot.root;
        span.weight = snapshot.total;
        for (uint256 bit = (1 << snapshot.depth) >> 1; bit != 0; bit >>= 1) {
            Node memory node = self.nodes[id];
            bool right = point >= span.start + node.leftWeight;
            if (right) leaf |= bit;
            id = _descend(node, right, span);
        }
    }

    /// @notice The span of a leaf that the snapshot has.
    function spanOf(Tree storage self, Snapshot memory snapshot, uint256 leaf)
        internal
        view
        returns (Span memory span)
    {
        uint256 id = snapshot.root;
        span.weight = snapshot.total;
        for (uint256 bit = (1 << snapshot.depth) >> 1; bit != 0; bit >>= 1) {
            id = _descend(self.nodes[id], leaf & bit != 0, span);
        }
    }

    function _writable(Tree storage self, uint64 id) private returns (uint64 copy) {
        if (id > self.lastFrozen) return id;
        copy = ++self.lastNode;
        self.nodes[copy] = self.nodes[id];
    }

    /// @dev Narrows `span` from the node's to its child's.
    function _descend(Node memory node, bool right, Span memory span) private pure returns (uint256 child) {
        if (!right) {
            span.weight = node.leftWeight;
            return node.left;
        }
        span.start += node.leftWeight;
        span.weight -= node.leftWeight;
        return node.right;
    }
}
