"""Each operation on the closed list gives NumPy's or Python's result, and so does any other."""

import contextlib
import itertools
import re

import numba
import numpy as np
import pytest

from fmab_gym._jit import like_numpy, supported
from fmab_gym._jit.reductions import REDUCTIONS
from fmab_gym._jit.sampling import DRAWS
from helpers import ROOT
from like_numpy import (
    assert_alike,
    assert_like_numpy,
    awkward_array,
    function_of,
    listed,
    plainly,
)
from policies.kernels import kernel

WIDE = ["float64", "int64", "bool"]
SMALL = ["uint8", "int32", "float32"]


@pytest.fixture
def delegated(monkeypatch):
    """The names of the functions that are compiled as calls to their library."""
    names = []
    real = like_numpy._call_library

    def spy(rewriter, operation):
        names.append(operation.ufunc or operation.function.name)
        return real(rewriter, operation)

    monkeypatch.setattr(like_numpy, "_call_library", spy)
    return names


def elementwise_calls(first, second):
    for name in sorted(supported.ELEMENTWISE):
        if name in ("power", "left_shift", "right_shift"):
            yield f"np.{name}({first}, 3)"
        else:
            yield f"np.{name}({', '.join([first, second][: getattr(np, name).nin])})"


OPERATORS = "+ - * / // % & | ^ < <= > >= == !=".split()
# Each product with a float shows a value in the middle of a fused loop.
WITH_PYTHONS_NUMBERS = """
    1.0 * (a + 1); 0.5 * (a - 1); 2 - a; a * 0.1; a == 0.1; a > 300; a // 3; a % 3; a / 300
    1.0 * -a; 1.0 * ~a; +a; 1.0 * a**3; np.abs(a) ** 0.5; a + True; (a > b) + (a < 2)
    a[0] - 1; a[0] * 3 + 1; -a[0]; ~a[0]; abs(a[0]); a[0] ** 2; a[0] >> 1; a[0] // 3; a[0] % 3
    (a[0] > 0) + (b[0] > 0) + (a[1] > 0); (len(a) > 1) + (len(a) > 3); a[0] == 0.1; a[0] in b
    a[:1].item() - 1; float(a[0] * 1) * 0.1; int(a[0] > 0) + int(a[1] > 0); int(a.argmax()) - 9
"""
MIXED = [("int8", "uint8"), ("bool", "float64"), ("float32", "int16"), ("uint16", "uint32")]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [*WIDE, *SMALL, "uint64"])
def test_elementwise_functions(dtype, delegated):
    calls = [*elementwise_calls("a", "b"), *elementwise_calls("a[0]", "b[0]")]
    if dtype == "uint64":  # numba cannot shift it by a signed integer.
        calls = [each for each in calls if "shift" not in each]
    assert_like_numpy(calls, dtype, dtype)
    assert dtype != "int64" or set(delegated) == {"power"}


@pytest.mark.slow
@pytest.mark.parametrize("dtypes", [*zip(WIDE + SMALL, WIDE + SMALL, strict=True), *MIXED], ids=str)
def test_operators(dtypes):
    on_arrays = [f"1.0 * (a {symbol} b)" for symbol in OPERATORS]
    # To divide one integer by zero is an error, which another test covers.
    on_numbers = [f"a[0] {symbol} b[0]" for symbol in OPERATORS if symbol not in ("//", "%")]
    assert_like_numpy([*on_arrays, *on_numbers, *listed(WITH_PYTHONS_NUMBERS)], *dtypes)


def cube_in_place(a):
    a **= 3
    return a


