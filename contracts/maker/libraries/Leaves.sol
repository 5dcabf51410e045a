// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Decision} from "../../interfaces/Types.sol";
import {Answers} from "./Answers.sol";

/// @title What a step's leaf holds
/// @notice A voted step's leaf is its answer's word, and an undecided one's is zero, which costs nothing to compute.
/// A person's answer, and any step with a question, has a sealed leaf that names all three.
library Leaves {
    /// @dev A sealed leaf has the form of a long answer's word, but is the hash of only 32 bytes. No answer has such a
    /// word, so no sealed leaf can pass for a voted one.
    function leafOf(Decision decision, bytes32 question, bytes32 answer) internal pure returns (bytes32) {
        if (question == 0 && decision != Decision.Resolved) return answer;
        return keccak256(abi.encode(keccak256(abi.encode(decision, question, answer)))) | Answers.HASHED;
    }
}
