"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fmab_gym._utils.specs import NUMBER_LISTS, parse_numbers

Policies = Annotated[
    list[str] | None,
    Option(
        "--policy",
        metavar="SPEC",
        help="A name, file.py:Class, module:Class or a model's path, then ,key=value pairs. "
        "Repeat for more. Default: fed-ucb-ue, gossip-ucb and pf-ucb.",
    ),
]
Scenarios = Annotated[
    list[str] | None,
    Option(
        "--scenario",
        metavar="NAME",
        help="A name or file.py:function, then ,key=value pairs. Repeat for more. Default: model1.",
    ),
]
Suite = Annotated[str | None, Option(help="A suite's name or TOML file. Flags beat its values.")]
Tracks = Annotated[
    list[str] | None,
    Option("--track", metavar="NAME", help="Only this track of the suite. Repeat for more."),
]
Runs = Annotated[int | None, Option(help="Runs of each policy on each scenario. Default: 200.")]
Seed = Annotated[int | None, Option(help="The root seed, below 2^31. Default: 0.")]
Workers = Annotated[int | None, Option(help="Cores to use. Default: all.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Keep the runs and write a report here.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Save the figure as PNG, PDF or SVG.")]
Json = Annotated[bool, Option("--json", help="Print JSON records and nothing else.")]
RankBy = Annotated[
    str | None,
    Option(metavar="MEASURE", help="Rank on bits, worst_agent_regret or any other measure."),
]
Bound = Annotated[bool, Option(help="Draw the asymptotic rate in the figures of regret.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A folder made by --out.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]

_ENV_FLAGS: dict[str, tuple[Any, str]] = {
    "n_agents": (int, "N, for a drawn scenario."),
    "n_arms": (int, "M, for a drawn scenario."),
    "horizon": (int, "T. Default: 10000."),
    "sync_period": (str, "E, the rounds between broadcasts, or on-demand. Default: 10."),
    "upload_cost": (float, "What an upload costs, in units of regret."),
    "arm_sets": (str, "The arms that agents hold: random,size=K, or a mask such as 1,1,0;0,1,1."),
    "activity": (str, "The chance that an agent has a pull in a round, or each agent's."),
    "distribution": (str, "gaussian, bernoulli, student-t,df=3 or pareto,shape=3."),
    "noise": (str, "The rewards' deviation, or each agent's, as 1,1,2. Default: 1, or the data's."),
    "graph": (str, "complete, ring, path, star, grid, erdos-renyi,p=0.3 or a file of links."),
    "server": (bool, "Whether there is one. Without, policies that need it are skipped."),
    "alpha": (float, "Personalisation, from 0 (the global objective) to 1."),
    "weights": (str, "The agents' weights in the objective: 1,1,2; a matrix, 2,1;1,2; or size."),
    "loss": (float, "The chance that a message is lost."),
    "delay": (str, "The rounds that a message takes, geometric,mean=10 or uniform,low=0,high=9."),
    "link_failure": (float, "The chance that an edge is down in a round."),
    "absence": (str, "The chance, or each agent's, of being away for a block of --outage rounds."),
    "outage": (int, "The length of those blocks. Default: 1."),
    "liars": (int, "How many agents are false."),
    "attack": (str, "flip,strength=10 (the default), garble or file.py:function."),
    "message_bits": (int, "Round every message's values to 32 or 16 bits."),
    "changes": (int, "Draw the means again at this many evenly spaced rounds."),
    "change_rounds": (str, "Or after these rounds, as 1000,5000."),
    "objective": (str, "regret, or identify: name the best arm in the fewest pulls."),
    "delta": (float, "The chance of error that identify allows. Default: 0.05."),
    "warm_start": (bool, "Give each agent a free sample of each arm. Default: on."),
    "instance_seed": (int, "Hold the instance and graph fixed."),
    "shuffle_arms": (bool, "Permute the arms per instance. Default: on if drawn."),
    "signal": (str, "The training signal: global, regret or local."),
    "observe_broadcast": (bool, "Also put the broadcast in the observation."),
    "obs_dtype": (str, "native or float32, for learners. It changes no board."),
    "means": (str, "An agents x arms matrix: CSV, JSON, .xlsx, .npy, .parquet, .dta or .mat."),
    "header": (bool, "Whether the first row of --means holds the arms' labels."),
    "row_labels": (bool, "Whether the first column of --means holds the agents' labels."),
    "transpose": (bool, "Whether the rows of --means are the arms."),
    "data": (str, "A table with a row for each observation, or for each site and option."),
    "agent_column": (list[str], "The column of --data that names the agent. Repeat for more."),
    "arm_column": (list[str], "The column of --data that names the arm. Repeat for more."),
    "reward_column": (list[str], "The column of --data that holds the reward, or each arm's."),
    "success": (str, "The good one of that column's two outcomes."),
    "successes_column": (list[str], "Or the column of successes, for Bernoulli rewards."),
    "trials_column": (list[str], "With it, the column of trials."),
    "mean_column": (list[str], "Or the column of means, for Gaussian rewards."),
    "sd_column": (list[str], "With it, the column of standard deviations."),
    "count_column": (list[str], "With it, the column of counts."),
    "lower_is_better": (bool, "The values are costs, such as deaths or waiting times."),
    "ignore": (list[str], "Leave out the agent or arm with this label. Repeat for more."),
    "ignore_agent": (list[str], "The same, for an agent whose label is also an arm's."),
    "ignore_arm": (list[str], "The same, for an arm whose label is also an agent's."),
    "keep": (list[str], "Take this label as it is, though it looks like a summary or a count."),
    "missing": (str, "What an empty cell is: an error, or an arm that is unavailable."),
    "max_agents": (int, "Keep this many agents: those with the most data."),
    "min_samples": (int, "Keep the arms with this many observations at every agent."),
    "delimiter": (str, "The file's delimiter, or tab or space. Default: detected."),
    "decimal": (str, "The file's decimal mark, a point or a comma. Default: detected."),
    "encoding": (str, "The file's encoding. Default: UTF-8, or as its byte-order mark says."),
    "sheet": (str, "A workbook's sheet, a .zip's file or a MATLAB variable."),
    "skip_rows": (int, "Rows to ignore at the top of the file."),
}


def with_env_flags(command: Callable[..., None], /, **helps: str | None) -> Callable[..., None]:
    """Replace the command's `env` parameter by a flag for each env option.

    `helps` replace a flag's help or, as None, leave the flag out.
    """
    taken = {
        name: (kind, shown)
        for name, (kind, text) in _ENV_FLAGS.items()
        if (shown := helps.get(name, text))
    }

    @functools.wraps(command)
    def collect(**arguments: Any) -> None:
        flags = {name: arguments.pop(name, None) for name in _ENV_FLAGS}
        flags |= {name: parse_numbers(flags[name]) for name in (*NUMBER_LISTS, "sync_period")}
        command(**arguments, env={key: value for key, value in flags.items() if value is not None})

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "env"]
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(help=text, show_default=False)],
        )
        for name, (kind, text) in taken.items()
    ]
    vars(collect)["__signature__"] = inspect.Signature([*own, *flags])
    collect.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
    return collect
