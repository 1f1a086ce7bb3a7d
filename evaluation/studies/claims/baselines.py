"""The experiments of the other baselines' authors, as far as they can be run here.

Each experiment yields its cases, and `examine` joins the cases of each claim into one verdict.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from evaluation.board import Board
from evaluation.harness import evaluate
from evaluation.report import style
from evaluation.report.lettering import wrap_label
from evaluation.report.looks import SERIES_COLOURS
from evaluation.report.tables import Cell, Table, number_cell
from evaluation.report.text import format_amount
from evaluation.results.measures import FinishedRun
from evaluation.results.statistics import mean_interval
from evaluation.studies.claims.finding import (
    FAILS,
    HOLDS,
    INCONCLUSIVE,
    Finding,
    Verdict,
    combined,
    judge_match,
    tally,
)
from fmab_gym.arrays import Floats
from fmab_gym.network.message import Message
from fmab_gym.problem.graph import graph_from_edges
from policies.interface.policy import SuitabilityWarning

# The next two tables come from the result files beside the authors' code. Each pair is the mean and
# the standard deviation of 100 runs.
_AUTHORS_RUNS = 100
_MOM_REGRETS = {"linear": (15_471, 564), "doubling": (20_743, 1863)}
_WCPE_PULLS = {
    "heuristic": [(26_824, 7347), (19_588, 8023), (17_355, 6477), (18_132, 6141), (17_711, 6221)],
    "theoretical": [(87_919, 8678), (75_095, 7634), (78_334, 8023), (76_817, 11_009)],
}
_WCPE_ALPHAS = (0.4, 0.5, 0.6, 0.7, 0.8)  # The pulls above are listed in this order.
_WCPE_MEANS = [
    [0.061507, 0.128414, 0.445931, -0.036775, 0.030442, -0.389161],
    [-0.167801, 0.169833, -0.285735, 0.30114, 0.074296, -0.068353],
    [-0.501578, -0.145811, 0.00899, 0.28868, -0.17442, 0.030717],
]
_MOM_MEANS = np.array([0.4, *np.linspace(0.5, 0.85, 8), 0.95])
_MOM_BETA = 0.18865  # The authors count only the part of an arm's gap that exceeds this.
_MOM_CLIENTS = 89
_ODC_MESSAGES = {"on demand": 563, "without the flags": 629}
_ODC_ERROR = 6
_COOP_REGRETS = (1310, 1320, 1150, 1450)  # These were read by eye, one for each agent.
_COOP_READING_ERROR = 0.05
_UNSHUFFLED: dict[str, Any] = {"warm_start": False, "shuffle_arms": False}


class Case(NamedTuple):
    """One comparison of our result with a published one.

    Attributes:
        claim: The claim that this is a case of.
        name: What sets this case apart from the claim's others.
        ours: Our mean.
        other: The authors' figure, or the bound that ours should be below.
        verdict: Whether the claim holds in this case.
    """

    claim: str
    name: str
    ours: float
    other: float
    verdict: str


def examine(runs: int, **run_options: Any) -> Finding:
    """Run every experiment, and give a verdict on each claim."""
    # The experiments on graphs are slow, and test only a direction, so they get fewer runs.
    graph_runs = max(3, runs // 5)
    options = {"runs": runs} | run_options
    graph_options = {"runs": graph_runs} | run_options
    with warnings.catch_warnings(action="ignore", category=SuitabilityWarning):
        cases = [
            *_fed_mom_ucb(options),
            *_w_cpe(options),
            *_fed_elim(options),
            *_gse(graph_options),
            *_fed_exp3(graph_options),
            *_dducb(graph_options),
            *_resilient_ucb(graph_options),
            *_ucb_odc(options),
            *_coop_ucb2(options),
        ]

    claims = list(dict.fromkeys(case.claim for case in cases))
    verdicts = [_verdict_on(claim, cases) for claim in claims]
    rows = []
    for case in cases:
        numbers = [number_cell(case.ours), number_cell(case.other)]
        rows.append([Cell(case.claim), Cell(case.name), *numbers, Cell(case.verdict)])
    header = ["claim", "case", "ours", "the authors', or the bound", "verdict"]
    title = (
        f"The other baselines: {runs:,} runs a case, or {graph_runs:,} for a direction on a graph"
    )
    table = Table(title, header, rows, notes=[])
    return Finding("baselines", verdicts, table, _figure(claims, cases))


def _verdict_on(claim: str, all_cases: list[Case]) -> Verdict:
    """Join the verdicts of a claim's cases, and quote the first case as an example."""
    cases = [case for case in all_cases if case.claim == claim]
    verdicts = [case.verdict for case in cases]
    first = cases[0]
    example = f"{first.name}: {format_amount(first.ours)} against {format_amount(first.other)}"
    return Verdict(claim, combined(verdicts), f"{tally(verdicts, 'cases')}; {example}")


