"""Finding the Stable-Baselines3 model that is about to train on an env.

Stable-Baselines3 tells an env nothing about its learner. But `learn` resets the env, unless it only
continues an earlier call. At that moment the model, and every wrapper between it and the env, is on
the call stack as the `self` of some frame:

    PPO._setup_learn -> DummyVecEnv.reset -> Monitor.reset -> FMABEnv.reset -> calling_learner
"""

import inspect
from typing import Any, NamedTuple

# A model plays the same without these, which only log, check or change rewards. VecNormalize is
# among them because a board applies its statistics.
_HARMLESS_WRAPPERS = frozenset(
    "Monitor NormalizeReward OrderEnforcing PassiveEnvChecker RecordEpisodeStatistics "
    "RecordVideo RewardWrapper SB3VecEnvWrapper VecCheckNan VecMonitor VecNormalize "
    "VecVideoRecorder".split()
)


class Learner(NamedTuple):
    """A model that is starting to train on an env.

    Attributes:
        model: The Stable-Baselines3 model.
        wrappers: The names of the wrappers that may change how it plays, innermost first.
    """

    model: Any
    wrappers: tuple[str, ...]


def calling_learner() -> Learner | None:
    """Return the model whose `learn` is resetting the caller's env, or None for any other reset."""
    inner_frames = []  # These run from this function's own frame up to `_setup_learn`'s callee.
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "_setup_learn":
        inner_frames.append(frame)
        frame = frame.f_back
    if frame is None:
        return None
    # `_setup_learn` also starts the callbacks, which may reset envs of their own.
    if inner_frames[-1].f_code.co_name != "reset":
        return None

    classes = [type(caller.f_locals.get("self")) for caller in inner_frames[1:]]
    distinct_classes = dict.fromkeys(classes)
    wrappers = tuple(cls.__name__ for cls in distinct_classes if _may_change_play(cls))
    return Learner(model=frame.f_locals["self"], wrappers=wrappers)


def _may_change_play(cls: type) -> bool:
    """Return whether the class is a wrapper, of any library, that is not known to be harmless."""
    names = {base.__name__ for base in cls.__mro__}
    is_wrapper = any(name.endswith("Wrapper") for name in names)
    return is_wrapper and names.isdisjoint(_HARMLESS_WRAPPERS)
