// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

interface ISymbols {
    function createUint(uint256 bits, string calldata name) external pure returns (uint256);
}

interface IAssumptions {
    function assume(bool condition) external pure;
}

/// @title What a proof is written with. `python -m tools.prove` runs every function whose name starts with `check_`.
abstract contract Proof {
    // Halmos answers at these addresses.
    ISymbols private constant SYMBOLS = ISymbols(address(uint160(uint256(keccak256("svm cheat code")))));
    IAssumptions private constant ASSUMPTIONS = IAssumptions(address(uint160(uint256(keccak256("hevm cheat code")))));

    /// @dev Every number of so many bits at once.
    function any(uint256 bits, string memory name) internal pure returns (uint256) {
        return SYMBOLS.createUint(bits, name);
    }

    function anyList(uint256 length, uint256 bits, string memory name) internal pure returns (uint256[] memory list) {
        list = new uint256[](length);
        for (uint256 i = 0; i < length; ++i) {
            list[i] = any(bits, name);
        }
    }

    function sum(uint256[] memory list) internal pure returns (uint256 total) {
        unchecked {
            for (uint256 i = 0; i < list.length; ++i) {
                total += list[i];
            }
        }
    }

    function assume(bool condition) internal pure {
        ASSUMPTIONS.assume(condition);
    }

    /// @dev Each proof has a twin in which this always fails. If the twin passes, the assumptions allow no input at all.
    function claim(bool condition) internal pure virtual {
        assert(condition);
    }
}
