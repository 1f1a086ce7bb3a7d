"""Labels for the ticks of an x axis, of which a narrow panel has room for only some."""

from collections.abc import Callable, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import Formatter

# This is a share of the font's size, between the width of a digit and that of an M.
_CHARACTER_WIDTH = 0.68
_POINTS_PER_INCH = 72


class SpacedLabels(Formatter):
    """A formatter of x ticks that leaves out the labels which would run together.

    It decides when the figure is drawn, since only then is the panel's width known.

    Args:
        axes: The axes whose x ticks it labels.
        text: The function that turns a tick's value into its label.
    """

    def __init__(self, axes: Axes, text: Callable[[float], str]) -> None:
        self._axes = axes
        self._text = text

    def __call__(self, value: float, pos: int | None = None) -> str:
        """Return the label of one value, whether or not there is room for it."""
        return self._text(value)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        """Return a label for each tick, which is empty if it is out of view or has no room."""
        axes = self._axes
        font_size = float(axes.xaxis.majorTicks[0].label1.get_fontsize())
        character_pixels = _CHARACTER_WIDTH * font_size * axes.figure.dpi / _POINTS_PER_INCH

        labels = []
        occupied_spans: list[tuple[float, float]] = []
        for value in values:
            label = self._text(value)
            centre = axes.get_xaxis_transform().transform((value, 0))[0]
            # The extra half of a character keeps neighbours apart.
            half_width = character_pixels * (len(label) + 0.5) / 2
            left = centre - half_width
            right = centre + half_width

            is_in_view = axes.bbox.x0 - 1 <= centre <= axes.bbox.x1 + 1
            has_room = all(left >= end or right <= start for start, end in occupied_spans)
            if is_in_view and has_room:
                occupied_spans.append((left, right))
                labels.append(label)
            else:
                labels.append("")
        return labels
