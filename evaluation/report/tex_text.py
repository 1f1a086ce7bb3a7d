r"""Turning any text into LaTeX that pdflatex can set with no package, and estimating its width.

A user's labels may hold any character. LaTeX's special characters are escaped, and Latin and Greek
letters and common signs become commands. Any other character is shown as its code:

    >>> from evaluation.report.tex_text import tex
    >>> print(tex("50% of \u6771"))
    50\% of U+6771
"""

import re
import unicodedata
from functools import cache
from pathlib import Path

from pylatexenc.latexencode import unicode_to_latex

# Of the characters that pylatexenc knows, these need no package: Latin and Greek letters,
# punctuation, superscripts, currencies, arrows and a few mathematical signs.
_NEEDS_NO_PACKAGE = re.compile(
    "[\0-\u0148\u014a-\u017e\u0391-\u03ce\u2012-\u2034\u2070-\u20bf\u2122\u2190-\u2195"
    "\u2202\u2208\u2211\u2212\u221a\u221e\u2248\u2260\u2264\u2265]"
)
# These commands, such as the ogonek's, exist only in the font encoding T1.
_NEEDS_T1 = re.compile(r"\\(k|d[hj]|th|ng|guil\w+|quote\w+base)\b", re.IGNORECASE)
_SWITCH_TO_T1 = r"\fontencoding{T1}\selectfont"
# These take the place of pylatexenc's forms. At the start of a table's row, a bare [ or * would be
# read as an argument of the line break before it.
_OVERRIDES = {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar{}", "\u2020": r"$^\dagger$"}
_ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": r"\`",
    "\N{COMBINING ACUTE ACCENT}": r"\'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": r"\^",
    "\N{COMBINING TILDE}": r"\~",
    "\N{COMBINING BREVE}": r"\u",
    "\N{COMBINING CARON}": r"\v",
    "\N{COMBINING DOT BELOW}": r"\d",
    "\N{COMBINING COMMA BELOW}": r"\c",
}
# This matches between two characters that TeX would join, as it joins -- into a dash.
_INSIDE_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=[!?`])(?=`)|(?<=')(?=')|(?<=,)(?=,)")
_MATHS = re.compile(r"(?<!\\)(\$[^$]+\$)")

# At small sizes, Computer Modern is up to this much wider than the 10-point font that is measured.
_SMALL_SIZE_FACTOR = 1.07


def tex(text: str, may_hold_maths: bool = False) -> str:
    """Return text as LaTeX. With `may_hold_maths`, what lies between dollar signs stays maths."""
    text = unicodedata.normalize("NFC", text)
    if not may_hold_maths:
        return _typeset_text(text)

    # The pattern has a group, so the parts alternate between text and maths.
    sources = []
    for position, part in enumerate(_MATHS.split(text)):
        is_maths = position % 2 == 1
        sources.append(_typeset_maths(part) if is_maths else _typeset_text(part))
    return "".join(sources)


def _typeset_maths(maths: str) -> str:
    """Return maths as it is, except that each character beyond ASCII is set as text."""
    sources = []
    for character in maths:
        if character.isascii():
            sources.append(character)
        else:
            sources.append(rf"\mbox{{{_typeset_character(character)}}}")
    return "".join(sources)


def _typeset_text(text: str) -> str:
    """Return plain text as LaTeX, with an empty group to break each unwanted ligature."""
    pieces = []
    for piece in _INSIDE_LIGATURE.split(text):
        pieces.append("".join(_typeset_character(character) for character in piece))
    return "{}".join(pieces)


@cache
def _typeset_character(character: str) -> str:
    """Return one character as LaTeX, or as its code if it cannot be set without a package."""
    if character in _OVERRIDES:
        return _OVERRIDES[character]

    source: str = unicode_to_latex(character, unknown_char_warning=False)
    if _NEEDS_NO_PACKAGE.match(character) and source.isascii():
        if _NEEDS_T1.search(source):
            return f"{{{_SWITCH_TO_T1}{source}}}"
        return source

    # pylatexenc lacks some accented letters, such as Vietnamese ones, so those are built here.
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and all(accent in _ACCENT_COMMANDS for accent in accents):
        source = base
        for accent in accents:
            source = f"{_ACCENT_COMMANDS[accent]}{{{source}}}"
        return source

    return f"U+{ord(character):04X}"


def width_in_ems(source: str) -> float:
    """Return an upper estimate of the width of LaTeX source in Computer Modern, at small sizes."""
    # These two commands print nothing. Any other is taken to print a character as wide as an M.
    visible = re.sub(r"\\ensuremath|" + re.escape(_SWITCH_TO_T1), "", source)
    visible = re.sub(r"\\[a-zA-Z]+", "M", visible)
    visible = re.sub(r"[${}^]", "", visible)
    return _SMALL_SIZE_FACTOR * sum(_character_ems(character) for character in visible)


@cache
def _character_ems(character: str) -> float:
    """Return a character's width in the copy of Computer Modern that Matplotlib ships."""
    from matplotlib import font_manager, get_data_path

    # At 72 dots per inch, an em has as many pixels as the font has points.
    points = 100
    dots_per_inch = 72
    font = font_manager.get_font(Path(get_data_path(), "fonts/ttf/cmr10.ttf"))
    font.set_size(points, dots_per_inch)
    # FreeType gives the width in fixed point, with 16 bits for the fraction.
    pixels = font.load_char(ord(character)).linearHoriAdvance / 2**16
    return pixels / points
