"""`fmab check`, `fmab trace` and `fmab train`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from evaluation.cli import options, output
from fmab_gym._utils.errors import FMABError

_NOT_FOR_TRAINING = (
    "alpha weights arm_sets missing objective delta signal observe_broadcast obs_dtype shuffle_arms"
)


@options.with_env_flags
def check(
    spec: Annotated[str, Argument(metavar="SPEC", help="The policy, as for --policy.")],
    *,
    scenario: Annotated[str | None, Option(help="The scenario to check it on.")] = None,
    env: dict[str, Any],
) -> None:
    """Check that a policy is valid, repeatable and federated. Exit status 1 if it is not."""
    from evaluation.run.plan import plan_scenario
    from policies import PolicyCheckError, make_policy
    from policies.check.checks import check_alone

    setting = plan_scenario(None, {"scenario": scenario} | env).setting
    try:
        print(f"{spec}: {check_alone(make_policy(spec), setting, quick=False)}")
    except PolicyCheckError as failure:
        print(f"{spec}: {failure}")
        raise Exit(1) from None


@options.with_env_flags
def trace(
    spec: Annotated[str | None, Argument(metavar="SPEC", help="The policy.")] = None,
    *,
    policy: Annotated[str | None, Option(metavar="SPEC", help="The same, as a flag.")] = None,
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
    plot = plot or (None if out else Path("trace.png"))
    output.check_target(plot)
    output.check_target(out and out / "trace.png")
    with output.results_only_on_stdout():
        run = evaluation.trace(spec or policy, seed, scenario=scenario, **env)
    print(run, flush=True)
    if len(run.messages):
        print(run.messages.to_string(index=False, max_rows=20), flush=True)
    output.save_study("trace", run.plot(), out, plot, pulls=run.pulls, messages=run.messages)


@partial(
    options.with_env_flags,
    horizon="T. Default: drawn for each episode, from 1,000 to 30,000.",
    upload_cost="What an upload costs. Default: drawn for each episode.",
    sync_period="Learn on a broadcast of this period. Default: on-demand.",
    **dict.fromkeys(_NOT_FOR_TRAINING.split()),
)
def train(
    *,
    out: Annotated[
        Path, Option(metavar="PATH", help="Plain weights, or SB3's zip if it ends in .zip.")
    ],
    scenario: Annotated[
        list[str] | None, Option(help="Repeat for more. Default: means of any spread.")
    ] = None,
    steps: Annotated[int, Option(help="Training steps.")] = 15_000_000,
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

    steps, seed = validate.whole("steps", steps), validate.whole("seed", seed, 0, 2**32 - 1)
    specs: list[Any] = [*(scenario or [])] or [None]
    settings = [plan_scenario(None, env | {"scenario": spec}).setting for spec in specs]
    task = training.Task(settings, env, has_means=bool(scenario or env.keys() & {"means", "data"}))
    output.check_target(out, suffixes=None)
    curve_path = out.with_name(f"{out.stem}-learning-curve.png")
    output.check_target(curve_path)
    with progress_bar("steps", steps, True) as meter:
        model, curve = training.train(task, steps, seed, meter.advance)
    request = {"scenario": scenario, "steps": steps, "seed": seed} | env | {"out": out.name}
    provenance = {
        "command": command_for("train", "train", request),
        "seed": seed,
        "versions": library_versions(),
    }
    training.save_model(model, task, out, provenance)
    output.save_figure(learning_figure(curve), curve_path)
    hint = command_for("run", "evaluate", {"policies": [out], "scenario": scenario} | env)
    print(f"saved {out}; evaluate it with: {hint}")