@pytest.mark.slow
def test_integers_keep_the_bits_that_a_float_would_lose():
    powers = "a**3; a[0] ** 3; np.power(a, 3); np.power(a[0], 3); a ** np.full(3, 3); a[0] ** a[2]"
    of_cubes = """
        c // 7; c % 7; np.floor_divide(c, 7); np.remainder(c[0], 7); np.square(a * 1001); c - 1
        np.abs(c); np.negative(c); np.sign(c) * c; np.maximum(c, 1); np.fmin(c, c[0]); c == c + 1
        np.floor(c); np.ceil(c); np.trunc(c); math.floor(c[0]); math.ceil(c[0]); round(c[0])
        int(c[0]); c.sum(); sum(c); np.nansum(c); np.cumsum(c); c.max(); np.nanmax(c); np.diff(c)
        np.clip(c, 0, c[0] - 1); np.where(a > 0, c, 1); np.append(c, 1); np.sort(c); max(c[0], 1)
        np.prod(np.full(3, a[0])); np.cumprod(np.full(3, a[0])); divmod(c[0], 7); np.ptp(c[::2])
        np.outer(a * a, a); np.arange(c[0], c[0] + 3); np.full_like(a, c[0]); np.full(2, c[0])
        c.reshape(1, 3).sum(axis=0); c.reshape(1, 3).max(axis=0); c.reshape(1, 3).prod(axis=0)
        np.searchsorted(np.sort(c), c + 1); np.array([c[0], c[0] + 1]).argmax()
    """
    a = np.array([2_000_003, -1_999_999, 3])
    expressions = [*listed(powers), *listed(of_cubes)]
    plain = function_of(expressions, "a, c")
    results = zip(expressions, kernel(plain)(a, a**3), plain(a, a**3), strict=True)
    for expression, ours, numpys in results:
        # As Python's numbers they are compared exactly, even if one has become a float.
        assert np.asarray(ours).tolist() == np.asarray(numpys).tolist(), expression
    assert kernel(cube_in_place)(a.copy()).tolist() == (a**3).tolist()


def update_in_place(a, b):
    added, scaled, divided, tested = a.copy(), a.copy(), a.copy(), a > b
    added += b
    scaled *= b[0]
    divided //= b
    divided %= a
    tested += a > 1
    tested |= b > 1
    a[0] += b[1]
    return added, scaled, divided, tested, a


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "int64", *SMALL])
def test_operators_in_place(dtype):
    compiled, rng = kernel(update_in_place), np.random.default_rng(0)
    for _ in range(150):
        a, b = awkward_array(rng, dtype, 6), awkward_array(rng, dtype, 6)
        ours, numpys = (plainly(f, a.copy(), b.copy()) for f in (compiled, update_in_place))
        assert_alike(ours, numpys, f"{a=}, {b=}")


# These only choose and move values, so they must be right to the last bit.
EXACT_FOR_ALL_TYPES = """
    np.zeros(3, a.dtype); np.ones((2, 2)); np.empty(3).shape; np.zeros_like(a); np.ones_like(a)
    np.empty_like(a).shape; np.array([a[0], a[1]]); np.asarray(a); a.astype(np.float64); a.copy()
    a.reshape(2, -1).T.ravel(); a.reshape((2, -1)).T.flatten(); a[:1].item(); np.nonzero(a)
    np.flatnonzero(a); np.full(3, a[0]); fill(b.copy(), a[0]); a.astype(np.bool_)
    a.min(); a.max(); np.amin(a); np.amax(a); a.argmin(); np.argmax(a); a.any(); np.all(a)
    [x for _, x in np.ndenumerate(a)]; [x.item() for x in np.nditer(a)]; list(np.ndindex(2, 3))
    np.finfo(np.float32).eps; np.iinfo(np.int8).max; np.zeros(1, np.dtype("i4"))
    a.reshape(2, -1).transpose()
    a[a > 1]; a[::-1]; a[np.flatnonzero(a)]; min(a[0], a[1]); max(a[0], a[1]); max(a); bool(a[0])
"""
EXACT_FOR_WIDE_TYPES = """
    np.count_nonzero(a); np.median(a); np.nanmedian(a); np.nanmin(a); np.nanmax(a); np.ptp(a)
    np.sort(a); np.argsort(a); a.argsort(kind="stable"); np.eye(2); np.concatenate((a, b))
    np.append(a, 0.5); np.arange(1, len(a), 3); np.where(a > b, a, 0); np.full_like(a, b[0])
    np.clip(a, b[0], b[1]); a.clip(b, None); sorted(a)
    np.argsort(a, kind="stable"); np.argsort(a, kind="mergesort")
    np.diff(a); np.outer(a, b); np.searchsorted(np.sort(a), b); np.isclose(a, b); np.cumprod(a[:4])
    np.isclose(a[0], b[0]); np.searchsorted(np.sort(a), b[0])
    sorted(range(40), key=lambda i: i % 3, reverse=True)
"""
BOUNDED_BY_NUMBERS = "np.clip(a, 0.5, 1.5); np.clip(a, None, 1); min(1, a[0], b[1]); max(a[0], 1)"
SUMS_FOR_ALL_TYPES = "a.sum(); np.mean(a)"
SUMS_FOR_WIDE_TYPES = """
    np.prod(a[:4]); np.average(a); a.std(); a.var(); np.cumsum(a); np.nansum(a); np.nanmean(a)
    np.nanstd(a); np.nanvar(a); sum(a); np.dot(1.0 * a, 1.0 * b); (1.0 * a) @ (1.0 * b)
"""
FUNCTIONS = EXACT_FOR_ALL_TYPES + EXACT_FOR_WIDE_TYPES + SUMS_FOR_ALL_TYPES + SUMS_FOR_WIDE_TYPES


