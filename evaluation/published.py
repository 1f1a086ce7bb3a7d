"""The published leaderboard, read from the runs that ship with the package."""

from collections.abc import Sequence

from evaluation.board import Board
from evaluation.suites.archive import PUBLISHED_SUITE, read_archive
from evaluation.suites.reading import load_suite


def leaderboard(track: str | Sequence[str] | None = None) -> Board:
    """Return the board of the suite tuned-v1. Nothing is played or compiled.

    Args:
        track: one of its tracks, or a list of them; all by default.
    """
    tracks = load_suite(PUBLISHED_SUITE).chosen_tracks(track)
    return Board([entry for each in tracks for entry in read_archive(PUBLISHED_SUITE, each)])
