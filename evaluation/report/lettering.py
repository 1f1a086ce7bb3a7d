"""Users' names in figures: wrapped between words, in a font that has them, and kept as text."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from matplotlib import font_manager, get_data_path
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from evaluation.report.text import printable
from fmab_gym._utils.errors import FMABError

_BREAKS = re.compile(r"(?<= )|(?<=[,/:])(?!\d)")  # never inside a number
_NUMBER = re.compile(r"(.*=)?[\d.,e+ -]+")
_MOST_LINES = 4
_MISSING_GLYPH = r"Glyph .* missing from font|Matplotlib currently does not support"


def shown(label: str, width: int = 44) -> str:
    """Wrap a label into a few lines, leaving out its middle if it is too long for them."""
    words = [
        f"{word[: width - 3]}...{word[-width // 2 :]}" if len(word) > 2 * width else word
        for word in _BREAKS.split(printable(label))
    ]
    lines = _lines_of(words, width)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"... {lines[-1]}"]
    return "\n".join(lines)


def wrapped(label: str, width: int) -> str:
    """Wrap a label into as many lines as it needs."""
    return "\n".join(_lines_of(_BREAKS.split(printable(label)), width))


def _lines_of(words: Iterable[str], width: int) -> list[str]:
    lines = [""]
    for word in words:
        parts = [word]
        if len(word.rstrip()) > width and not _NUMBER.fullmatch(word):
            parts = [word[start : start + width] for start in range(0, len(word), width)]
        for part in parts:
            if lines[-1] and len(lines[-1] + part.rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return [line.rstrip() for line in lines]


def checked_maths(name: str) -> str:
    if name.replace(r"\$", "").count("$") > 1:
        try:
            MathTextParser("path").parse(name)
        except ValueError as error:
            cause = str(error).strip().splitlines()[-1]
            raise FMABError(f"Matplotlib cannot set the maths in {name!r}: {cause}") from None
    return name


def settle(texts: Iterable[Text], maths: Collection[str] = ()) -> None:
    """Only the names in `maths` are read as TeX, whatever Matplotlib's settings are."""
    for text in texts:
        words = text.get_text()
        is_maths = any("$" in name and words.startswith(name) for name in maths)
        text.set_parse_math(is_maths)
        text.set_usetex(is_maths and text.get_usetex())
        if not words.isascii():
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_installed_fonts()])))


@cache
def _installed_fonts() -> list[str]:
    """For Matplotlib to fall back on, in turn. Its own for maths put symbols in letters' places."""
    # It complains of a family with no regular face.
    fonts = [
        font
        for font in font_manager.fontManager.ttflist
        if font.weight in (400, "normal") and font.style == font.stretch == "normal"
    ]
    names = {font.name for font in fonts if not font.fname.startswith(get_data_path())}
    return ["DejaVu Sans", *sorted(names, key=lambda name: ("Sans" not in name, name))]


@contextmanager
def one_font_warning() -> Iterator[None]:
    """Matplotlib warns of each missing glyph, each time that it measures or draws it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH)
        yield
    for each in caught:
        if re.match(_MISSING_GLYPH, str(each.message)):
            _warn_of_missing_font()
        else:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


@cache
def _warn_of_missing_font() -> None:
    warnings.warn("no installed font has some labels' letters: figures show boxes", stacklevel=1)
