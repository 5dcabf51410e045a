// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";

import {IMicroTaskManager} from "../../interfaces/IMicroTaskManager.sol";
import {Decision, ONE, Progress, Rule, Status, Terms} from "../../interfaces/Types.sol";
import {IPool} from "../IPool.sol";
import {IPoolConsumer} from "./IPoolConsumer.sol";
import {StepProof, StepProofs} from "./StepProofs.sol";

/// @notice What a question pays, and what it takes to answer it. `vagusmaker plan` weighs the seats and the rule.
struct Offer {
    uint128 bounty;
    uint8 seats;
    // The least stake to draw from. A caller could otherwise ask at a moment when only its own nodes are in the draws.
    uint128 leastStake;
    // As in `Rule`.
    uint32 lead;
    uint32 k;
    uint16 maxRounds;
    // The seconds after which anyone may cancel the task. A seat gets two fifths of them to answer.
    uint32 timeout;
    // It cannot forge a vote, but it can leave dissent out. So run it yourself, and never let a caller choose it.
    address relay;
    string relayUrl;
}

/// @title Inherit this, call `_ask`, and implement `_onAnswer` and `_onNoAnswer`
/// @dev It has no function that rules on a task or changes its relay, so neither can anyone else in its name.
/// Between calls it may hold refunds that are owed to askers, so do not spend or sweep its balance of the pool's token.
abstract contract PoolConsumer is IPoolConsumer {
    using SafeERC20 for IERC20;

    struct Request {
        // The digest of the task's spec. Zero once the consumer has been called back.
        bytes32 question;
        // Zero once it has been refunded.
        address asker;
        uint64 deadline;
    }

    IPool public immutable POOL;
    IMicroTaskManager private immutable MANAGER;
    IERC20 private immutable TOKEN;

    mapping(uint256 taskId => Request) private _requests;

    constructor(IPool pool) {
        (POOL, MANAGER, TOKEN) = (pool, pool.manager(), pool.token());
    }

    function deliver(uint256 taskId, StepProof calldata proof) external {
        StepProofs.requireProved(MANAGER, taskId, 0, _pending(taskId).question, proof);
        delete _requests[taskId].question;
        emit Delivered(taskId, proof.answer);
        if (proof.decision == Decision.Voted) _onAnswer(taskId, proof.answer);
        else _onNoAnswer(taskId);
    }

    function cancel(uint256 taskId) external {
        uint256 deadline = _pending(taskId).deadline;
        if (block.timestamp < deadline) revert NotLate(deadline);
        POOL.cancel(taskId);
    }

    function abandon(uint256 taskId) external {
        Request storage request = _pending(taskId);
        Progress memory progress = MANAGER.getTask(taskId).progress;
        // An independent task never splits, so it is open until it ends.
        if (progress.status == Status.Open || progress.step != 0) revert CannotAbandon(taskId);
        delete request.question;
        emit Delivered(taskId, "");
        _onNoAnswer(taskId);
    }

    function refund(uint256 taskId) external {
        address asker = _requests[taskId].asker;
        // The manager sets it when the task ends.
        uint256 amount = MANAGER.getTask(taskId).refunded;
        if (asker == address(0) || amount == 0) revert NothingToRefund(taskId);
        delete _requests[taskId].asker;
        emit Refunded(taskId, asker, amount);

        // The pool keeps one credit for all our tasks, so an earlier claim may have brought this one's refund.
        if (!POOL.postingOf(taskId).finished) POOL.tend(taskId);
        if (POOL.claimable(TOKEN, address(this)) != 0) POOL.claim(TOKEN, address(this));
        TOKEN.safeTransfer(asker, amount);
    }

    /// @notice Posts a task of one step. It takes the offer's `_priceOf` from the caller, who gets the refund.
    /// @param spec From `Questions`.
    function _ask(bytes memory spec, Offer memory offer) internal returns (uint256 taskId) {
        uint256 price = _priceOf(offer);
        TOKEN.safeTransferFrom(msg.sender, address(this), price);
        TOKEN.forceApprove(address(POOL), price);
        (, uint256 stake) = POOL.inDraws();
        if (stake < offer.leastStake) revert TooLittleStake(stake, offer.leastStake);

        Terms memory terms = _terms(sha256(spec), offer);
        Rule memory rule = Rule({lead: offer.lead, k: offer.k, maxRounds: offer.maxRounds, independent: true});
        taskId = POOL.post(terms, rule, offer.relay, offer.relayUrl, spec);

        uint64 deadline = uint64(block.timestamp) + offer.timeout;
        _requests[taskId] = Request({question: terms.spec, asker: msg.sender, deadline: deadline});
        emit Asked(taskId, msg.sender, deadline);
    }

    /// @param answer UTF-8 text, in its type's one spelling if the seats are honest. The contracts do not check that.
    function _onAnswer(uint256 taskId, bytes calldata answer) internal virtual;

    /// @notice The seats disagreed, or the task ended before they could decide. A hostile minority can cause either.
    function _onNoAnswer(uint256 taskId) internal virtual;

    /// @notice The bounty, and the draw's fee, which is never refunded.
    function _priceOf(Offer memory offer) internal view returns (uint256) {
        return offer.bounty + offer.seats * POOL.seatFee();
    }

    function _terms(bytes32 spec, Offer memory offer) private view returns (Terms memory terms) {
        (terms.token, terms.bounty, terms.spec, terms.minSeats) = (TOKEN, offer.bounty, spec, offer.seats);
        // `OpenRules`, for one independent step.
        (terms.rules, terms.params, terms.steps) = (POOL.allowedRules()[0], bytes32(uint256(1 << 8 | 1)), 1);
        // Anyone can farm reputation, and with it weight.
        terms.equalWeights = true;
        // Nothing here resumes a task, so there must be time to cancel it before the oracle pauses it as stalled.
        (terms.stallTime, terms.maxUndecided) = (2 * offer.timeout, uint16(ONE));
        // As in a task file: 5% for the relay, and 10% of votes wrong.
        (terms.relayShare, terms.errorRate) = (500, 100_000);
    }

    function _pending(uint256 taskId) private view returns (Request storage request) {
        request = _requests[taskId];
        if (request.question == 0) revert NotPending(taskId);
    }
}
