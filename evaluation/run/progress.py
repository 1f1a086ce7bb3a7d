"""A progress bar on standard error.

Workers never touch the bar. They add to a `Meter`, which the bar reads whenever it redraws.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evaluation.report.text import printable
from fmab_gym._utils.errors import shortlist

_MOST_LABELS_SHOWN = 2


class Meter:
    """A count that any thread can add to cheaply, and the work that is under way.

    Attributes:
        done: How much has been done, in the bar's unit. It need not be a whole number.
        compiling: The label of each policy that is being compiled, once for each compilation.
        checking: The label of each policy that awaits its check, once for each check.
    """

    def __init__(self) -> None:
        self.done = 0.0
        self.compiling: list[str] = []
        self.checking: list[str] = []
        self._lock = threading.Lock()

    def advance(self, amount: float) -> None:
        """Add to what has been done."""
        with self._lock:
            self.done += amount

    @contextmanager
    def while_compiling(self, label: str) -> Iterator[None]:
        """Show that a policy is being compiled, for the length of the context."""
        self.compiling.append(label)
        try:
            yield
        finally:
            self.compiling.remove(label)

    def caption(self) -> str:
        """Return the text beside the bar, such as "compiling pf-ucb; checking Mine"."""
        # The lists are copied, since other threads may change them meanwhile.
        activities = {"compiling": self.compiling.copy(), "checking": self.checking.copy()}
        phrases = []
        for activity, labels in activities.items():
            if labels:
                names = [printable(label) for label in dict.fromkeys(labels)]
                phrases.append(f"{activity} {shortlist(names, _MOST_LABELS_SHOWN)}")
        return "; ".join(phrases)


@contextmanager
def progress_bar(unit: str, total: int, visible: bool | None) -> Iterator[Meter]:
    """Give a meter, and show it as a bar for the length of the context.

    Args:
        unit: What is counted, such as "runs".
        total: The count at which the bar is full.
        visible: Whether to show the bar. With None, it shows only in a terminal.
    """
    from rich import progress
    from rich.console import Console, RenderableType

    meter = Meter()
    console = Console(stderr=True)
    if visible is None:
        visible = console.is_terminal
    if not visible:
        yield meter
        return

    class Bar(progress.Progress):
        """A bar that reads the meter just before each redraw."""

        def get_renderable(self) -> RenderableType:
            for task in self.task_ids:
                # The meter is a sum of many fractions, which may just miss a whole number.
                rounded = round(meter.done, 3)
                completed = min(total, max(0, rounded))
                self.update(task, completed=completed, description=meter.caption())
            return super().get_renderable()

    columns = (
        progress.BarColumn(),
        progress.TextColumn(f"{{task.completed:,.0f}}/{total:,} {unit}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with Bar(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as bar:
        bar.add_task("", total=total)
        yield meter
