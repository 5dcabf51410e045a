// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IPool} from "vagusmaker/periphery/IPool.sol";
import {Offer, PoolConsumer} from "vagusmaker/periphery/consumer/PoolConsumer.sol";
import {Questions} from "vagusmaker/periphery/consumer/Questions.sol";

/// @title Shows a notice once the pool has voted that it is not spam
contract NoticeBoard is PoolConsumer {
    enum Verdict {
        None,
        Shown,
        Spam,
        Undecided
    }

    mapping(uint256 taskId => string) public textOf;
    mapping(uint256 taskId => Verdict) public verdictOf;

    Offer private _offer;

    constructor(IPool pool, Offer memory offer) PoolConsumer(pool) {
        _offer = offer;
    }

    /// @notice Approve this contract for `price()` first.
    function submit(string calldata text) external returns (uint256 taskId) {
        string memory prompt = string.concat("Is this notice spam?\n", text);
        taskId = _ask(Questions.typed(prompt, "boolean"), _offer);
        textOf[taskId] = text;
    }

    function price() external view returns (uint256) {
        return _priceOf(_offer);
    }

    function _onAnswer(uint256 taskId, bytes calldata answer) internal override {
        verdictOf[taskId] = keccak256(answer) == keccak256("false") ? Verdict.Shown : Verdict.Spam;
    }

    function _onNoAnswer(uint256 taskId) internal override {
        verdictOf[taskId] = Verdict.Undecided;
    }
}
