"""The harness: run policies on scenarios and get a leaderboard."""

from typing import TYPE_CHECKING

from fmab_gym.support.lazy import lazy_exports

if TYPE_CHECKING:
    from evaluation.board import Board
    from evaluation.harness import evaluate
    from evaluation.loading import load
    from evaluation.studies.sweeping import sweep
    from evaluation.studies.tuning import tune
    from evaluation.tracing import trace

__all__ = ["Board", "evaluate", "load", "sweep", "trace", "tune"]

__getattr__ = lazy_exports(
    __name__,
    Board="board",
    evaluate="harness",
    load="loading",
    sweep="studies.sweeping",
    trace="tracing",
    tune="studies.tuning",
)
