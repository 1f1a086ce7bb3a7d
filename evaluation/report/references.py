"""The BibTeX entries of the published policies on a board, taken from `references.bib`."""

import re
from collections.abc import Iterable
from pathlib import Path

from evaluation.results.entry import Entry
from policies.zoo.catalogue import ZOO

# An entry runs from a line "@type{key," to a line that holds only a closing brace.
_BIBTEX_ENTRY = re.compile(r"^@\w+\{(?P<key>\w+),.*?^\}\n", re.MULTILINE | re.DOTALL)


def references_for(entries: Iterable[Entry]) -> str:
    """Return the BibTeX of the entries' papers, each under a comment that names its policies."""
    policies_by_key: dict[str, list[str]] = {}
    for name in dict.fromkeys(entry.algorithm for entry in entries):
        if not name:
            continue
        key = ZOO[name].reference
        if key:
            policies_by_key.setdefault(key, []).append(name)

    bibliography = Path(__file__).with_suffix(".bib").read_text(encoding="utf-8")
    bibtex_by_key = {match["key"]: match[0] for match in _BIBTEX_ENTRY.finditer(bibliography)}

    references = []
    for key, policies in policies_by_key.items():
        references.append(f"% {', '.join(policies)}\n{bibtex_by_key[key]}")
    return "\n".join(references)
