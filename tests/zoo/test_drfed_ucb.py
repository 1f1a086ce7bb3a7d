import numpy as np
import pytest

from evaluation import evaluate
from helpers import play
from policies import PerAgentPolicy, SuitabilityWarning
from policies.zoo import DrFedUCB

N, M, T = 5, 3, 300
MEANS = np.random.default_rng(1).normal(size=(N, M))


def play_and_note_edges(sweeps, **options):
    """Return the pulls of a noise-free run, and each round's matrix of the edges that were up."""
    edges = np.zeros((T, N, N), bool)

    class Noting(DrFedUCB):
        compiled = False

        def talk(self, obs):
            edges[obs["time"], self.index, self.live_neighbours()] = True
            super().talk(obs)

    options |= {"means": MEANS, "noise": 0, "horizon": T, "server": False, "warm_start": False}
    actions, _, _ = play(PerAgentPolicy(Noting, sigma=0.5, sweeps=sweeps), **options)
    return actions, edges


def by_the_formulas(actions, edges, sweeps):
    """Return the arm that the paper's rule gives each agent after these pulls, or -1 for any."""
    expected = np.empty_like(actions)
    n, c, z = np.zeros((3, N, M))
    kept_x, kept_z = np.zeros((2, N, N, M))
    heard = np.eye(N, dtype=bool)
    for t in range(T):
        x = np.where(n > 0, MEANS, 0)
        arrives = (edges[t] | np.eye(N, dtype=bool))[:, :, None]
        kept_x = np.where(arrives, x, kept_x)
        kept_z = np.where(arrives, z, kept_z)
        heard |= edges[t]
        c = np.maximum(n, (edges[t][:, :, None] * c).max(axis=1))
        if t < sweeps * M:
            expected[t] = t % M
        else:
            a = (N - 1) / N**2 if t > sweeps * M else 0
            d = (1 - a * heard.sum(axis=1, keepdims=True)) / N
            z = a * kept_z.sum(axis=1) + d * kept_x.sum(axis=1)
            bounds = z + np.sqrt(96 * 0.5**2 * (N + 2) / N**3 * np.log(t + 1) / n)
            expected[t] = np.where((n <= c - M).any(axis=1), -1, bounds.argmax(axis=1))
        n[np.arange(N), actions[t]] += 1
    return expected


@pytest.mark.parametrize(
    ("sweeps", "options"),
    [(1, {}), (2, {"link_failure": 0.8}), (3, {"graph": "ring", "link_failure": 0.3})],
)
def test_its_pulls_follow_the_papers_formulas(sweeps, options):
    actions, edges = play_and_note_edges(sweeps, **options)
    expected = by_the_formulas(actions, edges, sweeps)
    is_ruled = expected >= 0
    assert is_ruled[sweeps * M :].sum() > 30
    assert (actions[is_ruled] == expected[is_ruled]).all()
    if options.get("graph") == "ring":  # There agents disagree, so some lag and pull at random.
        assert set(actions[~is_ruled]) == set(range(M))


def test_it_sends_four_rows_on_each_edge_that_is_up():
    options = {"n_agents": 4, "n_arms": 3, "horizon": 200, "server": False, "runs": 1}
    whole = evaluate("drfed-ucb", **options).runs().iloc[0]
    assert whole[["messages", "scalars"]].tolist() == [200 * 12, 200 * 12 * 12]
    failing = evaluate("drfed-ucb", link_failure=0.5, **options).runs().iloc[0]
    assert failing["scalars"] == 12 * failing["messages"]
    assert 0.4 < failing["messages"] / whole["messages"] < 0.6


def test_it_warns_that_it_is_biased_off_the_complete_graph():
    with pytest.warns(SuitabilityWarning, match="does not relay means"):
        evaluate("drfed-ucb", graph="ring", n_agents=5, horizon=20, runs=1)
