"""Finding a suite's TOML file, and checking its fields as they are turned into a `Suite`.

docs/reference/suites.md describes the fields.
"""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluation.results.tuned import Budget
from evaluation.suites.definition import Space, Suite, SuiteScenario
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, unknown_name
from fmab_gym._utils.limits import MAX_RUNS
from fmab_gym._utils.specs import parse_spec
from fmab_gym.data.opening import File, unpack_file
from fmab_gym.options.setting import OPTIONS

_FOLDER = Path(__file__).resolve().parent
_FIELDS = ("name", "description", "runs", "seed", "policies", "tuning", "options", "scenarios")
_SCENARIO_FIELDS = ("name", "track", "anchor", "policies", "more_policies", "space", "tuned")
_TUNING_FIELDS = ("budget", "runs", "space")
_INSTANCE_OPTIONS = frozenset({"scenario", "means", "data"})
_PATH_OPTIONS = ("means", "data", "graph", "scenario", "attack")
_FEWEST_POINTS = 3
_MOST_POINTS = 10_000


def built_in_suites() -> dict[str, Path]:
    """Return the file of each suite that comes with the package, by the suite's name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def load_suite(name: str | Path) -> Suite:
    """Read the built-in suite of this name, or else the suite in the file at this path."""
    built_in = built_in_suites()
    path = built_in.get(str(name), Path(name))
    if not (path.suffix or path.exists()):
        raise unknown_name("suite", name, built_in)

    text = unpack_file(File(path, options_are=None)).text()
    try:
        suite = _parse_suite(tomllib.loads(text), path.parent)
    except (tomllib.TOMLDecodeError, FMABError) as error:
        raise FMABError(f"{path}: {error}") from error

    is_built_in = path.resolve() in built_in.values()
    return replace(suite, built_in=path.stem if is_built_in else None, path=path.resolve())


def checked_budget(points: Any, runs: Any) -> Budget:
    """Return a budget for tuning, or raise if either number is out of range."""
    points = validate.whole("budget", points, least=_FEWEST_POINTS, most=_MOST_POINTS)
    runs = validate.whole("tuning_runs", runs, most=MAX_RUNS)
    return Budget(points, runs)


def _parse_suite(table: dict[str, Any], folder: Path) -> Suite:
    """Turn a whole file's table into a suite. The files that it names are sought in `folder`."""
    _check_fields(table, _FIELDS, "the suite")
    shared_options = table.get("options", {})
    _check_fields(shared_options, OPTIONS, "[options]")
    scenario_tables = table.get("scenarios")
    if not isinstance(scenario_tables, list) or not scenario_tables:
        raise FMABError("a suite needs at least one [[scenarios]] table")

    budget = _parse_budget(table["tuning"]) if "tuning" in table else None
    policies = _parse_policies(table, "policies", folder)
    scenarios = [
        _parse_scenario(fields, shared_options, policies, folder) for fields in scenario_tables
    ]
    suite = Suite(
        scenarios,
        policies,
        description=str(table.get("description", "")),
        defaults=_parse_defaults(table),
        budget=budget,
    )
    return _with_shared_space(suite, table.get("tuning", {}).get("space", {}))


def _parse_defaults(table: dict[str, Any]) -> dict[str, int]:
    defaults = {}
    if "runs" in table:
        defaults["runs"] = validate.whole("runs", table["runs"], least=1)
    if "seed" in table:
        defaults["seed"] = validate.whole("seed", table["seed"], least=0)
    return defaults


def _parse_budget(table: Any) -> Budget:
    _check_fields(table, _TUNING_FIELDS, "[tuning]")
    if "budget" not in table or "runs" not in table:
        raise FMABError("[tuning] needs both budget and runs")
    return checked_budget(table["budget"], table["runs"])