def _figure(claims: list[str], cases: list[Case]) -> Figure:
    """Draw each case's ratio of our result to the other, on a line for each claim."""
    ratios = [case.ours / case.other for case in cases]
    lines = [claims.index(case.claim) for case in cases]
    with style.new_figure(0.8 + 0.3 * len(claims)) as figure:
        axes = figure.subplots()
        axes.plot(ratios, lines, "o", color=SERIES_COLOURS[0], ms=4)
        axes.axvline(1, color="black", lw=0.8)
        axes.set_yticks(range(len(claims)), [wrap_label(claim, 50) for claim in claims])
        axes.set(xlabel="ours, over the authors' figure or the bound", xlim=(0, None))
        axes.invert_yaxis()
    return figure


def judge_agreement(ours: Floats, mean: float, deviation: float) -> str:
    """Judge our runs against the authors' mean and standard deviation.

    The claim holds if the means are within 3 combined standard errors, and fails beyond 4.
    """
    our_error = ours.std(ddof=1) / len(ours) ** 0.5
    their_error = deviation / _AUTHORS_RUNS**0.5
    distance = abs(ours.mean() - mean) / np.hypot(our_error, their_error)
    if distance <= 3:
        return HOLDS
    return FAILS if distance > 4 else INCONCLUSIVE


def judge_below(ours: Floats, bound: Floats) -> str:
    """Judge whether our values are below the bound's, by the 95% interval of their difference."""
    low, high = mean_interval(ours - bound)
    if high < 0:
        return HOLDS
    return FAILS if low > 0 else INCONCLUSIVE


def _agreement_case(claim: str, name: str, ours: Floats, published: tuple[int, int]) -> Case:
    """Compare our runs with a published mean and standard deviation."""
    mean, deviation = published
    return Case(claim, name, ours.mean(), mean, judge_agreement(ours, mean, deviation))


def _bound_case(claim: str, name: str, ours: Floats, bound: Floats) -> Case:
    """Compare our runs with a bound on each of them."""
    return Case(claim, name, ours.mean(), bound.mean(), judge_below(ours, bound))


def _match_case(claim: str, name: str, ours: Floats, published: float, error: float) -> Case:
    """Compare our runs with a published figure that is known to within `error`."""
    low, high = mean_interval(ours)
    verdict = judge_match(float(low), ours.mean(), float(high), published, error)
    return Case(claim, name, ours.mean(), published, verdict)


def _final_values(board: Board, measure: str = "regret") -> list[Floats]:
    """Return the runs' final values of a measure, for each entry of the board."""
    return [entry.final(measure) for entry in board.entries]


def _mom_clients(rng: np.random.Generator) -> Floats:
    """Draw the clients' means, which differ little from the global ones."""
    means: Floats = _MOM_MEANS + 0.01 * rng.standard_normal((_MOM_CLIENTS, len(_MOM_MEANS)))
    return means


