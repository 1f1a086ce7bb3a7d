"""The commands that work on a single policy: `fmab check`, `trace` and `train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from evaluation.cli import options, output
from fmab_gym._utils.errors import FMABError

# `fmab train` has no flags for these env options.
_NOT_FOR_TRAINING = (
    "alpha weights arm_sets missing objective delta signal observe_broadcast obs_dtype shuffle_arms"
).split()
_LARGEST_TRAINING_SEED = 2**32 - 1  # Stable-Baselines3 seeds NumPy's legacy generator with it.


@options.with_env_flags
def check(
    spec: Annotated[
        str, Argument(metavar="SPEC", help="The policy, written as for fmab run --policy.")
    ],
    *,
    scenario: Annotated[str | None, Option(help="The scenario to check it on.")] = None,
    env: dict[str, Any],
) -> None:
    """Check that a policy is valid, repeatable and federated. The exit status is 1 if it is not."""
    from evaluation.run.plan import plan_scenario
    from policies import PolicyCheckError, make_policy
    from policies.check.checks import check_alone

    setting = plan_scenario(None, {"scenario": scenario} | env).setting
    try:
        report = check_alone(make_policy(spec), setting, quick=False)
    except PolicyCheckError as failure:
        print(f"{spec}: {failure}")
        raise Exit(1) from None
    print(f"{spec}: {report}")


@options.with_env_flags
def trace(
    spec: Annotated[str | None, Argument(metavar="SPEC", help="The policy to replay.")] = None,
    *,
    policy: Annotated[
        str | None, Option(metavar="SPEC", help="The policy, if it is not given as the argument.")
    ] = None,
    scenario: Annotated[str | None, Option(help="The scenario. Default: model1.")] = None,
    seed: Annotated[int, Option(help="The run's seed, as a board's runs list it.")] = 0,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write pulls.csv, messages.csv and the figure here."),
    ] = None,
    plot: options.Plot = None,
    env: dict[str, Any],
) -> None:
    """Replay one run, and show who pulled what and who sent what when.

    Without --out or --plot, the figure goes to trace.png.
    """
    import evaluation

    if (spec is None) == (policy is None):
        raise FMABError("name one policy, as in: fmab trace fed-ucb-ue")
    if not plot and not out:
        plot = Path("trace.png")
    output.prepare_figure_file(plot)
    if out:
        output.prepare_figure_file(out / "trace.png")

    with output.results_only_on_stdout():
        run = evaluation.trace(spec or policy, seed, scenario=scenario, **env)

    print(run, flush=True)
    if len(run.messages) > 0:
        print(run.messages.to_string(index=False, max_rows=20), flush=True)
    output.save_study("trace", run.plot(), out, plot, pulls=run.pulls, messages=run.messages)


def _with_training_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the env flags that training takes, with help that gives training's own defaults."""
    left_out = dict.fromkeys(_NOT_FOR_TRAINING)  # Their help is None.
    return options.with_env_flags(
        command,
        horizon="The number of rounds, T. Default: drawn for each episode, from 1,000 to 30,000.",
        upload_cost="What an upload costs. Default: drawn for each episode.",
        sync_period="Learn on a broadcast of this period. Default: on-demand.",
        **left_out,
    )


@_with_training_flags
def train(
    *,
    out: Annotated[
        Path,
        Option(metavar="PATH", help="Save plain weights here, or SB3's zip if it ends in .zip."),
    ],
    scenario: Annotated[
        list[str] | None,
        Option(
            help="A scenario to train on. Repeat for more. Default: random means of any spread."
        ),
    ] = None,
    steps: Annotated[int, Option(help="The number of training steps.")] = 15_000_000,
    seed: Annotated[int, Option(help="The training seed.")] = 0,
    env: dict[str, Any],
) -> None:
    """Train a policy that chooses arms and when to report, for --policy PATH."""
    from evaluation.run.plan import plan_scenario
    from evaluation.run.progress import progress_bar
    from evaluation.run.provenance import command_for, library_versions
    from evaluation.studies.figures import learning_figure
    from fmab_gym._utils import validate
    from policies.learning import training
    from policies.learning.task import Task

    steps = validate.whole("steps", steps)
    seed = validate.whole("seed", seed, least=0, most=_LARGEST_TRAINING_SEED)
    # With no --scenario there is one setting, from the other flags and the defaults.
    specs: list[Any] = list(scenario) if scenario else [None]
    settings = [plan_scenario(None, env | {"scenario": spec}).setting for spec in specs]
    has_means = bool(scenario) or "means" in env or "data" in env
    task = Task(settings, env, has_means)

    output.prepare_file(out)
    curve_path = out.with_name(f"{out.stem}-learning-curve.png")
    output.prepare_figure_file(curve_path)

    with progress_bar("steps", steps, visible=True) as meter:
        model, curve = training.train(task, steps, seed, meter.advance)

    # The file records only its own name, and not the folder that it was saved in.
    arguments = {"scenario": scenario, "steps": steps, "seed": seed} | env | {"out": out.name}
    provenance = {
        "command": command_for("train", "train", arguments),
        "seed": seed,
        "versions": library_versions(),
    }
    training.save_model(model, task, out, provenance)
    output.save_figure(learning_figure(curve), curve_path)

    next_command = command_for("run", "evaluate", {"policies": [out], "scenario": scenario} | env)
    print(f"saved {out}; evaluate it with: {next_command}")
