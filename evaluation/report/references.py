"""The BibTeX entries of the published policies on a board."""

import re
from collections.abc import Iterable
from pathlib import Path

from evaluation.results.entry import Entry
from policies.zoo.catalogue import ZOO


def references_for(entries: Iterable[Entry]) -> str:
    users: dict[str, list[str]] = {}
    for name in dict.fromkeys(entry.algorithm for entry in entries):
        if name and (key := ZOO[name].reference):
            users.setdefault(key, []).append(name)
    text = Path(__file__).with_suffix(".bib").read_text(encoding="utf-8")
    known = {match[1]: match[0] for match in re.finditer(r"(?ms)^@\w+\{(\w+),.*?^\}\n", text)}
    return "\n".join(f"% {', '.join(names)}\n{known[key]}" for key, names in users.items())
