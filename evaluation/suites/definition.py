"""The records that describe a suite and its scenarios."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from evaluation.results.tuned import Budget
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import as_list

# A search space maps a policy's label to the range of each of its parameters.
Space: TypeAlias = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class SuiteScenario:
    """One scenario of a suite.

    Attributes:
        name: Its label on a board, or None to take the label from its options.
        options: Its env options, including those that the suite gives to all its scenarios.
        policies: The specs that play here, by label, or None if the suite's policies do.
        tuned: The spec that tuning chose for each label.
        track: The track that it belongs to, if any.
        anchor: The label of the policy that the track's scores are relative to here.
        space: Ranges for tuning, which override those that the policies declare.
    """

    name: str | None
    options: dict[str, Any]
    policies: dict[str, str] | None = None
    tuned: dict[str, str] = field(default_factory=dict)
    track: str | None = None
    anchor: str | None = None
    space: Space = field(default_factory=dict)


@dataclass(frozen=True)
class Suite:
    """A list of scenarios, with the policies that play them and the rules for tuning.

    Attributes:
        scenarios: The scenarios, in the order of the file.
        policies: The specs, by label, for each scenario that lists none of its own.
        description: What `fmab list` says of the suite.
        defaults: Its `runs` and its `seed`, where it states them.
        budget: What each entry may spend on tuning, if the suite says.
        built_in: Its name, if it comes with the package.
        path: The absolute path of the file that it was read from, if any.
    """

    scenarios: list[SuiteScenario]
    policies: dict[str, str] | None = None
    description: str = ""
    defaults: dict[str, int] = field(default_factory=dict)
    budget: Budget | None = None
    built_in: str | None = None
    path: Path | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether it states a budget for tuning, or has tuned settings."""
        return self.budget is not None or any(scenario.tuned for scenario in self.scenarios)

    @property
    def tracks(self) -> list[str]:
        """The names of its tracks, in the order in which they first appear."""
        names = [scenario.track for scenario in self.scenarios if scenario.track]
        return list(dict.fromkeys(names))

    def policies_on(self, scenario: SuiteScenario) -> dict[str, str]:
        """Return the specs, by label, that the suite lists for one of its scenarios."""
        return scenario.policies or self.policies or {}

    def chosen_tracks(self, tracks: Any = None) -> list[str]:
        """Return the names of one track or several, or else of all, in the suite's order."""
        return replace(self, scenarios=self.chosen(tracks)).tracks

    def chosen(self, tracks: Any = None, names: Any = None) -> list[SuiteScenario]:
        """Return the scenarios that a user has picked.

        Args:
            tracks: A track or a list of them, or None for all.
            names: A name or a list of names among those tracks' scenarios, or None for all.
        """
        scenarios = self.scenarios
        if tracks is not None:
            if not self.tracks:
                raise FMABError(
                    f"this suite has no tracks, so it has no track {tracks!r}: leave the track out"
                )
            wanted = [validate.choice("track", track, self.tracks) for track in as_list(tracks)]
            scenarios = [scenario for scenario in scenarios if scenario.track in wanted]

        if names is not None:
            by_name = {scenario.name: scenario for scenario in scenarios if scenario.name}
            kind = "scenario of this suite" if tracks is None else "scenario of this track"
            scenarios = [by_name[validate.choice(kind, name, by_name)] for name in as_list(names)]

        if not scenarios:
            raise FMABError("the list of tracks or scenarios is empty: name at least one")
        return scenarios
