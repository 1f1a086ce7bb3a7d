"""Speed. Run `python benchmarks/speed.py [NAME...]` on an idle machine."""

import sys
import warnings
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
import numpy_agent
from batched_baselines import with_jax, with_numpy
from timing import (
    FMAB,
    command,
    draw_seconds,
    graph_for,
    median,
    run_chosen,
    seconds,
    show,
    time_ratio,
)

from evaluation import evaluate
from policies import Policy, SuitabilityWarning, make_policy, policy_names
from policies.harness_api.playing import fresh_copy
from policies.zoo import Fed1UCB, FedUCBUE

HORIZON, AGENTS = 10_000, 20
PHASED = ("pf-ucb", "fed1-ucb", "frugal-ucb")


class Greedy(Policy):
    def act(self, obs: Any, info: Any) -> Any:
        return np.full(self.problem.n_agents, info["broadcast"]["means"].argmax())


def play(policy: Any, runs: int = 100, workers: int = 1, **options: Any) -> Any:
    return evaluate(policy, "model2", runs=runs, workers=workers, progress=False, **options)


def further_run_seconds(policy: Any, few: int, many: int) -> float:
    """A further run's time, which leaves out the policy check."""
    short, long = (seconds(partial(play, policy, runs)) for runs in (few, many))
    return (long - short) / (many - few)


def show_speed(name: str, run_seconds: float, least: float | None = None) -> None:
    speed = HORIZON * AGENTS * median(draw_seconds, 3) / run_seconds
    show(f"{name}: {1000 * run_seconds:.1f} ms a run; agent-steps per draw", speed, least)


def zoo() -> None:
    show("one draw, ns", 1e9 * median(draw_seconds))
    for name in policy_names():
        runs = 200 if name in PHASED else 40
        job = partial(play, name, runs, graph=graph_for(name))
        show_speed(name, median(partial(seconds, job), 3) / runs, 1.5 if name in PHASED else None)


def users_agent() -> None:
    compiled = median(partial(further_run_seconds, numpy_agent.Compiled, 1, 41), 3)
    show_speed("a NumPy-style agent", compiled, least=0.15)
    plain = median(partial(further_run_seconds, numpy_agent.Plain, 1, 2), 1)
    show("compiled: times as fast as in plain Python", plain / compiled, least=40)
    for parent, runs in ((FedUCBUE, 41), (Fed1UCB, 401)):
        variant = type("Variant", (parent,), {"__module__": __name__})
        taken = median(partial(further_run_seconds, variant, 1, runs), 3)
        show_speed(f"a subclass of {parent.__name__}", taken)


def faults() -> None:
    options = {"loss": 0.1, "delay": 5, "link_failure": 0.1, "absence": 0.1, "outage": 100}
    for name in policy_names():
        if name == "central-ucb":
            continue
        # On a ring, since the messages of a complete graph would be all that is measured.
        policy = fresh_copy(make_policy(name), as_defined=True)
        graph = "ring" if policy.communication == "neighbours" else "complete"
        perfect = partial(play, policy, 10, graph=graph)
        faulty = partial(perfect, **options)
        show(
            f"{name}: time under faults over its definition's",
            time_ratio(faulty, perfect, 3),
            most=2,
        )


def users_kernel() -> None:
    spec = "examples/compiled_ucb.py:BroadcastUCB"
    show_speed("the example's kernel", median(partial(further_run_seconds, spec, 1, 401), 3))


def baselines() -> None:
    ours, numpy = partial(play, "fed-ucb-ue"), partial(with_numpy, 100, HORIZON)
    show("FedUCB-UE: times as fast as batched NumPy", time_ratio(numpy, ours), least=8)
    regrets = {"ours": ours().runs()["regret"].to_numpy(), "NumPy": numpy()}
    if find_spec("jax"):
        jax = with_jax(100, HORIZON)
        show("FedUCB-UE: times as fast as JAX (which uses all cores)", time_ratio(jax, ours))
        regrets["JAX"] = jax()
    for name, regret in regrets.items():
        print(f"  mean regret, {name}: {regret.mean():.0f} +- {regret.std() / 10:.0f}")


def closed_form() -> None:
    job = partial(evaluate, "pf-ucb", horizon=10**9, runs=100, workers=1, progress=False)
    show(
        "PF-UCB on model1 at T = 10^9: seconds a run", median(lambda: seconds(job) / 100, 1), most=1
    )


def envs() -> None:
    def steps(env: Any, actions: list[Any], repeats: int) -> None:
        env.reset(seed=0)
        for step in range(repeats):
            if env.step(actions[step % 2])[2] is True:
                env.reset()

    arms = np.arange(AGENTS) % 10
    ours = partial(steps, gym.make("FMAB-v0"), [arms, arms[::-1].copy()], 50_000)
    cartpole = partial(steps, gym.make("CartPole-v1"), [0, 1], 50_000)
    show("env.step over CartPole-v1's", time_ratio(ours, cartpole), most=2)
    batch = [np.tile(arms, (256, 1))] * 2
    native, sync = (
        partial(steps, gym.make_vec("FMAB-v0", 256, mode), batch, 200) for mode in (None, "sync")
    )
    show("256 envs: times as fast as SyncVectorEnv", time_ratio(sync, native), least=10)


def workers() -> None:
    for name, policy, runs in (("compiled", "fed-ucb-ue", 1000), ("Python", Greedy, 400)):
        one, two = (partial(play, policy, runs, count) for count in (1, 2))
        show(f"two workers over one, {name}, {runs} runs", time_ratio(one, two, 3), least=1.8)


def start_up() -> None:
    ours, theirs = (command(sys.executable, "-c", f"import {n}") for n in ("fmab_gym", "gymnasium"))
    show("import fmab_gym over import gymnasium", time_ratio(ours, theirs, 9), most=1.3)
    show("fmab --help, seconds", median(partial(seconds, command(FMAB, "--help")), 9), most=0.5)


if __name__ == "__main__":
    warnings.simplefilter("ignore", SuitabilityWarning)
    parts = (
        zoo,
        users_agent,
        users_kernel,
        faults,
        baselines,
        closed_form,
        envs,
        workers,
        start_up,
    )
    run_chosen({part.__name__: part for part in parts})
