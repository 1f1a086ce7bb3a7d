"""What can go wrong in a federation: checking the options, and asking which faults a problem has.

The faults themselves are applied in `fmab_gym.network` and `fmab_gym.simulation`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.seeding import stream_rng
from fmab_gym._utils.specs import format_spec, parse_spec, parse_value
from fmab_gym.arrays import Bools, Floats, read_only
from fmab_gym.problem.definition import ON_DEMAND, Problem

# A delay's distribution is of one of these families.
FIXED, GEOMETRIC, UNIFORM = range(3)

_MAX_FLIP_STRENGTH = 1e9


class DelayLaw(NamedTuple):
    """The distribution of a message's delay, as numbers that compiled code can use.

    Attributes:
        law: FIXED, GEOMETRIC or UNIFORM.
        least: The shortest delay, in rounds.
        spread: The mean delay above `least` if geometric, the number of possible delays if uniform,
            and 0 if fixed.
    """

    law: int
    least: int
    spread: float


def _geometric_delay(mean: float) -> DelayLaw:
    mean = validate.number("the delay's mean", mean, least=0, most=limits.MAX_HORIZON)
    return DelayLaw(GEOMETRIC, least=0, spread=mean)


def _uniform_delay(high: int, low: int = 0) -> DelayLaw:
    low = validate.whole("the delay's low", low, least=0)
    high = validate.whole("the delay's high", high, least=low, most=limits.MAX_HORIZON)
    return DelayLaw(UNIFORM, least=low, spread=float(high - low + 1))


def _flip_parameters(strength: float = 10) -> dict[str, Any]:
    return {"strength": validate.number("strength", strength, least=0, most=_MAX_FLIP_STRENGTH)}


def _garble_parameters() -> dict[str, Any]:
    return {}


# A spec such as "uniform,high=9" calls one of these functions, with its pairs as the arguments.
_DELAYS: dict[str, Callable[..., DelayLaw]] = {
    "geometric": _geometric_delay,
    "uniform": _uniform_delay,
}
_ATTACKS: dict[str, Callable[..., dict[str, Any]]] = {
    "flip": _flip_parameters,
    "garble": _garble_parameters,
}


def checked_faults(options: Mapping[str, Any], n_agents: int) -> dict[str, Any]:
    """Check the options for faults, and return the fields of `Problem` that they give.

    An option that has no effect, such as `outage` with no `absence`, is left at the field's
    default. Two problems that behave alike are then equal.
    """
    loss = validate.number("loss", options["loss"], least=0, most=1)
    link_failure = validate.number("link_failure", options["link_failure"], least=0, most=1)
    absence, agent_absence = _checked_probabilities("absence", options["absence"], n_agents)
    activity, agent_activity = _checked_probabilities("activity", options["activity"], n_agents)
    outage = validate.whole("outage", options["outage"], most=limits.MAX_HORIZON)

    liars = validate.whole("liars", options["liars"], least=0)
    if liars >= n_agents:
        raise FMABError(f"liars={liars} leaves no honest agent among {n_agents}: use fewer liars")
    attack = _checked_attack(options["attack"])

    message_bits = options["message_bits"]
    if message_bits not in (16, 32, 64):
        raise FMABError(f"message_bits must be 64, 32 or 16, not {message_bits!r}")
    delay = _checked_delay(options["delay"])

    return {
        "loss": loss,
        "link_failure": link_failure,
        "absence": absence,
        "agent_absence": agent_absence,
        "activity": activity,
        "agent_activity": agent_activity,
        "delay": delay,
        "outage": outage if absence else 1,
        "liars": liars,
        "attack": attack if liars else None,
        "message_bits": int(message_bits),
    }


def _checked_probabilities(name: str, option: Any, n_agents: int) -> tuple[float, Floats | None]:
    """Check an option that is one probability, or one for each agent.

    Return the mean, and then the agents' own probabilities or None if those are all the same.
    """
    if not np.iterable(option) or isinstance(option, str):
        return validate.number(name, option, least=0, most=1), None

    probabilities = np.array([validate.number(name, value, least=0, most=1) for value in option])
    if len(probabilities) != n_agents:
        raise FMABError(
            f"{name} must be one number, or one for each of the {n_agents} agents, "
            f"not {len(probabilities)}"
        )
    if np.ptp(probabilities) == 0:
        return probabilities[0].item(), None
    return float(probabilities.mean()), read_only(probabilities)


def _checked_delay(option: Any) -> int | str:
    """Return the delay as a number of rounds or a normalised spec. A mean of 0 gives 0."""
    delay = parse_value(option) if isinstance(option, str) else option
    if not isinstance(delay, str):
        return validate.whole("delay", delay, least=0, most=limits.MAX_HORIZON)
    if delay_law(delay).spread == 0:
        return 0
    name, params = parse_spec(delay)
    return format_spec(name, params)


def _checked_attack(option: Any) -> Any:
    """Return the attack as a function, or as a spec that has all its parameters written out."""
    if callable(option):
        return option
    if not isinstance(option, str):
        raise FMABError(f"attack must be flip, garble or a function, not {type(option).__name__}")
    name, _ = parse_spec(option)
    params = validate.named("attack", option, _ATTACKS)
    return format_spec(name, params)


def delay_law(delay: int | str) -> DelayLaw:
    """Return the distribution that a problem's `delay` describes."""
    if isinstance(delay, str):
        return validate.named("delay law", delay, _DELAYS)
    return DelayLaw(FIXED, least=delay, spread=0.0)


