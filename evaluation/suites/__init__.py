"""Suites: benchmark definitions as plain data. A published suite never changes."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evaluation.results.tuned import Budget
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.limits import MAX_RUNS
from fmab_gym._utils.specs import parse_spec
from fmab_gym.data.opening import File, opened
from fmab_gym.options.setting import OPTIONS

_FIELDS = ("name", "description", "runs", "seed", "policies", "tuning", "options", "scenarios")
_SCENARIO_FIELDS = ("name", "policies", "more_policies", "tuned", *OPTIONS)
_PATH_OPTIONS = ("means", "data", "graph", "scenario", "attack")


@dataclass(frozen=True)
class SuiteScenario:
    name: str | None
    options: dict[str, Any]
    policies: dict[str, str] | None = None  # by label; in place of the suite's
    tuned: dict[str, str] = field(default_factory=dict)  # the spec that was chosen for each label


@dataclass(frozen=True)
class Suite:
    scenarios: list[SuiteScenario]
    policies: dict[str, str] | None = None
    description: str = ""
    defaults: dict[str, int] = field(default_factory=dict)  # runs and seed
    budget: Budget | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether it states a budget for tuning, or has tuned settings."""
        return self.budget is not None or any(each.tuned for each in self.scenarios)

    def policies_on(self, scenario: SuiteScenario) -> dict[str, str]:
        """Return the specs, by label, that the suite lists for one of its scenarios."""
        return scenario.policies or self.policies or {}


def built_in_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_suite(name: str | Path) -> Suite:
    known = built_in_suites()
    path = known.get(str(name), Path(name))
    if not (path.suffix or path.exists()):
        raise unknown_name("suite", name, known)
    text = opened(File(path, options_are=None)).text()
    try:
        return _parse(tomllib.loads(text), path.parent)
    except (tomllib.TOMLDecodeError, FMABError) as error:
        raise FMABError(f"{path}: {error}") from error


def _parse(table: dict[str, Any], folder: Path) -> Suite:
    _check_fields(table, _FIELDS, "the suite")
    shared = table.get("options", {})
    _check_fields(shared, OPTIONS, "[options]")
    listed = table.get("scenarios")
    if not isinstance(listed, list) or not listed:
        raise FMABError("a suite needs at least one [[scenarios]] table")
    scenarios = []
    for given in listed:
        fields = {"scenario": given} if isinstance(given, str) else given
        _check_fields(fields, _SCENARIO_FIELDS, "[[scenarios]]")
        options = shared | {key: value for key, value in fields.items() if key in OPTIONS}
        name = fields.get("name")
        if not isinstance(name, str | None):
            raise FMABError(f"a scenario's name must be text, not {name!r}")
        if name and not options.keys() & {"scenario", "means", "data"}:
            options["scenario"] = name
        options |= {key: _beside(folder, options[key]) for key in _PATH_OPTIONS if key in options}
        own = _policies(fields, folder)
        if more := _policies(fields, folder, "more_policies"):
            own = (own or _policies(table, folder) or {}) | more
        tuned = _tuned(fields.get("tuned", {}), own or _policies(table, folder) or {})
        scenarios.append(SuiteScenario(name, options, own, tuned))
    least = {"runs": 1, "seed": 0}
    defaults = {key: validate.whole(key, table[key], least[key]) for key in least if key in table}
    budget = _budget(table["tuning"]) if "tuning" in table else None
    description = str(table.get("description", ""))
    return Suite(scenarios, _policies(table, folder), description, defaults, budget)


def checked_budget(points: Any, runs: Any) -> Budget:
    points = validate.whole("budget", points, least=3, most=10_000)
    return Budget(points, validate.whole("tuning_runs", runs, most=MAX_RUNS))


def _budget(table: Any) -> Budget:
    _check_fields(table, ("budget", "runs"), "[tuning]")
    if len(table) < 2:
        raise FMABError("[tuning] needs both budget and runs")
    return checked_budget(table["budget"], table["runs"])


def _tuned(table: Any, policies: dict[str, str]) -> dict[str, str]:
    _check_fields(table, tuple(policies), "a scenario's tuned table, which is for its policies")
    for label, spec in table.items():
        if not isinstance(spec, str) or parse_spec(spec)[0] != parse_spec(label)[0]:
            raise FMABError(f"tuned gives {label} the value {spec!r}, which is no spec of it")
    return dict(table)


def _check_fields(table: Any, known: tuple[str, ...], where: str) -> None:
    if not isinstance(table, dict):
        raise FMABError(f"{where} must be a table, not {table!r}")
    for key in table:
        if key not in known:
            raise unknown_name("field", key, known, f"in {where}")


def _policies(table: dict[str, Any], folder: Path, key: str = "policies") -> dict[str, str] | None:
    specs = table.get(key)
    if specs is None:
        return None
    if not (specs and isinstance(specs, list) and all(isinstance(spec, str) for spec in specs)):
        raise FMABError(f"{key} must be a list of specs, not {specs!r}")
    return {spec: _beside(folder, spec) for spec in specs}


def _beside(folder: Path, spec: Any) -> Any:
    """Make a spec that starts with a file's name point to that file next to the suite."""
    if not isinstance(spec, str):
        return spec
    file = parse_spec(spec)[0].partition(":")[0]
    return str(folder / spec) if Path(file).suffix and (folder / file).is_file() else spec
