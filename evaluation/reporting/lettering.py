"""Users' names in figures: wrapped between words, in a font that has them, and kept as text."""

import re
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from evaluation.reporting.text import printable
from fmab_gym.support.errors import FMABError

_BREAKS = re.compile(r"(?<= )|(?<=[,/:])(?!\d)")  # never inside a number
_MOST_LINES = 4
_USUAL_FONT = "DejaVu Sans"


def shown(label: str, width: int = 44) -> str:
    lines = [""]
    for word in _BREAKS.split("".join(map(_drawable, printable(label)))):
        if len(word) > 2 * width:
            word = f"{word[: width - 3]}...{word[-width // 2 :]}"
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"... {lines[-1]}"]
    return "\n".join(line.rstrip() for line in lines)


def checked_maths(name: str) -> str:
    if name.replace(r"\$", "").count("$") > 1:
        try:
            MathTextParser("path").parse(name)
        except ValueError as error:
            cause = str(error).strip().splitlines()[-1]
            raise FMABError(f"Matplotlib cannot set the maths in {name!r}: {cause}") from None
    return "".join(map(_drawable, name))


def settle(texts: Iterable[Text], maths: Collection[str] = ()) -> None:
    """Only the names in `maths` are read as TeX, whatever Matplotlib's settings are."""
    for text in texts:
        words = text.get_text()
        is_maths = any("$" in name and words.startswith(name) for name in maths)
        text.set_parse_math(is_maths)
        text.set_usetex(is_maths and text.get_usetex())
        others = {_font_with(char) for char in words if not char.isascii()} - {None, _USUAL_FONT}
        if others := others - set(text.get_fontfamily()):
            text.set_fontfamily([*text.get_fontfamily(), *sorted(map(str, others))])


def _drawable(char: str) -> str:
    if char.isascii() or _font_with(char):
        return char
    _warn_of_missing_font()
    return f"<{ord(char):X}>"


@cache
def _warn_of_missing_font() -> None:
    warnings.warn(
        "no installed font has some labels' characters, so figures show their codes: install a "
        "font for that script, such as one of Noto's",
        stacklevel=2,
    )


@cache
def _font_with(char: str) -> str | None:
    if font_manager.get_font(font_manager.findfont(_USUAL_FONT)).get_char_index(ord(char)):
        return _USUAL_FONT
    for path in _system_fonts():
        with suppress(RuntimeError, OSError):  # a font of bitmaps, or a damaged one
            if (font := font_manager.get_font(path)).get_char_index(ord(char)):
                _register(path)
                return str(font.family_name)
    return None


@cache
def _system_fonts() -> list[str]:
    """Matplotlib's own list misses those installed since its first run. Plain faces come first."""
    paths = [path for path in font_manager.findSystemFonts() if "lastresort" not in path.lower()]
    return sorted(paths, key=lambda path: (bool(re.search("Bold|Ital|Obli|Serif", path)), path))


@cache
def _register(path: str) -> None:
    font_manager.fontManager.addfont(path)