@pytest.mark.slow
@pytest.mark.parametrize("dtype", WIDE + SMALL)
def test_functions_of_arrays(dtype, delegated):
    exact, sums = listed(EXACT_FOR_ALL_TYPES), listed(SUMS_FOR_ALL_TYPES)
    if dtype in WIDE:
        exact += listed(EXACT_FOR_WIDE_TYPES)
        sums += listed(SUMS_FOR_WIDE_TYPES)
        if dtype != "bool" or numba.version_info.short >= (0, 66):
            exact += listed(BOUNDED_BY_NUMBERS)
    assert_like_numpy(exact, dtype, dtype, is_exact=True)
    assert_like_numpy(sums, dtype, dtype)
    assert not delegated


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "bool", "uint8"])
def test_reductions_along_an_axis(dtype):
    calls = [
        f"np.{name}(a[:6].reshape(2, -1), axis={at % 2})" for at, name in enumerate(REDUCTIONS)
    ]
    assert_like_numpy([*calls, "a.std(ddof=1)", "np.nanvar(a, ddof=1)"], dtype, dtype)


OFF_THE_LIST = """
    np.argpartition(a, 1); np.percentile(a, 75); np.quantile(a, [0.25, 0.5]); np.median(a[:2])
    np.unique(a); np.round(a, 1); np.allclose(a, b); np.linspace(0, 1, 7); np.flip(a); sum(a)
    np.split(a, 2); np.broadcast_arrays(a, b[:1]); np.hypot(a, b); np.arange(0, 1, 0.1)
    np.searchsorted(np.sort(a), b[0], side="right"); np.sum(a, dtype=np.float64); np.roll(*(a, 1))
    np.linalg.slogdet(np.eye(2)); np.where(a > b, a, 0) - 1; 2 ** np.arange(3); math.atan(len(a))
"""


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "uint8"])
def test_what_is_off_the_list_gives_the_librarys_own_result(dtype, delegated):
    calls = [each for each in listed(OFF_THE_LIST) if dtype == "uint8" or each != "sum(a)"]
    assert_like_numpy(calls, dtype, dtype, is_exact=True)
    assert {"argpartition", "percentile", "slogdet", "atan"} <= set(delegated)


def test_the_librarys_errors_name_the_line():
    @kernel
    def powers(values):
        return values**-1

    line = powers.py_func.__code__.co_firstlineno + 2
    with pytest.raises(ValueError, match=f"test_supported.py, line {line}: Integers to negative"):
        powers(np.arange(3))


def test_the_librarys_errors_can_be_caught():
    @kernel
    def inverse(matrix):
        return np.linalg.inv(matrix)

    @kernel
    def corners(matrix):
        try:
            direct = np.linalg.inv(matrix)[0, 0]
        except Exception:
            direct = -1.0
        try:
            indirect = inverse(matrix)[0, 0]
        except Exception:
            indirect = -2.0
        return direct, indirect

    assert corners(np.zeros((2, 2))) == (-1, -2)
    assert corners(2 * np.eye(2)) == (0.5, 0.5)


NUMBERS = [0.0, 0.5, 1.0, 1.5, 2.5, -1.0, -2.5, 7.0, 800.0, 1e-300, np.nan, np.inf, -np.inf]
BUILTIN_CALLS = "int(x); float(x); bool(x); round(x); divmod(x, 0.7); min(x, y); max(x, y, 1.0)"


def outcome(function, *arguments):
    """Return the function's result, or None if it refuses the arguments."""
    with contextlib.suppress(ValueError, OverflowError):
        return plainly(function, *arguments)
    return None


