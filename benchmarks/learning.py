"""Learned policies. Run `python benchmarks/learning.py [NAME...]` on an idle machine."""

import re
import runpy
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch
from sb3_contrib import RecurrentPPO
from timing import run_chosen, seconds, show, time_ratio

import fmab_gym
from evaluation import evaluate
from policies import Policy, SB3Policy


class Recurrent(Policy):
    """The actor of a RecurrentPPO model, called as a user would call a network of their own."""

    batched = True

    def __init__(self, lstm: Any, head: Any) -> None:
        self.lstm, self.head = lstm, head

    def reset(self, problem: Any, seed: int | None = None) -> None:
        super().reset(problem, seed)
        self.memory = None

    @torch.no_grad()
    def act(self, obs: Any, info: Any) -> Any:
        features = torch.as_tensor(fmab_gym.arm_features(obs, self.problem, 1)).double()
        hidden, self.memory = self.lstm(features.reshape(1, self.n_rows, -1), self.memory)
        return self.head(hidden[0]).argmax(-1).numpy()


def own_model() -> None:
    sizes = {"lstm_hidden_size": 32, "net_arch": []}
    model = RecurrentPPO("MlpLstmPolicy", fmab_gym.sb3_vec_env(), policy_kwargs=sizes)
    theirs, network = SB3Policy(model), model.policy.double()
    own = Recurrent(network.lstm_actor, network.action_net)
    play = partial(evaluate, horizon=1000, loss=0.1, runs=100, workers=1, progress=False)
    ratio = time_ratio(partial(play, own), partial(play, theirs), 1)
    show("a batched policy with its check, over SB3Policy with the same network", ratio, most=2)


def first_example() -> None:
    page = (Path(__file__).parents[1] / "docs/learned-policies.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    show("the docs' first example, seconds", seconds(partial(exec, code, {})), most=120)


def own_loop() -> None:
    """Train the example with three seeds, and pair each result with its rivals on fresh runs."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/train_own_loop.py"))
    torch.set_num_threads(1)
    for seed in range(3):
        start = time.perf_counter()
        network = example["train"](seed)
        show(f"seed {seed}: seconds of training on one core", time.perf_counter() - start, most=300)
        board = example["compare"](network, runs=2000, seed=1)
        for row in board.summary().itertuples():
            show(f"  total regret of {row.policy}", row.total_regret)
        for row in board.versus("learned").itertuples():
            what = f"  learned less {row.other}: the upper end of its 95% interval"
            show(what, row.difference_high, most=0)


if __name__ == "__main__":
    run_chosen({"own_model": own_model, "first_example": first_example, "own_loop": own_loop})
