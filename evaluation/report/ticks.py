"""Labels for the ticks of an x axis, of which a narrow panel has room for only some."""

from collections.abc import Callable, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import Formatter

_CHARACTER_WIDTH = 0.68  # This is a share of the type's size, between that of a digit and an M.


class SpacedLabels(Formatter):
    """Labels the x ticks of `axes` with `text`, and leaves out those that would run together.

    It decides when the figure is drawn, since only then is the panel's width known.
    """

    def __init__(self, axes: Axes, text: Callable[[float], str]) -> None:
        self._axes = axes
        self._text = text

    def __call__(self, value: float, pos: int | None = None) -> str:
        return self._text(value)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        """Return a label for each tick, which is empty if it is out of view or has no room."""
        axes = self._axes
        points = float(axes.xaxis.majorTicks[0].label1.get_fontsize())
        character_pixels = _CHARACTER_WIDTH * points * axes.figure.dpi / 72
        labels = []
        taken: list[tuple[float, float]] = []
        for value in values:
            label = self._text(value)
            centre = axes.get_xaxis_transform().transform((value, 0))[0]
            reach = character_pixels * (len(label) + 0.5) / 2
            is_in_view = axes.bbox.x0 - 1 <= centre <= axes.bbox.x1 + 1
            has_room = all(centre - reach >= end or centre + reach <= start for start, end in taken)
            if is_in_view and has_room:
                taken.append((centre - reach, centre + reach))
                labels.append(label)
            else:
                labels.append("")
        return labels