def _mom_attack(message: Message) -> Floats:
    """Report a low mean for each arm within beta of the best, and a high one for the rest."""
    is_good = _MOM_MEANS.max() - _MOM_BETA <= _MOM_MEANS
    return np.where(is_good, 0.05, 0.95)


def _beta_regret(run: FinishedRun) -> float:
    """Return a run's regret as Fed-MoM-UCB's authors count it, with beta taken off each gap."""
    gaps = np.maximum(0, _MOM_MEANS.max() - _MOM_MEANS - _MOM_BETA)
    return float((run.counts * gaps).sum())


def _fed_mom_ucb(options: dict[str, Any]) -> Iterator[Case]:
    """Compare Fed-MoM-UCB's regret under attack with its authors', for both kinds of phase."""
    specs = [f"fed-mom-ucb,liar_share=0.2,sigma_c=0.01,phases={kind}" for kind in _MOM_REGRETS]
    board = evaluate(
        specs,
        _mom_clients,
        measures={"beta": _beta_regret},
        noise=0.5,
        horizon=50_000,
        liars=16,
        attack=_mom_attack,
        **_UNSHUFFLED,
        **options,
    )
    claim = "Fed-MoM-UCB gives its authors' regret"
    for kind, ours in zip(_MOM_REGRETS, _final_values(board, "beta"), strict=True):
        yield _agreement_case(claim, f"{kind} phases", ours, _MOM_REGRETS[kind])


def _w_cpe(options: dict[str, Any]) -> Iterator[Case]:
    """Compare the pulls that W-CPE takes with its authors', for each threshold and alpha."""
    for threshold, published_pulls in _WCPE_PULLS.items():
        claim = f"W-CPE takes its authors' pulls, {threshold}"
        for alpha, published in zip(_WCPE_ALPHAS, published_pulls, strict=False):
            board = evaluate(
                f"w-cpe,threshold={threshold}",
                alpha=alpha,
                means=_WCPE_MEANS,
                objective="identify",
                delta=0.1,
                horizon=10**7,
                **options,
            )
            (ours,) = _final_values(board, "pulls")
            yield _agreement_case(claim, f"alpha={alpha}", ours, published)


def _fed_elim(options: dict[str, Any]) -> Iterator[Case]:
    """Compare FedElim's pulls with those of FedElim0, which uploads in every round."""
    # Each of three agents has a best arm of its own, and the fourth arm is the best on average.
    means = np.column_stack([0.1 + 0.8 * np.eye(3), np.full(3, 0.5)])
    claim = "FedElim takes at most twice FedElim0's pulls"
    for power in (1, 3, 5):
        board = evaluate(
            ["fed-elim", "fed-elim,uploads=always"],
            delta=np.exp(-power),
            means=means,
            objective="identify",
            horizon=10**6,
            **_UNSHUFFLED,
            **options,
        )
        fed_elim, fed_elim0 = _final_values(board, "pulls")
        yield _bound_case(claim, f"delta=e^-{power}", fed_elim, 2 * fed_elim0)


def _sparse_loss_options(n_arms: int) -> dict[str, Any]:
    """Return the env options of 16 agents that each suffer a Bernoulli loss half of the time.

    The arms' mean losses then run evenly from 0 to 1. The other half of the time there is no loss.
    """
    means = np.tile(1 - np.linspace(0, 1, n_arms) / 2, (16, 1))
    return {"means": means, "distribution": "bernoulli", "warm_start": False, "shuffle_arms": True}


def _gse(options: dict[str, Any]) -> Iterator[Case]:
    """Compare GSE's regret at two probabilities p that a link works."""
    scenarios = {"p=0.9": {"link_failure": 0.1}, "p=0.3": {"link_failure": 0.7}}
    claim = "GSE has less regret at p = 0.9 than at 0.3"
    for graph in ("complete", "grid"):
        board = evaluate("gse", scenarios, graph=graph, **_sparse_loss_options(5), **options)
        good_links, bad_links = _final_values(board)
        yield _bound_case(claim, graph, good_links, bad_links)


