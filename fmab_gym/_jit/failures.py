"""Turning what numba says when it cannot compile into the user's line, a cause and a remedy."""

import re
from pathlib import Path
from typing import Any

from fmab_gym._utils.origins import is_library_file, place_in_code

_PLACE = re.compile(r'File "(.+?)", line (\d+)|\b(?:at|from) (\S.*?) \((\d+)\)')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_WRAPPER = re.compile(r"Failed in \w+ mode pipeline \(step: .*\)")
_LONGEST_CAUSE = 240

# These are our own messages, which have their remedies already.
_OWN_MESSAGE = re.compile(
    r"there is no key .*|self\.\w+ (?:needs a first value|is a \w+: keep) .*|an array of int.*"
    r"|np\.errstate compiles .*|axis must be .*|\w+ takes no such argument.*|send and live_.*"
)
# numba shows a call that it cannot compile after these signs, as `name(types)`.
_CALL = r">>> "
_OBS_OR_INFO = r"(?:OwnRow|Heard|Broadcast)\("
# A pattern of numba's message, and what to say for it. The first that matches counts.
_TRANSLATIONS = {
    r"Untyped global name 'super'|LOAD_SUPER_ATTR": (
        "super() does not compile in this form: write super().method(...), for a parent's method"
    ),
    r"Cannot unify (.+?) and (.+?) for '([a-zA-Z_]\w*)": (
        r"\3 is \1 in one place and \2 in another: give it one type, or use two names"
    ),
    r"Cannot unify (.+?) and (.+?) for": (
        r"this is \1 in one case and \2 in another: give both one type"
    ),
    r"Can't unify return type from the following types: (.+)": (
        r"the function returns values of several types (\1): give them one type"
    ),
    r"Cannot infer the type of variable '([a-zA-Z_]\w*).*undefined": (
        r"\1 starts empty, so its type is unknown: give it a first item, or use a NumPy array"
    ),
    r"Cannot capture the non-constant value associated with variable '(\w+)'": (
        r"a function that is passed on cannot use the variable \1: compute an array of its "
        "results, and use np.argsort or a loop"
    ),
    r"Cannot modify readonly|setitem\(readonly |\.(?:sort|fill)\W.*readonly ": (
        "this array is readonly, as those of obs, info and messages are: change a copy of it"
    ),
    rf"(?:{_CALL}\w*getitem\(|Unknown attribute '\w+' of type ){_OBS_OR_INFO}": (
        'obs and info are no dicts when compiled: write each key out, as in obs["means"]'
    ),
    r"for <BLAS|(?:np\.dot\(\)|'@') (?:only supported|arguments must)": (
        "a product of matrices compiles for floats of one type: use astype(np.float64) on both"
    ),
    rf"{_CALL}\w+\(.*Function\(<class '(?:bool|int|float)'": (
        "this dtype does not compile as Python's class: write np.bool_, np.int64 or np.float64"
    ),
    r"compiler re-entrant": "a method cannot call itself: write a loop, or a plain function",
    r"\bfloat16\b": "float16 does not compile: use np.float32 or np.float64",
    r"Enum<": "only an IntEnum compiles here: use one, or plain strings",
    rf"{_CALL}exception_match": "an except clause compiles only as `except Exception:`: use that",
    rf"{_CALL}abs\(.*array": "abs does not compile for an array: write np.abs",
    rf"{_CALL}float\(bool": "float does not compile for a boolean: multiply it by 1.0",
    rf"{_CALL}choose\(": "these arguments do not fit the method: check them against its parameters",
    r"Cannot bind 'args|invalid type in signature": (
        "this call does not compile: give the function plain parameters, without * or **"
    ),
    r"Unknown attribute '(\w+)' of type (?:Function|Module)\(<(?:ufunc|module) '([\w.]+)'": (
        r"\2.\1 does not compile: use it in reset, or write it as a loop"
    ),
    r"Unknown attribute '(\w+)' of type (.+)": (
        r"\2 has no attribute \1 that compiles: check its spelling, or write it as a loop"
    ),
    rf"{_CALL}(?:static_)?[gs]etitem\((.+)\)": (
        r"this indexing does not compile (\1): use integers, slices, one mask or a loop"
    ),
    rf"{_CALL}(?:np_|NumPyRandomGeneratorType_)?(\w+)\((.*)\)": (
        r"\1 does not compile with these arguments (\2): give it fewer options or simpler "
        "arguments, or write it as a loop"
    ),
    r"(?i)unsupported (?:opcode|bytecode)|Unsupported use of op_|not supported|Illegal IR": (
        "this statement does not compile: write it with plain loops, conditions and calls"
    ),
}
_LAST_RESORT = "write this line with numbers, NumPy arrays and loops"
# A pattern of numba's name for a type, and a plainer one.
_TYPE_NAMES = {
    r"#\w{24}\b": "",
    r"(?:readonly |unaligned )*array\((\w+), (\d)d, \w\)": r"a \2-dimensional array of \1",
    r"Literal\[(\w+)\]\(.*?\)": r"\1",
    r"\bunicode_type\b": "str",
    r"<iv=.*?>": "",
    r"type\(CPUDispatcher\(<.*? at 0x\w+>\)\)": "a function",
    r"range_state_\w+": "a range",
    r"\b(?:NumPy's )?NumPyRandomGeneratorType\b": "a generator",
    r"NumPy's ": "",
}


def compile_failure(error: BaseException) -> str:
    """Return the user's line, the cause and a remedy, on one line.

    Each level of calls wraps the error, so the cause is in the innermost level that names a user's
    line. If none does, the place is that of the user's function that was being compiled.
    """
    levels = _WRAPPER.split(_COLOUR.sub("", str(error)))
    for level in reversed(levels):
        if place := _users_place(level):
            return f"{place}: {_explained(level)}"
    place = _users_place("\n".join(getattr(error, "__notes__", ())))
    return f"{place}: {_explained(levels[-1])}" if place else _explained(levels[-1])


def in_words(numba_type: Any) -> str:
    """Return numba's name for a type, or a text with such names, as a user would say it."""
    text = str(numba_type)
    for pattern, plainer in _TYPE_NAMES.items():
        text = re.sub(pattern, plainer, text)
    return text


def _users_place(text: str) -> str | None:
    for match in _PLACE.finditer(text):
        path = match[1] or match[3]
        line = match[2] or match[4]
        where = path if path.startswith("<") else str(Path(path).resolve())
        if line != "0" and not is_library_file(where):
            return place_in_code(path, line)
    return None


def _explained(level: str) -> str:
    """Return the cause and the remedy for one level of numba's message."""
    if own := _OWN_MESSAGE.search(level):
        return _on_one_line(own[0])
    for pattern, translation in _TRANSLATIONS.items():
        if match := re.search(pattern, level):
            return _on_one_line(match.expand(translation))
    cause = _on_one_line(re.split(r"\n\s*(?:File|During|There are \d)", level.strip())[0])
    if len(cause) > _LONGEST_CAUSE:
        cause = f"{cause[:_LONGEST_CAUSE]}..."
    return f"{cause.rstrip('.')}: {_LAST_RESORT}"


def _on_one_line(text: str) -> str:
    return " ".join(in_words(text.partition(". Raised from ")[0]).split())
