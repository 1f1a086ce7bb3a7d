"""A real scheduler and worker processes, on loopback."""

import json
import os
import socket
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from scipy import stats

from evaluation import evaluate, load, sweep
from evaluation.run import cluster
from evaluation.store.database import Store
from helpers import NOTEBOOK_KERNEL, ROOT, Follower


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as made,
    ):
        yield made


@pytest.mark.slow
def test_own_policies_and_data_give_the_local_numbers(client, cli, tmp_path):
    (tmp_path / "only_here.py").write_text("def best(means): return means.argmax()")
    (tmp_path / "mine.py").write_text(
        "import only_here, policies\nclass Mine(policies.Agent):\n"
        " def act(self, obs, info): return only_here.best(obs['means'])"
    )
    words = ("run", "--policy", "mine.py:Mine", "--policy", "frugal-ucb", "--json", "--runs", 9)
    words += ("--data", ROOT / "examples/made_up_shops.csv", "--horizon", 100)
    remote = cli(*words, "--scheduler", client.scheduler.address)
    assert json.loads(remote.out) == json.loads(cli(*words).out) and "18/18" in remote.err
    options = {"param": "E", "values": [2, 5], "runs": 4, "horizon": 50}
    pd.testing.assert_frame_equal(
        sweep("greedy", client=client, **options).table, sweep("greedy", **options).table
    )


@pytest.mark.slow
def test_a_compiled_agent_and_its_server_meet_the_same_faults(client):
    options = {"loss": 0.2, "delay": 2, "absence": 0.1, "liars": 1, "horizon": 60, "runs": 4}
    options |= {"attack": lambda message: -message.values, "distribution": stats.t(4)}
    specs = [f"{ROOT}/examples/event_triggered.py:FourBitUCB", "greedy"]
    remote, local = (evaluate(specs, client=each, **options).runs() for each in (client, None))
    pd.testing.assert_frame_equal(remote, local, check_exact=True)


@pytest.mark.slow
def test_a_killed_worker_loses_nothing_and_doubles_nothing(client, tmp_path, monkeypatch):
    client.wait_for_workers(2)
    victims, kept, real = list(client.run(os.getpid).values())[:1], [], Store.add_runs

    def keep_then_kill(store, keys, runs, *rest):
        real(store, keys, runs, *rest)
        kept.extend(run.seed for run in runs)
        if victims:
            psutil.Process(victims.pop()).kill()

    monkeypatch.setattr(Store, "add_runs", keep_then_kill)
    evaluate(Follower, runs=30, client=client, out=tmp_path)
    assert sorted(kept) == list(range(30))
    expected = evaluate({"Follower": "greedy"}, runs=30).runs()
    pd.testing.assert_frame_equal(load(tmp_path).runs(), expected, check_exact=True)


@pytest.mark.slow
def test_a_policys_error_comes_back(client):
    class Crashes(Follower):
        def act(self, obs, info):
            raise KeyError("oops")

    with pytest.raises(ValueError, match=r"'Crashes'.*round 1: KeyError"):
        evaluate(Crashes, runs=2, client=client)


@pytest.mark.slow
def test_another_version_is_refused(client, monkeypatch):
    client.wait_for_workers(2)
    monkeypatch.setattr("fmab_gym.__version__", "99")
    with pytest.raises(ValueError, match=r"worker at .* has fmab-gym version 0\..*version 99"):
        evaluate("greedy", runs=2, client=client)


@pytest.mark.slow
def test_an_unreachable_scheduler(cli):
    with socket.socket() as ours:  # bound but not listening, so connections are refused
        ours.bind(("127.0.0.1", 0))
        status, _, err = cli("run", "--scheduler", f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert status == 2 and "cannot reach a Dask scheduler" in err


@pytest.mark.slow
def test_a_redefined_kernel_reaches_the_workers(client):
    cells, regrets = {"__name__": "a_notebook"}, []
    for cell in (NOTEBOOK_KERNEL, "@kernel\ndef inner(): return 1"):
        exec(cell, cells)
        board = evaluate(cells["Compiled"], means=[[1, 0]], horizon=10, runs=4, client=client)
        regrets.append(set(board.runs()["regret"]))
    assert regrets == [{0}, {10}]


class Killer(Follower):
    def reset(self, problem, seed=None):
        super().reset(problem, seed)
        if seed == 5:
            os._exit(1)


@pytest.mark.slow
def test_a_policy_that_kills_its_worker_is_reported(client):
    with pytest.raises(ValueError, match="'Killer' killed its Dask worker"):
        evaluate(Killer, runs=8, horizon=20, client=client)


@pytest.mark.slow
def test_waiting_with_no_workers_is_said_each_time(monkeypatch):
    monkeypatch.setattr(cluster, "_RECOUNT_SECONDS", 0)
    sizes = iter([0, 0, 4, 0, 0])
    size = cluster.ClusterSize(
        SimpleNamespace(status="running", nthreads=lambda: {"a": next(sizes)})
    )
    with pytest.warns(UserWarning, match="no workers") as caught:
        assert [size.threads() for _ in range(5)] == [2, 2, 4, 2, 2]
    assert ["any more" in str(each.message) for each in caught] == [False, True]
