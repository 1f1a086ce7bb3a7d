"""The compiled loop: many rounds of a compiled policy without returning to Python.

`_play` is a template. `loop_for` compiles a copy of it for each policy, in which the global
`decide` is that policy's own function. `loop.compiled_loop` calls the copy again and again until
the run is over.

The loop is fast because it need not ask the policy in every round. `decide` writes each agent's arm
into `actions`, and returns the last round for which those arms hold. If in round 101 it returns
150, the loop plays fifty rounds before it asks again, unless a broadcast comes first.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from evaluation.results.run import MEASURES
from fmab_gym._jit.jit import own_kernel, specialise
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.broadcast import carry_broadcast, quiet_rounds
from fmab_gym.network.ledger import COUNTS, PLAYED, UPLINK_BITS, UPLOADS
from fmab_gym.network.relay import Relay
from fmab_gym.simulation.dynamics import are_allowed, play_rounds, repeat_silently, tally_regret
from fmab_gym.simulation.world import Runs
from policies._runtime.round import FINISHED
from policies.interface.compiled import Decider
from policies.interface.records import Records, average_records

# The loop returns one of these in place of a number of checkpoints.
BAD_ACTION = -1  # The policy chose an arm that is not allowed.
ENDED_EARLY = -2  # All agents have answered and are idle.

# A checkpoint's row holds the MEASURES, then the MORE_COUNTS, and then what has been recorded.
_REGRET_COLUMN = 0
_FIRST_COUNT_COLUMN = 1
_DYNAMIC_REGRET_COLUMN = _FIRST_COUNT_COLUMN + len(COUNTS)
_UPLOADS_COLUMN = len(MEASURES)
_UPLINK_BITS_COLUMN = _UPLOADS_COLUMN + 1
_FIRST_RECORD_COLUMN = _UPLINK_BITS_COLUMN + 1

# In each compiled copy of `_play`, this name is bound to a policy's decider.
decide: Any = None


class RunState(NamedTuple):
    """The loop's first arguments, which are the same objects throughout a run.

    Attributes:
        runs: The simulation's arrays. The loop plays its first run.
        relay: The state of the broadcast, if that is carried message by message.
        policy_state: What the policy's decider is given.
        actions: Each agent's arm, which the decider writes.
        ledger: The counts of communication.
        records: The values that the agents and the server have recorded.
    """

    runs: Runs
    relay: Relay | None
    policy_state: Any
    actions: Ints
    ledger: Floats
    records: Records


@cache
def loop_for(decider: Decider) -> Callable[..., int]:
    """Return the copy of `_play` that calls this decider. It compiles on its first call."""
    return specialise(_play, decider.part.__qualname__, decider.is_cachable, decide=decider.part)


@own_kernel(from_python=True, inline=False)
def take_measures(
    runs: Runs, run: int, ledger: Floats, records: Records, agent_regret: Floats, row: Floats
) -> None:
    """Fill in a checkpoint's `row`, and `agent_regret`, from the present state of a run."""
    static_regret, dynamic_regret = tally_regret(runs, run, agent_regret)
    row[_REGRET_COLUMN] = static_regret
    row[_DYNAMIC_REGRET_COLUMN] = dynamic_regret

    for count in range(len(COUNTS)):
        row[_FIRST_COUNT_COLUMN + count] = ledger[count]
    row[_UPLOADS_COLUMN] = ledger[UPLOADS]
    row[_UPLINK_BITS_COLUMN] = ledger[UPLINK_BITS]

    average_records(records, runs.worlds[run].is_honest, row[_FIRST_RECORD_COLUMN:])


def _play(
    runs: Runs,
    relay: Relay | None,
    policy_state: Any,
    actions: Ints,
    ledger: Floats,
    records: Records,
    horizon: int,
    stop: int,
    budget: int,
    checkpoints: Ints,
    reached: int,
    curve: Floats,
    agent_regret: Floats,
) -> int:
    """Play some more rounds of a run, and take the measures at each checkpoint on the way.

    Args:
        runs: The simulation's arrays. Its first run is played.
        relay: The state of the broadcast, if that is carried message by message.
        policy_state: What `decide` is given.
        actions: Each agent's arm, which `decide` writes.
        ledger: The counts of communication.
        records: The values that the agents and the server have recorded.
        horizon: The length of the whole run.
        stop: The round after which this call must return.
        budget: How many rounds' worth of work this call may do.
        checkpoints: The rounds after which to take the measures.
        reached: How many of the checkpoints earlier calls have dealt with.
        curve: A row for each checkpoint, which is filled in.
        agent_regret: Room for each agent's regret.

    Returns:
        How many checkpoints have now been reached, or else `BAD_ACTION` or `ENDED_EARLY`.
    """
    world = runs.worlds[0]
    clock = world.clock
    n_arms = len(world.pulled)
    held_until = 0  # The arms in `actions` hold up to and including this round.

    while reached < len(checkpoints) and budget > 0 and clock[PLAYED] < stop:
        if clock[PLAYED] == checkpoints[reached]:
            take_measures(runs, 0, ledger, records, agent_regret, curve[reached])
            reached += 1
            continue

        if clock[PLAYED] >= held_until:
            held_until = decide(policy_state, actions)
            if held_until == FINISHED:
                return ENDED_EARLY
            if not are_allowed(world, actions):
                return BAD_ACTION

        rounds = min(held_until, stop, checkpoints[reached]) - clock[PLAYED]
        if held_until >= horizon and not world.skips_rounds and relay is None:
            # Nobody will look at a reward again, so the pulls are counted and none is drawn. That
            # costs the same for any number of rounds.
            repeat_silently(runs, actions, rounds)
            budget -= n_arms
        else:
            quiet = rounds  # This many of the coming rounds leave no broadcast to carry.
            rounds = min(rounds, budget)
            if relay is not None:
                quiet = quiet_rounds(relay)
                rounds = min(rounds, quiet + 1)
            play_rounds(world, actions, rounds)
            if rounds > quiet:
                # A broadcast may wake an agent, so the policy must be asked again.
                held_until = 0
            if relay is not None:
                carry_broadcast(relay)
            budget -= rounds
    return reached
