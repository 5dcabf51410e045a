// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

/// @title How an answer of any length becomes the word that is voted on
/// @notice A short answer is padded with zeros. A long one is hashed, and its first byte set to 0xFF, with
/// which no UTF-8 text starts. The zero word is no answer at all.
library Answers {
    uint256 internal constant MAX_LENGTH = 4096;
    bytes32 internal constant HASHED = bytes32(bytes1(0xFF));

    /// @notice The answer is empty, too long, or a short one that looks like a hash.
    error AnswerNotVotable(uint256 length);

    function toWord(bytes calldata answer) internal pure returns (bytes32) {
        if (!isVotable(answer)) revert AnswerNotVotable(answer.length);
        return answer.length > 32 ? keccak256(answer) | HASHED : bytes32(answer);
    }

    function isVotable(bytes calldata answer) internal pure returns (bool) {
        return answer.length > 32 ? answer.length <= MAX_LENGTH : isShort(bytes32(answer));
    }

    /// @notice Whether the answer is votable, and no shorter one has its word.
    function isShortest(bytes calldata answer) internal pure returns (bool) {
        return isVotable(answer) && (answer.length > 32 || answer[answer.length - 1] != 0);
    }

    function isHashed(bytes32 word) internal pure returns (bool) {
        return word >= HASHED;
    }

    /// @notice Whether the word holds a whole answer: it is neither zero nor hashed.
    function isShort(bytes32 word) internal pure returns (bool) {
        // Zero wraps round to the top, so that one comparison does for both.
        unchecked {
            return uint256(word) - 1 < uint256(HASHED) - 1;
        }
    }
}