@pytest.mark.slow
def test_math_and_built_in_functions_give_pythons_results_and_errors(delegated):
    calls = [f"math.{name}(x{', y' * (name == 'pow')})" for name in sorted(supported.MATH)]
    for call in calls + listed(BUILTIN_CALLS):
        plain = function_of([call], "x, y")
        compiled = kernel(plain)
        for pair in itertools.product(NUMBERS, repeat=2):
            ours, pythons = outcome(compiled, *pair), outcome(plain, *pair)
            assert (ours is None) == (pythons is None), (call, pair)
            assert_alike(ours or (), pythons or (), f"{call} with {pair}")
    assert not delegated


PARAMETERS = [0.0, 1e-12, 0.05, 0.3, 0.5, 1.0, 2.5, 40.0, 300.0, 1e19, -1.0, np.nan, np.inf]
LAWS = {
    **dict.fromkeys("normal laplace logistic gumbel lognormal uniform gamma beta".split(), "x, y"),
    **dict.fromkeys(
        "exponential standard_gamma standard_t chisquare geometric poisson".split(), "x"
    ),
    "binomial": "int(x) if abs(x) < 1e9 else 10**6, y",
}
OTHER_DRAWS = """
    rng.random((2, 2)); rng.standard_normal(900); rng.standard_exponential(900); rng.integers(7)
    rng.permutation(9); rng.permutation(np.eye(3)); shuffle(rng, np.arange(9))
    rng.integers(0, 5, 9, np.uint8); rng.integers(0, 2**40, size=5, endpoint=True); rng.choice(4, 9)
    rng.gumbel(np.arange(3.0), 2); rng.random(3, np.float32); rng.wald(1, 2); rng.zipf(2.0, 3)
"""


def assert_draws_alike(plain, compiled, *parameters):
    """The values must agree, and so must the next draw, which shows that as many were used."""
    ours, numpys = np.random.default_rng(1), np.random.default_rng(1)
    drawn, expected = outcome(compiled, ours, *parameters), outcome(plain, numpys, *parameters)
    assert (drawn is None) == (expected is None), parameters
    if expected is not None:
        assert_alike(drawn, expected, str(parameters))
        assert ours.random() == numpys.random()


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWS)
def test_a_law_draws_and_refuses_as_numpy_does(name):
    plain = function_of([f"rng.{name}({LAWS[name]}, size=300)"], "rng, x, y")
    compiled = kernel(plain)
    for pair in itertools.product(PARAMETERS, PARAMETERS if "y" in LAWS[name] else [0.0]):
        assert_draws_alike(plain, compiled, *pair)


@pytest.mark.slow
def test_the_other_draws_are_numpys():
    plain = function_of(listed(OTHER_DRAWS), "rng")
    assert_draws_alike(plain, kernel(plain))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        ("rng.beta(0, 0)", "a <= 0"),
        ("rng.beta(np.ones(2), np.arange(2.0))", "b <= 0"),
        ("rng.pareto(0.0)", "a <= 0"),
        ("rng.integers(0)", "low >= high"),
        ("rng.choice(3, p=np.array([0.5, 0.5, 1e-7]))", "choice needs a probability for each"),
    ],
)
def test_a_bad_parameter_of_a_draw_raises_with_its_line(draw, cause):
    plain = function_of([draw], "rng")
    assert outcome(plain, np.random.default_rng(0)) is None
    with pytest.raises(ValueError, match=f"your code, line 1: {cause}"):
        kernel(plain)(np.random.default_rng(0))


def test_all_of_the_list_is_tested_here():
    assert {*supported.FOR_ALL_TYPES, *supported.FOR_WIDE_TYPES} <= words_in(FUNCTIONS)
    assert {*supported.BUILTINS} <= words_in(BUILTIN_CALLS + FUNCTIONS)
    assert {*DRAWS, *supported.PLAIN_DRAWS} <= {*LAWS, *words_in(OTHER_DRAWS)}


def words_in(text):
    return set(re.findall(r"\w+", text))


def test_the_manual_has_the_same_list():
    page = (ROOT / "docs/reference/compiling.md").read_text(encoding="utf-8")
    section = page.partition("## What runs as machine code")[2].partition("\n## ")[0]
    items = re.findall(r"^- \*\*.*?\*\*(.*(?:\n  .*)*)", section, re.MULTILINE)
    shown = [set(re.findall(r"`(\w+)`", item)) for item in items]
    assert shown == [
        supported.ELEMENTWISE,
        {*supported.FOR_ALL_TYPES},
        {*supported.FOR_WIDE_TYPES},
        {*REDUCTIONS},
        {*DRAWS, *supported.PLAIN_DRAWS},
        supported.MATH,
        {*supported.BUILTINS},
    ]
