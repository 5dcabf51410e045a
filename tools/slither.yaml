# Why each of Slither's findings is no fault. `uv run python -m tools.slither` fails on a finding that is not here,
# and on a place that is here but no longer found. A place is listed once for each finding in it. Slither reports
# those marked `unsteady` in only some runs on the same source, so they may be absent.

switched_off:
  naming-convention: It wants immutables in mixed case. They are in capitals, and solhint checks the names.

accepted:
  - detector: incorrect-shift
    reason: A false alarm. `shl(disk - 1, 1)` is the disk's bit, so the constant is meant to be what is shifted.
    places: [HanoiRules._next]

  - detector: divide-before-multiply
    reason: >-
      The seats' share of one step is rounded down first, which costs a seat under one unit for each undecided step.
      The remainder is refunded to the sponsor.
    places: [Pay.divide]

  - detector: reentrancy-no-eth
    reason: &own-contracts >-
      The calls go to the deployment's own ReputationToken, CapabilityIssuer, DirectVoting and StepRecord, whose
      addresses are immutable. None of those functions calls the manager or outside code: reputation is minted
      without the receiver's hook.
    places:
      - MicroTaskManager.settle
      - MicroTaskManager.settle
      - MicroTaskManager.settle
      - Seating.setRelay
      - Seating._unseat

  - detector: reentrancy-benign
    reason: *own-contracts
    places: [MicroTaskManager.settle]

  - detector: reentrancy-events
    reason: *own-contracts
    places:
      - MicroTaskManager.settle
      - MicroTaskManager.settle
      - MicroTaskManager.settle
      - Seating.setRelay
      - Seating._admit
      - Seating._admit
      - Seating._advanceEpoch
      - Seating._reweigh
      - Seating._reweigh
      - Seating._reweigh
      - Seating._unseat
      - Seating._unseat

  - detector: calls-loop
    reason: >-
      Each loop makes at most one call for each of 32 seats, to the deployment's own contracts. A ballot that is
      refused must refuse its window, and the relay then cuts one without that seat.
    places:
      - Seating._admit
      - Seating._admit
      - Seating._vacate
      - Seating._vacate
      - ReputationWeightedVoter._flagBallots
      - ReputationWeightedVoter._signers

  - detector: calls-loop
    reason: >-
      Each call reads the manager, one of its predecessors or their record. A task that is refused must refuse the
      whole batch, which only its sender loses.
    places:
      - Rulings.announce
      - Rulings._homeOf
      - Rulings._homeOf
      - Rulings._homeOf
      - Rulings._homeOf
      - Rulings._homeOf
      - Rulings._homeOf
      - Rulings._homeOf
      - Rulings._homeOf
      - Rulings._sponsored
      - Rulings._sponsored
      - Rulings._sponsored
      - Rulings._sponsored

  - detector: unused-return
    reason: The call only shows whether the function exists, which tells version 1 from the later ones.
    places: [Rulings._homeOf]

  - detector: uninitialized-local
    reason: A struct in memory starts as zeros, and the next lines set the fields that differ.
    places: [StepRules.play.walk]

  - detector: unused-return
    reason: The call is there to revert unless the sender holds a seat. Which seat does not matter.
    places: [AfferentInbox.report, Seating.switchToDirect]

  - detector: unused-return
    reason: "`checkAnswer` is asked for the winner's next state only. It was found legal when it was first voted for."
    places: [DirectVoting._stateAfter]

  - detector: unused-return
    reason: The call is there to revert unless the step is current. The tally reads the task's progress for itself.
    places: [DirectVoting.conclude]

  - detector: unused-return
    reason: The weights are not needed. The caller then advances the epoch, which refreshes them, or has ended the task.
    places: [Seating._countHeldVotes]

  - detector: unused-return
    reason: A getter returns several values, and the caller needs one. None of them is a sign of failure.
    places:
      - DirectVoting._flag
      - DirectVoting._verdict
      - DirectVoting.directVotes
      - OrdinarySteps._takeBack
      - RedFlagValidator._stepsIn
      - Rulings._sponsored
      - StepRecord._sealedLeaves
      - StepRecord._sizeOf
      - StepRules.play
      - StepTree.appendRecords
      - WindowTally._addParts
      - WindowTally._addParts
      - WindowTally._prepare
      - WindowTally._tallyUnconfirmed

  - detector: timestamp
    reason: >-
      These are waits and expiries, and the day that reputation counts work in. A clock that is a few seconds out
      moves them by as much. No answer or amount is drawn from it.
    places:
      - ANSState.resume
      - CapabilityIssuer._liveSeat
      - DirectVoting.conclude
      - Lifecycle.close
      - Lifecycle.graceEndsAt
      - Seating.switchToDirect
      - Reputation.addVotes
      - VagalBrake.allowanceOf
      - VagalBrake.requireAllowed

  - detector: timestamp
    unsteady: true
    reason: &no-time These compare states and block numbers, which only share a struct with a time, or pick the later time.
    places: [ANSState._max, ANSState.postReading, ANSState.requireAlive, ANSState.requireSafe, ANSState.stateOf]

  - detector: incorrect-equality
    unsteady: true
    reason: *no-time
    places: [ANSState.requireAlive, ANSState.requireAlive, ANSState.requireSafe, ANSState.requireSafe]

  - detector: assembly
    reason: >-
      Code that runs for every step or dissent of a window. None of it touches storage or makes a call.
      tests/contracts/test_same_as_python.py and test_arithmetic.py compare it with plain Python.
    places:
      - HanoiRules._next
      - OrdinarySteps._addDissents
      - OrdinarySteps._rivalsBehind
      - Records.answerAt
      - Records.bounds
      - Records.dissentAt
      - Records.numberAt
      - StepTree._hashPairs
      - StepTree._hashRecords
      - StepTree._parent

  - detector: pragma
    reason: The libraries state ranges. Our files pin one version, which compiles them all.
    places: [pragma]

  - detector: immutable-states
    reason: >-
      The audit checks each immutable in the code against a value that it works out for itself, which it cannot do
      for these. Only a reading, a pause, a resume or a shutdown of a task reads one of them, `firstTaskId`.
    places: [Directory.deployedBlock, Directory.firstTaskId, Directory.predecessor, Rulings.deployedBlock]

  - detector: unimplemented-functions
    reason: A false alarm. The public mapping `Escrow.claimable` implements it, or the manager would not compile.
    places: [MicroTaskManager]

  - detector: unindexed-event-address
    reason: Only the governor emits it, and seldom. A reader takes all of these events, and filters by no address.
    places: [IDirectory.PeripherySet]

  - detector: cyclomatic-complexity
    reason: It is a flat list of checks, with one line for each term.
    places: [MicroTaskManager._checkTerms]
