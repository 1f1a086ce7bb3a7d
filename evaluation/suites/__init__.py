"""Suites: benchmark definitions as plain data. A published suite never changes."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from evaluation.results.tuned import Budget
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.limits import MAX_RUNS
from fmab_gym._utils.specs import listed, parse_spec
from fmab_gym.data.opening import File, opened
from fmab_gym.options.setting import OPTIONS

_FOLDER = Path(__file__).resolve().parent
_FIELDS = ("name", "description", "runs", "seed", "policies", "tuning", "options", "scenarios")
_SCENARIO_FIELDS = (
    *("name", "track", "anchor", "policies", "more_policies", "space", "tuned"),
    *OPTIONS,
)
_PATH_OPTIONS = ("means", "data", "graph", "scenario", "attack")

Space: TypeAlias = dict[str, dict[str, Any]]  # It holds each policy's ranges, by parameter.


@dataclass(frozen=True)
class SuiteScenario:
    name: str | None
    options: dict[str, Any]
    policies: dict[str, str] | None = None  # by label; in place of the suite's
    tuned: dict[str, str] = field(default_factory=dict)  # the spec that was chosen for each label
    track: str | None = None
    anchor: str | None = None  # The track's scores are relative to this policy here.
    space: Space = field(default_factory=dict)  # These ranges beat those that policies declare.


@dataclass(frozen=True)
class Suite:
    scenarios: list[SuiteScenario]
    policies: dict[str, str] | None = None
    description: str = ""
    defaults: dict[str, int] = field(default_factory=dict)  # runs and seed
    budget: Budget | None = None
    built_in: str | None = None  # This is its name, if it comes with the package.

    @property
    def is_tuned(self) -> bool:
        """Whether it states a budget for tuning, or has tuned settings."""
        return self.budget is not None or any(each.tuned for each in self.scenarios)

    def policies_on(self, scenario: SuiteScenario) -> dict[str, str]:
        """Return the specs, by label, that the suite lists for one of its scenarios."""
        return scenario.policies or self.policies or {}

    @property
    def tracks(self) -> list[str]:
        return list(dict.fromkeys(each.track for each in self.scenarios if each.track))

    def chosen_tracks(self, tracks: Any = None) -> list[str]:
        """Return the names of one track or several, or else of all, in the suite's order."""
        return replace(self, scenarios=self.chosen(tracks)).tracks

    def chosen(self, tracks: Any = None, names: Any = None) -> list[SuiteScenario]:
        """Return the scenarios of one track or several, or those of them that have these names."""
        scenarios = self.scenarios
        if tracks is not None:
            if not self.tracks:
                raise FMABError(f"this suite has no tracks, so it has no track {tracks!r}")
            wanted = [validate.choice("track", each, self.tracks) for each in listed(tracks)]
            scenarios = [each for each in scenarios if each.track in wanted]
        if names is not None:
            by_name = {each.name: each for each in scenarios if each.name}
            kind = f"scenario of this {'suite' if tracks is None else 'track'}"
            scenarios = [by_name[validate.choice(kind, each, by_name)] for each in listed(names)]
        if not scenarios:
            raise FMABError("the list of tracks or scenarios is empty")
        return scenarios


def built_in_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def load_suite(name: str | Path) -> Suite:
    known = built_in_suites()
    path = known.get(str(name), Path(name))
    if not (path.suffix or path.exists()):
        raise unknown_name("suite", name, known)
    text = opened(File(path, options_are=None)).text()
    try:
        suite = _parse(tomllib.loads(text), path.parent)
    except (tomllib.TOMLDecodeError, FMABError) as error:
        raise FMABError(f"{path}: {error}") from error
    return replace(suite, built_in=path.stem) if path.resolve() in known.values() else suite


def _parse(table: dict[str, Any], folder: Path) -> Suite:
    _check_fields(table, _FIELDS, "the suite")
    shared = table.get("options", {})
    _check_fields(shared, OPTIONS, "[options]")
    tables = table.get("scenarios")
    if not isinstance(tables, list) or not tables:
        raise FMABError("a suite needs at least one [[scenarios]] table")
    budget = _budget(table["tuning"]) if "tuning" in table else None
    shared_space = _space(table.get("tuning", {}).get("space", {}), _all_policies(table))
    scenarios = [_scenario(given, table, shared_space, folder) for given in tables]
    least = {"runs": 1, "seed": 0}
    defaults = {key: validate.whole(key, table[key], least[key]) for key in least if key in table}
    description = str(table.get("description", ""))
    return Suite(scenarios, _policies(table, folder), description, defaults, budget)


def _scenario(
    given: Any, suite: dict[str, Any], shared_space: Space, folder: Path
) -> SuiteScenario:
    """Read one [[scenarios]] table, and fill it in from the suite's own fields."""
    fields = {"scenario": given} if isinstance(given, str) else given
    _check_fields(fields, _SCENARIO_FIELDS, "[[scenarios]]")
    name = _text(fields, "name")
    options = suite.get("options", {}) | {key: fields[key] for key in fields if key in OPTIONS}
    if name and not options.keys() & {"scenario", "means", "data"}:
        options["scenario"] = name
    options |= {key: _beside(folder, options[key]) for key in _PATH_OPTIONS if key in options}

    own = _policies(fields, folder)
    if more := _policies(fields, folder, "more_policies"):
        own = (own or _policies(suite, folder) or {}) | more
    policies = own or _policies(suite, folder) or {}
    tuned = _tuned(fields.get("tuned", {}), policies)

    track = _text(fields, "track")
    anchor = _text(fields, "anchor")
    if track is not None and name is None:
        raise FMABError(f"each scenario of the track {track!r} needs a name")
    if anchor is not None and track is None:
        raise FMABError(f"the anchor {anchor} is for a track's score, so give its scenario a track")
    if anchor is not None and anchor not in policies:
        raise unknown_name("anchor", anchor, policies, "among its scenario's policies")

    own_space = _space(fields.get("space", {}), tuple(policies))
    space = {label: shared_space.get(label, {}) | own_space.get(label, {}) for label in policies}
    return SuiteScenario(name, options, own, tuned, track, anchor, space)


def _text(fields: dict[str, Any], key: str) -> str | None:
    value = fields.get(key)
    if not isinstance(value, str | None):
        raise FMABError(f"a scenario's {key} must be text, not {value!r}")
    return value


def _all_policies(suite: dict[str, Any]) -> tuple[str, ...]:
    """Return the label of every policy that the suite lists anywhere."""
    labels: dict[str, str] = {}
    for table in (suite, *suite["scenarios"]):
        if isinstance(table, dict):
            labels |= _policies(table, Path()) or {}
            labels |= _policies(table, Path(), "more_policies") or {}
    return tuple(labels)


def _space(table: Any, labels: tuple[str, ...]) -> Space:
    _check_fields(table, labels, "a space, which is for the listed policies")
    for label, ranges in table.items():
        if not isinstance(ranges, dict):
            raise FMABError(
                f"the space of {label} must be a table such as {{ width = [0.1, 2] }}, "
                f"not {ranges!r}"
            )
    return dict(table)


def checked_budget(points: Any, runs: Any) -> Budget:
    points = validate.whole("budget", points, least=3, most=10_000)
    return Budget(points, validate.whole("tuning_runs", runs, most=MAX_RUNS))


def _budget(table: Any) -> Budget:
    _check_fields(table, ("budget", "runs", "space"), "[tuning]")
    if not {"budget", "runs"} <= table.keys():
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
