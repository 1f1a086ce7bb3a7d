"""The flags that several commands share.

Each alias below is the annotation from which Typer makes one flag, so a command declares the flag
as, for example, `runs: options.Runs = None`. The env's options are too many to repeat in that way.
A command takes them as one dict, `env`, and `with_env_flags` gives it a flag for each.

Most flags default to None, which means "not given". A suite or a scenario can then supply a value.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from fmab_gym._utils.specs import NUMBER_LISTS, parse_numbers

Policies = Annotated[
    list[str] | None,
    Option(
        "--policy",
        metavar="SPEC",
        help="A policy: a name, file.py:Class, module:Class or a model's path, then any "
        ",key=value pairs. Repeat for more. Default: fed-ucb-ue, gossip-ucb and pf-ucb.",
    ),
]
Scenarios = Annotated[
    list[str] | None,
    Option(
        "--scenario",
        metavar="NAME",
        help="A scenario: a name or file.py:function, then any ,key=value pairs. Repeat for more. "
        "Default: model1.",
    ),
]
Suite = Annotated[
    str | None, Option(help="A suite's name or TOML file. Flags override its values.")
]
Tracks = Annotated[
    list[str] | None,
    Option("--track", metavar="NAME", help="Use only this track of the suite. Repeat for more."),
]
Runs = Annotated[
    int | None, Option(help="The number of runs of each policy on each scenario. Default: 200.")
]
Seed = Annotated[int | None, Option(help="The root seed, below 2^31. Default: 0.")]
Workers = Annotated[int | None, Option(help="The number of cores to use. Default: all.")]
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


class _EnvFlag(NamedTuple):
    """The flag of one env option.

    Attributes:
        value_type: The type that Typer parses. A list makes the flag repeatable, and a bool gives
            it a --no- form.
        help: What --help says of it.
    """

    value_type: Any
    help: str


_ENV_FLAGS = {
    "n_agents": _EnvFlag(int, "The number of agents, N, for a drawn scenario."),
    "n_arms": _EnvFlag(int, "The number of arms, M, for a drawn scenario."),
    "horizon": _EnvFlag(int, "The number of rounds, T. Default: 10000."),
    "sync_period": _EnvFlag(str, "The rounds between broadcasts, E, or on-demand. Default: 10."),
    "upload_cost": _EnvFlag(float, "What an upload costs, in units of regret."),
    "arm_sets": _EnvFlag(
        str, "The arms that each agent may pull: random,size=K, or a mask such as 1,1,0;0,1,1."
    ),
    "activity": _EnvFlag(
        str, "The chance that an agent has a pull in a round, or a list with one for each agent."
    ),
    "distribution": _EnvFlag(
        str, "The law of the rewards: gaussian, bernoulli, student-t,df=3 or pareto,shape=3."
    ),
    "noise": _EnvFlag(
        str,
        "The rewards' standard deviation, or one for each agent, as in 1,1,2. Default: 1, or the "
        "data's.",
    ),
    "graph": _EnvFlag(
        str,
        "Which agents are neighbours: complete, ring, path, star, grid, erdos-renyi,p=0.3 or a "
        "file of links.",
    ),
    "server": _EnvFlag(
        bool, "Whether there is a server. Without one, policies that need it are skipped."
    ),
    "alpha": _EnvFlag(
        float, "The personalisation, from 0 (the global objective) to 1 (each agent's own)."
    ),
    "weights": _EnvFlag(
        str,
        "The agents' weights in the objective: a list such as 1,1,2, a matrix such as 2,1;1,2, or "
        "size to weigh by observations.",
    ),
    "loss": _EnvFlag(float, "The chance that a message is lost."),
    "delay": _EnvFlag(
        str, "The rounds that a message takes: a number, geometric,mean=10 or uniform,low=0,high=9."
    ),
    "link_failure": _EnvFlag(float, "The chance that an edge is down in a round."),
    "absence": _EnvFlag(
        str,
        "The chance that an agent is away for a block of --outage rounds, or a list with one for "
        "each agent.",
    ),
    "outage": _EnvFlag(int, "The number of rounds in a block of --absence. Default: 1."),
    "liars": _EnvFlag(int, "The number of agents that lie."),
    "attack": _EnvFlag(
        str, "What a liar does: flip,strength=10 (the default), garble or file.py:function."
    ),
    "message_bits": _EnvFlag(int, "Round every message's values to 32 or 16 bits."),
    "changes": _EnvFlag(int, "Draw the means again at this many evenly spaced rounds."),
    "change_rounds": _EnvFlag(str, "Draw the means again after these rounds, as in 1000,5000."),
    "objective": _EnvFlag(
        str, "The goal: regret, or identify to name the best arm in the fewest pulls."
    ),
    "delta": _EnvFlag(
        float, "The chance of error that --objective identify allows. Default: 0.05."
    ),
    "warm_start": _EnvFlag(bool, "Give each agent a free sample of each arm. Default: on."),
    "instance_seed": _EnvFlag(int, "Give every run the instance and the graph of this seed."),
    "shuffle_arms": _EnvFlag(
        bool, "Permute the arms of each instance. Default: on for a drawn scenario."
    ),
    "signal": _EnvFlag(str, "The training signal: global, regret or local."),
    "observe_broadcast": _EnvFlag(bool, "Also put the broadcast in the observation."),
    "obs_dtype": _EnvFlag(
        str, "The type of a learner's observations: native or float32. It changes no board."
    ),
    "means": _EnvFlag(
        str, "An agents x arms matrix: CSV, JSON, .xlsx, .npy, .parquet, .dta or .mat."
    ),
    "header": _EnvFlag(bool, "Whether the first row of --means holds the arms' labels."),
    "row_labels": _EnvFlag(bool, "Whether the first column of --means holds the agents' labels."),
    "transpose": _EnvFlag(bool, "Whether the rows of --means are the arms."),
    "data": _EnvFlag(str, "A table with a row for each observation, or for each agent and arm."),
    "agent_column": _EnvFlag(
        list[str], "The column of --data that names the agent. Repeat for more."
    ),
    "arm_column": _EnvFlag(list[str], "The column of --data that names the arm. Repeat for more."),
    "reward_column": _EnvFlag(
        list[str], "The column of --data that holds the reward. Repeat if each arm has its own."
    ),
    "success": _EnvFlag(str, "The good one of the two outcomes in --reward-column."),
    "successes_column": _EnvFlag(
        list[str], "The column of --data that counts successes, for Bernoulli rewards."
    ),
    "trials_column": _EnvFlag(
        list[str], "The column of --data that counts the trials behind --successes-column."
    ),
    "mean_column": _EnvFlag(
        list[str], "The column of --data that holds means, for Gaussian rewards."
    ),
    "sd_column": _EnvFlag(
        list[str], "The column of --data that holds the standard deviations of --mean-column."
    ),
    "count_column": _EnvFlag(
        list[str], "The column of --data that counts the observations behind --mean-column."
    ),
    "lower_is_better": _EnvFlag(bool, "Take the values as costs, such as deaths or waiting times."),
    "ignore": _EnvFlag(list[str], "Leave out the agent or arm with this label. Repeat for more."),
    "ignore_agent": _EnvFlag(
        list[str], "Leave out the agent with this label, where an arm has it too."
    ),
    "ignore_arm": _EnvFlag(
        list[str], "Leave out the arm with this label, where an agent has it too."
    ),
    "keep": _EnvFlag(
        list[str], "Take this label as it is, though it looks like a summary or a count."
    ),
    "missing": _EnvFlag(
        str, "What an empty cell is: error, or unavailable for an arm that its agent may not pull."
    ),
    "max_agents": _EnvFlag(int, "Keep this many agents: those with the most data."),
    "min_samples": _EnvFlag(int, "Keep the arms with this many observations at every agent."),
    "delimiter": _EnvFlag(str, "The file's delimiter, or tab or space. Default: detected."),
    "decimal": _EnvFlag(str, "The file's decimal mark, a point or a comma. Default: detected."),
    "encoding": _EnvFlag(
        str, "The file's encoding. Default: UTF-8, or as its byte-order mark says."
    ),
    "sheet": _EnvFlag(str, "Which sheet of a workbook, file of a .zip or MATLAB variable to read."),
    "skip_rows": _EnvFlag(int, "The number of rows to ignore at the top of the file."),
}
# Typer passes these flags on as text, which may hold a number, a list or a matrix.
_NUMERIC_TEXT_FLAGS = (*NUMBER_LISTS, "sync_period")


def with_env_flags(
    command: Callable[..., None], /, **help_overrides: str | None
) -> Callable[..., None]:
    """Return the command with a flag for each env option, in place of its `env` parameter.

    The command then gets the flags that the user gave as the dict `env`. For example,
    `--horizon 100 --noise 1,2` becomes `env={"horizon": 100, "noise": [1, 2]}`.

    Args:
        command: A function with a parameter called `env`.
        **help_overrides: By an option's name, another help for its flag, or None to leave it out.
    """

    @functools.wraps(command)
    def command_with_flags(**arguments: Any) -> None:
        env = {}
        for name in _ENV_FLAGS:
            value = arguments.pop(name, None)
            if name in _NUMERIC_TEXT_FLAGS:
                value = parse_numbers(value)
            if value is not None:
                env[name] = value
        command(**arguments, env=env)

    declared = inspect.signature(command).parameters.values()
    parameters = [parameter for parameter in declared if parameter.name != "env"]
    for name, flag in _ENV_FLAGS.items():
        help_text = help_overrides.get(name, flag.help)
        if help_text:
            parameters.append(_flag_parameter(name, flag.value_type, help_text))

    # Typer reads a command's flags from its signature and its annotations.
    vars(command_with_flags)["__signature__"] = inspect.Signature(parameters)
    command_with_flags.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return command_with_flags


def _flag_parameter(name: str, value_type: Any, help_text: str) -> inspect.Parameter:
    """Return the parameter from which Typer makes an optional flag."""
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[value_type | None, Option(help=help_text, show_default=False)],
    )
