"""Writing the settings that tuning chose into a suite's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from fmab_gym._utils.atomic import write_atomically
from fmab_gym.data.opening import File, opened


def write_tuned(path: Path, chosen: Mapping[str, Mapping[str, str]]) -> None:
    """Write each scenario's specs into its `tuned` table. Comments and other specs stay."""
    document: Any = tomlkit.parse(opened(File(path, options_are=None)).text())
    for scenario in document["scenarios"]:
        if not isinstance(scenario, dict) or not (specs := chosen.get(scenario.get("name", ""))):
            continue
        if "tuned" in scenario:
            # A new table would lose the comments in this one, and those above the next scenario.
            scenario["tuned"].update(specs)
        else:
            is_inline = isinstance(scenario, tomlkit.items.InlineTable)
            tuned = tomlkit.inline_table() if is_inline else tomlkit.table()
            tuned.update(specs)
            scenario["tuned"] = tuned if is_inline else tuned.add(tomlkit.nl())
    write_atomically(path, f"{tomlkit.dumps(document).rstrip()}\n".encode())
