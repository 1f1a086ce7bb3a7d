"""Writing the settings that tuning chose into a suite's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from fmab_gym._utils.atomic import write_atomically
from fmab_gym.data.opening import File, unpack_file


def write_tuned(path: Path, chosen: Mapping[str, Mapping[str, str]]) -> None:
    """Write each scenario's specs into its `tuned` table. Comments and other specs stay.

    The file is read again here, so that edits made to it during a long search are not lost.

    Args:
        path: The suite's file.
        chosen: The tuned specs, by the scenario's name and then by the policy's label.
    """
    text = unpack_file(File(path, options_are=None)).text()
    document: Any = tomlkit.parse(text)
    for scenario in document["scenarios"]:
        # A scenario may also be a bare spec, which has no name and so nothing to write.
        if not isinstance(scenario, dict):
            continue
        specs = chosen.get(scenario.get("name", ""))
        if specs:
            _set_tuned(scenario, specs)
    write_atomically(path, f"{tomlkit.dumps(document).rstrip()}\n".encode())


def _set_tuned(scenario: dict[str, Any], specs: Mapping[str, str]) -> None:
    """Put the specs into a scenario's `tuned` table, in the style in which it is written."""
    if "tuned" in scenario:
        # A new table would lose the comments in this one, and those above the next scenario.
        scenario["tuned"].update(specs)
    elif isinstance(scenario, tomlkit.items.InlineTable):
        inline_table = tomlkit.inline_table()
        inline_table.update(specs)
        scenario["tuned"] = inline_table
    else:
        table = tomlkit.table()
        table.update(specs)
        table.add(tomlkit.nl())
        scenario["tuned"] = table
