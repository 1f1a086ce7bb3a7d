"""What people write in NumPy compiles, and gives NumPy's results."""

import numpy as np
import pytest

from evaluation import evaluate
from helpers import plain_form, results
from like_numpy import listed
from policies import EVERYONE, SERVER, Agent, Server
from policies.kernels import kernel


def compiled_and_plain(expressions, *arguments):
    function = eval(f"lambda rng, a, b: ({', '.join(expressions)},)", {"np": np})
    ours, numpys = (f(np.random.default_rng(5), *arguments) for f in (kernel(function), function))
    for expression, one, other in zip(expressions, ours, numpys, strict=True):
        yield expression, np.asarray(one), np.asarray(other)


DRAWS = """
    rng.choice(7); rng.choice(1); rng.choice(a); rng.choice(7, 5); rng.choice(3, p=b)
    rng.choice(a, (2, 9), p=b); rng.choice(9, 6, False); rng.choice(3, 3, replace=False, p=b)
    rng.choice(20000, 500, False); rng.choice(20000, 50, False); rng.choice([4, 5], p=[0.3, 0.7])
    rng.normal(a, b); rng.normal(scale=b, size=(2, 3)); rng.normal(); rng.normal(1, 2, 3)
    rng.beta(1 + a, b); rng.gamma(a); rng.binomial(9, b); rng.integers(9); rng.integers(2, 9, 3)
    rng.integers(9, size=4); rng.random()
"""
REDUCTIONS = """
    a.mean(axis=0); a.mean(1); np.mean(a, axis=-1); a.max(axis=1, keepdims=True); a.T.min(0)
    b.sum(axis=1); b.mean(axis=0); a.std(axis=0, ddof=1); a[0, 0].var(ddof=1); (b > 4).any(axis=0)
    (b > 4).sum(axis=1); a.argmax(axis=2); np.median(b, axis=0); b[0].mean(axis=0)
    np.average(b, axis=0, weights=a[0, :, 0]); np.nanmean(a, 0); b.sum(keepdims=True)
"""


@pytest.mark.slow
def test_draws_are_numpys():
    parameters = np.array([0.5, 2, 7]), np.array([0.7, 0.2, 0.1])
    for expression, ours, numpys in compiled_and_plain(listed(DRAWS), *parameters):
        np.testing.assert_allclose(ours, numpys, rtol=1e-14, err_msg=expression, strict=True)


@pytest.mark.slow
def test_reductions_are_numpys():
    arrays = np.random.default_rng(0).random((2, 3, 4)), np.arange(12).reshape(3, 4) % 7
    for expression, ours, numpys in compiled_and_plain(listed(REDUCTIONS), *arrays):
        np.testing.assert_allclose(1.0 * ours, 1.0 * numpys, rtol=1e-13, err_msg=expression)
        assert (ours.dtype, ours.shape) == (numpys.dtype, numpys.shape), expression


class Averager(Server):
    def reset(self):
        self.rows = np.zeros((self.problem.n_agents, self.problem.n_arms))

    def mean(self, axis):
        return self.rows.mean(axis=axis)

    def receive(self, message):
        self.rows[message.sender] = message.values

    def talk(self, time):
        self.send(EVERYONE, self.mean(0))


class Thompson(Agent):
    communication, compiled = "server", True

    def make_server(self):
        return Averager()

    def reset(self):
        self.means = np.zeros(self.problem.n_arms)

    def talk(self, obs):
        self.send(SERVER, obs["means"])

    def receive(self, message, obs):
        self.means = message.values

    def act(self, obs, info):
        with np.errstate(divide="ignore"):
            deviations = np.minimum(9.0, 1 / np.sqrt(obs["counts"]))
            if self.uniform(1) < 0.1:
                return self.rng.choice(self.problem.n_arms)
        return self.argmax(self.rng.normal(self.means, deviations))


@pytest.mark.slow
def test_thompson_sampling_on_a_servers_average():
    options = {"n_agents": 3, "n_arms": 4, "horizon": 200, "warm_start": False}
    np.testing.assert_equal(results(Thompson, **options), results(plain_form(Thompson), **options))
    assert evaluate(Thompson, runs=1, **options).entries[0].ranked


def test_an_error_state_that_would_raise_is_refused():
    @kernel
    def strict(values):
        with np.errstate(all="raise"):
            return 1 / values

    with pytest.raises(Exception, match='compiles with "ignore" or "warn"'):
        strict(np.zeros(2))