def _parse_scenario(
    fields: Any,
    shared_options: dict[str, Any],
    shared_policies: dict[str, str] | None,
    folder: Path,
) -> SuiteScenario:
    """Read one [[scenarios]] table, and fill it in from what the suite gives to all of them."""
    if isinstance(fields, str):
        fields = {"scenario": fields}
    _check_fields(fields, (*_SCENARIO_FIELDS, *OPTIONS), "[[scenarios]]")

    name = _parse_text(fields, "name")
    options = shared_options | {key: fields[key] for key in fields if key in OPTIONS}
    if name and _INSTANCE_OPTIONS.isdisjoint(options):
        options["scenario"] = name
    for key in _PATH_OPTIONS:
        if key in options:
            options[key] = _resolve_file(folder, options[key])

    own_policies = _parse_policies(fields, "policies", folder)
    more_policies = _parse_policies(fields, "more_policies", folder)
    if more_policies:
        own_policies = (own_policies or shared_policies or {}) | more_policies
    policies = own_policies or shared_policies or {}
    tuned = _parse_tuned(fields.get("tuned", {}), policies)

    track = _parse_text(fields, "track")
    anchor = _parse_text(fields, "anchor")
    if track is not None and name is None:
        raise FMABError(f"each scenario of the track {track!r} needs a name")
    if anchor is not None and track is None:
        raise FMABError(f"the anchor {anchor} is for a track's score, so give its scenario a track")
    if anchor is not None and anchor not in policies:
        raise unknown_name("anchor", anchor, policies, "among its scenario's policies")

    space = _parse_space(fields.get("space", {}), tuple(policies))
    return SuiteScenario(name, options, own_policies, tuned, track, anchor, space)


def _with_shared_space(suite: Suite, table: Any) -> Suite:
    """Add the ranges under [tuning] to each scenario's. The scenario's own take precedence."""
    all_policies = dict(suite.policies or {})
    for scenario in suite.scenarios:
        all_policies |= suite.policies_on(scenario)
    shared_space = _parse_space(table, tuple(all_policies))

    scenarios = []
    for scenario in suite.scenarios:
        space = {
            label: shared_space.get(label, {}) | scenario.space.get(label, {})
            for label in suite.policies_on(scenario)
        }
        scenarios.append(replace(scenario, space=space))
    return replace(suite, scenarios=scenarios)


def _parse_text(fields: dict[str, Any], key: str) -> str | None:
    value = fields.get(key)
    if not isinstance(value, str | None):
        raise FMABError(f"a scenario's {key} must be text, not {value!r}")
    return value


def _parse_policies(table: dict[str, Any], key: str, folder: Path) -> dict[str, str] | None:
    """Return the specs that a table lists under `key`, each under its spelling in the file."""
    specs = table.get(key)
    if specs is None:
        return None
    is_list_of_text = isinstance(specs, list) and all(isinstance(spec, str) for spec in specs)
    if not (is_list_of_text and specs):
        raise FMABError(f"{key} must be a list of specs, not {specs!r}")
    return {spec: _resolve_file(folder, spec) for spec in specs}


def _parse_tuned(table: Any, policies: dict[str, str]) -> dict[str, str]:
    _check_fields(table, tuple(policies), "a scenario's tuned table, which is for its policies")
    for label, spec in table.items():
        if not isinstance(spec, str) or _name_in(spec) != _name_in(label):
            raise FMABError(
                f"tuned gives {label} the value {spec!r}, which is no spec of it: "
                f"start the value with {_name_in(label)}"
            )
    return dict(table)


def _parse_space(table: Any, labels: tuple[str, ...]) -> Space:
    _check_fields(table, labels, "a space, which is for the listed policies")
    for label, ranges in table.items():
        if not isinstance(ranges, dict):
            raise FMABError(
                f"the space of {label} must be a table such as {{ width = [0.1, 2] }}, "
                f"not {ranges!r}"
            )
    return dict(table)


def _check_fields(table: Any, known: tuple[str, ...], where: str) -> None:
    """Raise unless this is a table whose keys are all known. `where` names it in the message."""
    if not isinstance(table, dict):
        raise FMABError(f"{where} must be a table, not {table!r}")
    for key in table:
        if key not in known:
            raise unknown_name("field", key, known, f"in {where}")


def _resolve_file(folder: Path, spec: Any) -> Any:
    """Put `folder` before a spec that starts with the name of a file there, or leave it as is."""
    if not isinstance(spec, str):
        return spec
    file_name = _name_in(spec).partition(":")[0]
    if Path(file_name).suffix and (folder / file_name).is_file():
        return str(folder / spec)
    return spec


def _name_in(spec: str) -> str:
    name, _ = parse_spec(spec)
    return name