def _fed_exp3(options: dict[str, Any]) -> Iterator[Case]:
    """Compare FedExp3's regret in the second half of a run with that in the first."""
    horizon = 3000
    claim = "FedExp3 adds less regret in its second half"
    env_options = _sparse_loss_options(20)
    for graph in ("complete", "grid"):
        (entry,) = evaluate(
            "fed-exp3", graph=graph, horizon=horizon, **env_options, **options
        ).entries
        regret = entry.curve("regret")
        first_half = regret[:, np.searchsorted(entry.scenario.rounds, horizon // 2)]
        second_half = regret[:, -1] - first_half
        yield _bound_case(claim, graph, second_half, first_half)


def _dducb(options: dict[str, Any]) -> Iterator[Case]:
    """Compare DDUCB with agents that learn alone, on two graphs of 100 identical agents."""
    means = np.tile([1] + [0.8] * 16, (100, 1))
    claim = "DDUCB is ahead of UCB with no sharing"
    for graph in ("ring", "grid"):
        board = evaluate(["dducb", "local-ucb"], means=means, graph=graph, **options)
        dducb, alone = _final_values(board)
        yield _bound_case(claim, f"{graph} of 100", dducb, alone)


def _resilient_ucb(options: dict[str, Any]) -> Iterator[Case]:
    """Compare Resilient UCB with UCB1, where one of ten agents swaps the best two arms' means."""
    ucb1_spec = "local-ucb,sigma=1"
    board = evaluate(
        ["resilient-ucb", ucb1_spec],
        liars=1,
        attack=lambda _: [0.4, 0.5, 0.4, 0.3],
        means=np.tile([0.5, 0.45, 0.4, 0.3], (10, 1)),
        distribution="bernoulli",
        **options,
    )
    resilient, ucb1 = _final_values(board)
    yield _bound_case("Resilient UCB is ahead of UCB1, with a liar", "10 agents", resilient, ucb1)


def _ucb_odc(options: dict[str, Any]) -> Iterator[Case]:
    """Compare UCB-ODC's messages with those in its paper's third experiment.

    The paper does not print its means, but the counts do not depend on them.
    """
    board = evaluate(
        ["ucb-odc", "ucb-odc,on_demand=false"],
        means=np.tile(np.linspace(0.1, 0.9, 16), (10, 1)),
        distribution="bernoulli",
        activity=[1] + [0.001] * 9,
        horizon=80_000,
        **_UNSHUFFLED,
        **options,
    )
    claim = "UCB-ODC sends its authors' number of messages"
    for name, ours in zip(_ODC_MESSAGES, _final_values(board, "messages"), strict=True):
        yield _match_case(claim, name, ours, _ODC_MESSAGES[name], _ODC_ERROR)


def _same_means(rng: np.random.Generator) -> Floats:
    """Draw ten means, which four agents share."""
    return np.tile(rng.normal(75, 25, 10), (4, 1))


def _coop_ucb2(options: dict[str, Any]) -> Iterator[Case]:
    """Compare each agent's regret under coop-UCB2 with Figure 1a of the CDC 2016 paper."""
    triangle_with_tail = graph_from_edges(4, [(0, 1), (0, 2), (1, 2), (2, 3)])
    # Each run draws new means, so the regret varies widely, and the runs are short.
    options = options | {"runs": 20 * options["runs"]}
    board = evaluate(
        "coop-ucb2,gamma=1,eta=0",
        _same_means,
        graph=triangle_with_tail,
        noise=30,
        horizon=500,
        **_UNSHUFFLED,
        **options,
    )
    (entry,) = board.entries
    claim = "coop-UCB2 gives its authors' figure"
    for agent, published in enumerate(_COOP_REGRETS):
        ours = entry.agent_regret[:, agent]
        yield _match_case(claim, f"agent {agent}", ours, published, _COOP_READING_ERROR * published)
