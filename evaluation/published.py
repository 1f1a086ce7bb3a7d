"""The published leaderboard, read from the runs that ship with the package."""

from collections.abc import Sequence

from evaluation.board import Board
from evaluation.results.entry import Entry
from evaluation.suites.archive import PUBLISHED_SUITE, read_archive
from evaluation.suites.reading import load_suite


def leaderboard(track: str | Sequence[str] | None = None) -> Board:
    """Return the published board of the suite tuned-v1.

    Its runs ship with the package, so nothing is played or compiled. To put a policy of your own
    beside these entries, use `evaluate` or `tune` with `suite="tuned-v1"`.

    Args:
        track: One of the suite's tracks, such as "server", or a list of them. The default is all.

    Returns:
        The board of those tracks. Its `scores()` has each policy's score on each track.

    Raises:
        ValueError: If the suite has no such track.

    Examples:
        >>> from evaluation import leaderboard
        >>> board = leaderboard("server")
        >>> list(board.settings())
        ['server-model2', 'server-clicks', 'server-fifty']
        >>> scores = board.scores().set_index("policy")["score"]
        >>> print(f"{scores['pf-ucb']:.2f}")
        1.51
    """
    entries: list[Entry] = []
    for name in load_suite(PUBLISHED_SUITE).chosen_tracks(track):
        entries += read_archive(PUBLISHED_SUITE, name)
    return Board(entries)
