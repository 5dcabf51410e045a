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
      Each call reads the manager, one of its predecessors, their record or a task's sponsor. A task that is refused must
      refuse the whole batch, which only its sender loses.
    places:
      - Rulings.announce
      - Rulings._isPayer
      - Rulings._isPayer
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
      - Pool._evictAbsent
      - Pool._finish
      - Pool.summon
      - Staking.withdraw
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
    reason: The libraries state ranges, as do the files that others import. The rest pin the version that compiles all.
    places: [pragma]

  - detector: immutable-states
    reason: >-
      The audit checks each immutable in the code against a value that it works out for itself, which it cannot do
      for these. Only a reading, a pause, a resume or a shutdown of a task reads one of them, `firstTaskId`.
    places: [Directory.deployedBlock, Directory.firstTaskId, Directory.predecessor, Rulings.deployedBlock]

  - detector: unimplemented-functions
    reason: A false alarm. The public mapping `Escrow.claimable` implements it, or they would not compile.
    places: [MicroTaskManager, Pool]

  - detector: unindexed-event-address
    reason: Only the governor emits it, and seldom. A reader takes all of these events, and filters by no address.
    places: [IDirectory.PeripherySet]

  - detector: cyclomatic-complexity
    reason: It is a flat list of checks, with one line for each term.
    places: [MicroTaskManager._checkTerms]

  # The pool

  - detector: reentrancy-no-eth
    reason: &tend-is-guarded >-
      `tend` holds the guard, and calls only the manager, whose functions here reach no outside code. The one exception
      is the token's transfer in `claim`, which comes after every write.
    places: [Pool.tend, Pool.tend, Pool.tend, Pool._evictAbsent]

  - detector: reentrancy-benign
    reason: *tend-is-guarded
    places: [Pool.tend, Pool._finish]

  - detector: reentrancy-benign
    reason: &post-is-guarded >-
      Both calls to the token hold the guard, so it can neither post nor tend. If it changes a stake, that is before the
      stakers are counted and frozen. Until the writes that follow, the pool does not know the task.
    places: [Pool.post]

  - detector: reentrancy-events
    reason: *post-is-guarded
    places: [Pool.post]

  - detector: calls-loop
    reason: Each loop makes these calls at most once for each of 32 seats, to the deployment's own contracts.
    places: [Pool._evictAbsent, Pool._evictAbsent, Pool._release]

  - detector: timestamp
    unsteady: true
    reason: &beside-a-time These compare stakes, which only share a struct with a time, or ask whether that time is set.
    places:
      - Pool._nextNames
      - Staking._caller
      - Staking._slash
      - Staking._store
      - Staking._weightOf
      - Staking.join
      - Staking.startLeaving

  - detector: incorrect-equality
    unsteady: true
    reason: *beside-a-time
    places: [Staking._caller, Staking._store, Staking._store, Staking.join, Staking.withdraw]

  - detector: unused-return
    reason: The claim brings the refunds of all the pool's ended tasks. Each is credited from its own task's record.
    places: [Pool._finish]

  - detector: immutable-states
    reason: Only readers use it, so an immutable would save no transaction any gas.
    places: [Pool.deployedBlock]

  - detector: low-level-calls
    reason: It is a static call to a sponsor, which may have no code. Only the caller's exact address is taken for a yes.
    places: [Rulings._isPayer]

  - detector: dead-code
    reason: It is a base for users' contracts, which call these.
    places: [PoolConsumer._ask, PoolConsumer._priceOf, PoolConsumer._terms]

  - detector: unimplemented-functions
    reason: It is abstract. Users' contracts implement its two callbacks.
    places: [PoolConsumer]

  - detector: unused-return
    reason: A refund's amount comes from its task, not from the claim. The number of stakers is not needed.
    places: [PoolConsumer.refund, PoolConsumer._ask]

  - detector: reentrancy-benign
    reason: A request is stored under its task's number, which is new, and known only once the pool has posted it.
    places: [PoolConsumer._ask]

  - detector: reentrancy-events
    reason: The event names the task's number, which is known only once the pool has posted it.
    places: [PoolConsumer._ask]

  - detector: timestamp
    reason: A deadline only lets anyone start the grace period. `refund` compares no time, only a field beside one.
    places: [PoolConsumer.cancel, PoolConsumer.refund]
