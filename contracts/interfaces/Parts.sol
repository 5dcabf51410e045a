// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @notice The addresses of one deployment. They are computed before anything is deployed and handed to every
/// constructor, so the wiring is immutable and the deployer keeps no power over it.
struct Parts {
    address manager;
    address voter;
    address validator;
    address reputation;
    address capabilities;
    address reflex;
    address ans;
    address brake;
    address inbox;
    address direct;
    address record;
}

/// @notice The caller may not use this function.
error Unauthorized(address caller);
