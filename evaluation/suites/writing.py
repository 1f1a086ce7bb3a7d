"""Writing the settings that tuning chose into a suite's file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from fmab_gym._utils.atomic import write_atomically
from fmab_gym.data.opening import File, opened


def write_tuned(path: Path, chosen: Mapping[str, Mapping[str, str]]) -> None:
    """Comments, and the settings of other policies, stay as they are."""
    document: Any = tomlkit.parse(opened(File(path, options_are=None)).text())
    for scenario in document["scenarios"]:
        if isinstance(scenario, dict) and (specs := chosen.get(scenario.get("name", ""))):
            is_inline = isinstance(scenario, tomlkit.items.InlineTable)
            tuned = tomlkit.inline_table() if is_inline else tomlkit.table()
            tuned.update(dict(scenario.get("tuned", {})) | dict(specs))
            scenario["tuned"] = tuned if is_inline else tuned.add(tomlkit.nl())
    write_atomically(path, f"{tomlkit.dumps(document).rstrip()}\n".encode())
