"""The BibTeX of the benchmark and of a board's published policies, taken from `references.bib`."""

import re
from collections.abc import Sequence
from pathlib import Path

import fmab_gym
from evaluation.results.entry import Entry
from policies.zoo.catalogue import ZOO

_BENCHMARK_KEY = "fmabgym"
# An entry runs from a line "@type{key," to a line that holds only a closing brace.
_BIBTEX_ENTRY = re.compile(r"^@\w+\{(?P<key>\w+),.*?^\}\n", re.MULTILINE | re.DOTALL)
_NOTE = re.compile(r"(?<=note = \{)[^}]*")


def references_for(entries: Sequence[Entry]) -> str:
    """Return the BibTeX of the benchmark, and then of the entries' papers.

    Each paper stands under a comment that names its policies.
    """
    bibliography = Path(__file__).with_suffix(".bib").read_text(encoding="utf-8")
    bibtex_by_key = {match["key"]: match[0] for match in _BIBTEX_ENTRY.finditer(bibliography)}

    benchmark = _NOTE.sub(_version_and_suites(entries), bibtex_by_key[_BENCHMARK_KEY])
    references = [f"% The benchmark\n{benchmark}"]
    for key, policies in _policies_by_paper(entries).items():
        references.append(f"% {', '.join(policies)}\n{bibtex_by_key[key]}")
    return "\n".join(references)


def _version_and_suites(entries: Sequence[Entry]) -> str:
    """Return the note of the benchmark's reference, which names only the suites on this board."""
    suites = dict.fromkeys(entry.suite for entry in entries if entry.suite)
    parts = [f"Version {fmab_gym.__version__}"]
    parts += [f"suite {suite}" for suite in suites]
    return ", ".join(parts)


def _policies_by_paper(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Return the names of the entries' published policies, by the key of their paper."""
    policies_by_key: dict[str, list[str]] = {}
    for name in dict.fromkeys(entry.algorithm for entry in entries):
        if not name:
            continue
        key = ZOO[name].reference
        if key:
            policies_by_key.setdefault(key, []).append(name)
    return policies_by_key
