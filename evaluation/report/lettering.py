"""Showing users' names in figures.

A name may be long, in any script, and full of characters that Matplotlib reads as TeX. So names are
wrapped between words, are set in an installed font that has their letters, and stay plain text
unless the user gave them as maths in `names`.
"""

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

# A label may break after a space, or after punctuation that is not inside a number.
_BREAK_POINT = re.compile(r"(?<= )|(?<=[,/:])(?!\d)")
# This matches a number, or a parameter with its number, such as "scale=0.25,". Neither is split.
_NUMBER = re.compile(r"(.*=)?[\d.,e+ -]+")
_MAX_LINES = 4
_MISSING_GLYPH_WARNING = r"Glyph .* missing from font|Matplotlib currently does not support"
_REGULAR_WEIGHTS = (400, "normal")


def wrap_label(label: str, width: int = 44) -> str:
    """Wrap a label into a few lines, leaving out its middle if it is too long for them."""
    words = []
    for word in _BREAK_POINT.split(printable(label)):
        if len(word) > 2 * width:
            word = f"{word[: width - 3]}...{word[-width // 2 :]}"
        words.append(word)

    lines = _fill_lines(words, width)
    if len(lines) > _MAX_LINES:
        lines = [*lines[: _MAX_LINES - 1], f"... {lines[-1]}"]
    return "\n".join(lines)


def wrap_in_full(label: str, width: int) -> str:
    """Wrap a label into as many lines as it needs."""
    words = _BREAK_POINT.split(printable(label))
    return "\n".join(_fill_lines(words, width))


def _fill_lines(words: Iterable[str], width: int) -> list[str]:
    """Join words into lines of `width` characters. Split any longer word, except a number."""
    lines = [""]
    for word in words:
        pieces = [word]
        if len(word.rstrip()) > width and not _NUMBER.fullmatch(word):
            pieces = [word[start : start + width] for start in range(0, len(word), width)]

        for piece in pieces:
            if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


def check_maths(name: str) -> None:
    """Raise if a name has TeX maths that Matplotlib cannot set."""
    n_dollar_signs = name.replace(r"\$", "").count("$")
    if n_dollar_signs < 2:
        return
    try:
        MathTextParser("path").parse(name)
    except ValueError as error:
        cause = str(error).strip().splitlines()[-1]
        raise FMABError(f"Matplotlib cannot set the maths in {name!r}: {cause}") from None


def configure_texts(texts: Iterable[Text], maths: Collection[str] = ()) -> None:
    """Decide which texts are read as TeX, and give fallback fonts to those that are not ASCII.

    Only a text that starts with one of the names in `maths` is read as TeX, whatever Matplotlib's
    settings are.
    """
    for text in texts:
        content = text.get_text()
        is_maths = any("$" in name and content.startswith(name) for name in maths)
        text.set_parse_math(is_maths)
        text.set_usetex(is_maths and text.get_usetex())
        if not content.isascii():
            families = [*text.get_fontfamily(), *_installed_fonts()]
            text.set_fontfamily(list(dict.fromkeys(families)))


@cache
def _installed_fonts() -> list[str]:
    """Return the font families for Matplotlib to fall back on, in order, with sans-serif first."""
    names = set()
    for font in font_manager.fontManager.ttflist:
        # Matplotlib complains of a family that has no regular face.
        is_regular = font.weight in _REGULAR_WEIGHTS and font.style == font.stretch == "normal"
        # The fonts that Matplotlib ships for maths put symbols in the places of letters.
        is_matplotlibs = font.fname.startswith(get_data_path())
        if is_regular and not is_matplotlibs:
            names.add(font.name)

    sans_serif = {name for name in names if "Sans" in name}
    return ["DejaVu Sans", *sorted(sans_serif), *sorted(names - sans_serif)]


@contextmanager
def one_font_warning() -> Iterator[None]:
    """Replace Matplotlib's warnings of missing glyphs by a single one, and pass other warnings on.

    Matplotlib would warn of each missing glyph, each time that it measures or draws it.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH_WARNING)
        yield

    for warning in caught:
        if re.match(_MISSING_GLYPH_WARNING, str(warning.message)):
            _warn_of_missing_font()
        else:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )


@cache
def _warn_of_missing_font() -> None:
    """Warn that some letters cannot be drawn. The cache makes that happen once in a process."""
    warnings.warn(
        "no installed font has the letters of some labels, so figures show boxes in their place: "
        "install a font that has them, or change those labels",
        stacklevel=1,
    )
