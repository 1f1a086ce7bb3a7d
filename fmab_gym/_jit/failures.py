"""Turning what numba says when it cannot compile into the user's line, a cause and a remedy.

For `abs(obs["means"])`, numba's error runs to dozens of lines. It has one *level* for each function
on the way from the runtime down to the user's code, and the innermost reads in part:

    | Failed in nopython mode pipeline (step: nopython frontend)
    | No implementation of function Function(<built-in function abs>) found for signature:
    |  >>> abs(readonly array(float64, 1d, C))
    | File "mine.py", line 14:

`compile_failure` makes this of it:

    mine.py, line 14: abs does not compile for an array: write np.abs

It works by matching patterns against numba's text. A message that no pattern matches is passed on
in short, with a general remedy.
"""

import re
from pathlib import Path
from typing import Any

from fmab_gym._utils.origins import is_library_file, place_in_code

# numba names a place either as `File "mine.py", line 14` or as `at mine.py (14)`.
_PLACE = re.compile(r'File "(.+?)", line (\d+)|\b(?:at|from) (\S.*?) \((\d+)\)')
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_LEVEL_HEADING = re.compile(r"Failed in \w+ mode pipeline \(step: .*\)")
# After the cause, a level goes on with places, or with the candidates that numba has tried.
_END_OF_CAUSE = re.compile(r"\n\s*(?:File|During|There are \d)")
_LONGEST_CAUSE = 240

# These match our own messages, which have their remedies already and are passed on as they are.
# Each follows the file that raises it: keep the two in step.
_OWN_MESSAGES = (
    r"there is no key .*",  # keyed.py
    r"self\.\w+ needs a first value .*",  # assignment.py
    r"self\.\w+ is a \w+: keep .*",  # struct_types.py
    r"an array of (?:unsigned )?integers cannot .*",  # arithmetic.py
    r"np\.errstate compiles .*",  # extensions.py
    r"axis must be .*",  # reductions.py
    r"\w+ takes no such argument.*",  # reductions.py
    r"send and live_.*",  # policies/interface/messaging.py
)
_OWN_MESSAGE = re.compile("|".join(_OWN_MESSAGES))

# numba shows a call that it cannot compile after these signs, as `name(types)`.
_CALL = r">>> "
# These are the named tuples that `obs` and `info` are in compiled code.
_OBS_OR_INFO = r"(?:OwnRow|Heard|Broadcast)\("
# This maps a pattern of numba's message to what we say for it. The first that matches counts.
_TRANSLATIONS = {
    r"Untyped global name 'super'|LOAD_SUPER_ATTR": (
        "super() does not compile in this form: write super().method(...), for a parent's method"
    ),
    # To "unify" is to find one type for all the values that a variable is given.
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
        'obs and info are not dicts when compiled: write each key out, as in obs["means"]'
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
    # `choose` stands for any method of a compiled class: see `class_layouts.py`.
    rf"{_CALL}choose\(": "these arguments do not fit the method: check them against its parameters",
    r"Cannot bind 'args|invalid type in signature": (
        "this call does not compile: give the function plain parameters, without * or **"
    ),
    # The remaining patterns are general ones, for what none of those above has matched.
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
_GENERAL_REMEDY = "write this line with numbers, NumPy arrays and loops"

# This maps a pattern of numba's name for a type to a plainer name. All are applied, in order.
_TYPE_NAMES = {
    r"#\w{24}\b": "",  # This is the digest in the name of a compiled class's type.
    r"(?:readonly |unaligned )*array\((\w+), (\d)d, \w\)": r"a \2-dimensional array of \1",
    r"Literal\[(\w+)\]\(.*?\)": r"\1",
    r"\bunicode_type\b": "str",
    r"<iv=.*?>": "",  # This is a list's initial value.
    r"type\(CPUDispatcher\(<.*? at 0x\w+>\)\)": "a function",
    r"range_state_\w+": "a range",
    r"\b(?:NumPy's )?NumPyRandomGeneratorType\b": "a generator",
    r"NumPy's ": "",  # This marks a value that `extensions.py` has wrapped.
}


def compile_failure(error: BaseException) -> str:
    """Return the user's line, the cause and a remedy for an error of numba's, on one line.

    Each level of calls wraps the error, so the cause is in the innermost level that names a user's
    line. If none does, the place is that of the user's function that was being compiled.
    """
    message = _COLOUR_CODE.sub("", str(error))
    levels = _LEVEL_HEADING.split(message)
    for level in reversed(levels):
        if place := _first_users_place(level):
            return f"{place}: {_explain(level)}"

    explanation = _explain(levels[-1])
    notes = getattr(error, "__notes__", ())  # `CheckingCompiler` adds the place as a note.
    place = _first_users_place("\n".join(notes))
    return f"{place}: {explanation}" if place else explanation


def in_words(numba_type: Any) -> str:
    """Return numba's name for a type, or a text with such names, as a user would say it."""
    text = str(numba_type)
    for pattern, plainer_name in _TYPE_NAMES.items():
        text = re.sub(pattern, plainer_name, text)
    return text


def _first_users_place(text: str) -> str | None:
    """Return the first place in the user's own code that a text names, or None."""
    for match in _PLACE.finditer(text):
        path = match[1] or match[3]
        line = match[2] or match[4]
        is_real_file = not path.startswith("<")
        full_path = str(Path(path).resolve()) if is_real_file else path
        # numba gives line 0 for a place that it does not know.
        if line != "0" and not is_library_file(full_path):
            return place_in_code(path, line)
    return None


def _explain(level: str) -> str:
    """Return the cause and the remedy for one level of numba's message."""
    if match := _OWN_MESSAGE.search(level):
        return _tidy(match[0])

    for pattern, translation in _TRANSLATIONS.items():
        if match := re.search(pattern, level):
            return _tidy(match.expand(translation))

    cause = _tidy(_END_OF_CAUSE.split(level.strip())[0])
    if len(cause) > _LONGEST_CAUSE:
        cause = f"{cause[:_LONGEST_CAUSE]}..."
    return f"{cause.rstrip('.')}: {_GENERAL_REMEDY}"


def _tidy(text: str) -> str:
    """Return a text on one line, with plain names for types, and without numba's own location."""
    text, _, _ = text.partition(". Raised from ")
    return " ".join(in_words(text).split())
