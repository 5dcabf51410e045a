// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";

/// @title Writes the spec of a task that asks one question
/// @notice A spec is a DAG-CBOR document, whose SHA-256 digest is in the task's terms. So a contract that writes its
/// own knows exactly what the seats were asked. Text must be UTF-8, or no node can read it, and under 64 KiB.
library Questions {
    // CBOR's major types.
    uint8 private constant NUMBER = 0;
    uint8 private constant TEXT = 3;
    uint8 private constant LIST = 4;
    uint8 private constant MAP = 5;

    /// @param answerType One of "boolean", "integer", "number", "date", "quote" and "text".
    function typed(string memory prompt, string memory answerType) internal pure returns (bytes memory spec) {
        return _spec(prompt, _text(answerType));
    }

    /// @param choices Two or more. The answer is one of them, spelt as it is here.
    function oneOf(string memory prompt, string[] memory choices) internal pure returns (bytes memory spec) {
        bytes memory list = _head(LIST, choices.length);
        for (uint256 i = 0; i < choices.length; ++i) {
            list = bytes.concat(list, _text(choices[i]));
        }
        return _spec(prompt, list);
    }

    /// @dev {value: {kind: "contract", spec: {answer, prompt}, version: 1}, version: 1}. DAG-CBOR fixes the keys' order.
    function _spec(string memory prompt, bytes memory answer) private pure returns (bytes memory) {
        bytes memory spec = bytes.concat(_head(MAP, 2), _text("answer"), answer, _text("prompt"), _text(prompt));
        bytes memory kind = bytes.concat(_text("kind"), _text("contract"));
        bytes memory value = bytes.concat(_head(MAP, 3), kind, _text("spec"), spec, _version());
        return bytes.concat(_head(MAP, 2), _text("value"), value, _version());
    }

    function _version() private pure returns (bytes memory) {
        return bytes.concat(_text("version"), _head(NUMBER, 1));
    }

    function _text(string memory text) private pure returns (bytes memory) {
        return bytes.concat(_head(TEXT, bytes(text).length), bytes(text));
    }

    /// @dev An item's type and size, in the shortest form, which is the only one that DAG-CBOR allows.
    function _head(uint8 major, uint256 size) private pure returns (bytes memory) {
        uint8 high = major << 5;
        if (size < 24) return abi.encodePacked(high | uint8(size));
        if (size < 256) return abi.encodePacked(high | 24, uint8(size));
        return abi.encodePacked(high | 25, SafeCast.toUint16(size));
    }
}