def mean_delay(problem: Problem) -> float:
    """Return the mean delay of a message, whether the delay is fixed or random.

    Args:
        problem: The problem whose `delay` is meant.

    Returns:
        The mean number of rounds that a message takes, one way. It is 0 if there is no delay.
    """
    law, least, spread = delay_law(problem.delay)
    if law == GEOMETRIC:
        return least + spread
    if law == UNIFORM:
        return least + (spread - 1) / 2
    return float(least)


def by_agent(problem: Problem, name: str) -> Floats:
    """Return a new array of each agent's "noise", "absence" or "activity"."""
    values = getattr(problem, f"agent_{name}")
    if values is None:
        values = getattr(problem, name)
    return np.full(problem.n_agents, values)


def skips_rounds(problem: Problem) -> bool:
    """Return whether an agent may have no pull in some round."""
    return problem.absence > 0 or problem.activity < 1


def has_broadcast(problem: Problem) -> bool:
    """Return whether agents get a summary of each other's reports.

    They do with a server. Without one, they do only on demand, when reports pass from neighbour to
    neighbour.
    """
    return bool(problem.server or problem.sync_period == ON_DEMAND)


def has_own_broadcasts(problem: Problem) -> bool:
    """Return whether agents' copies of the broadcast may differ, or come on no fixed schedule."""
    return problem.sync_period == ON_DEMAND or bool(link_faults(problem, "broadcast"))


def flip_strength(problem: Problem) -> float | None:
    """Return the strength of the liars' "flip" attack, or None if that is not the attack."""
    if not isinstance(problem.attack, str):
        return None
    _, params = parse_spec(problem.attack)
    return params.get("strength")


def choose_liars(problem: Problem, seed: int) -> Bools:
    """Return the mask of the agents that are liars in this seed's run."""
    is_liar = np.zeros(problem.n_agents, bool)
    if problem.liars:
        shuffled_agents = stream_rng(seed, "liars").permutation(problem.n_agents)
        is_liar[shuffled_agents[: problem.liars]] = True
    return is_liar


def link_faults(problem: Problem, communication: str) -> list[str]:
    """Return the options that keep such a policy's messages from arriving at once and as sent."""
    if communication == "none":
        return []
    applies = {
        "loss": problem.loss,
        "delay": problem.delay,
        "absence": problem.absence,
        "link_failure": problem.link_failure and communication in ("neighbours", "central"),
        # The flip attack changes a liar's rewards, and leaves its messages alone.
        "attack": problem.liars and flip_strength(problem) is None,
        "message_bits": problem.message_bits < 64,
    }
    return [option for option in applies if applies[option]]
