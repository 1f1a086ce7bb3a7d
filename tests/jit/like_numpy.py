"""Comparing compiled expressions with plain ones, on seeded inputs that are full of edge cases."""

import math
import warnings

import numpy as np
from numba.extending import register_jitable

from fmab_gym._jit.checking import CheckingCompiler
from policies.kernels import kernel

TRIALS = 150


def listed(text):
    """Split expressions that stand one to a line, or with semicolons between them."""
    return [each.strip() for each in text.strip().replace("\n", ";").split(";")]


def awkward_array(rng, dtype, size):
    """Draw values with many ties: often a type's extremes, and in some arrays NaN or infinities."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(size) < rng.choice([0.0, 0.5, 1.0], p=[0.1, 0.8, 0.1])
    if dtype.kind == "f":
        pool = [0, 1, -1, 0.1, 1 / 3, 0.5, 2.5, -1.5, *rng.normal(0, 3, 4)]
        pool += [[], [], [np.nan], [np.nan, np.inf, -np.inf]][rng.integers(4)]
    else:
        # A 64-bit signed integer that overflows is an error, which another test covers.
        extremes = np.iinfo(np.int16 if dtype == np.int64 else dtype)
        pool = [0, 1, 2, 3, 100, extremes.min, extremes.max, max(-7, extremes.min)]
    pool = np.array(pool, dtype)
    return rng.choice(rng.choice(pool, rng.integers(1, 12)), size)


@register_jitable(pipeline_class=CheckingCompiler)
def fill(array, value):
    array.fill(value)
    return array


@register_jitable(pipeline_class=CheckingCompiler)
def shuffle(rng, array):
    rng.shuffle(array)
    return array


def function_of(expressions, parameters="a, b"):
    scope = {"np": np, "math": math, "fill": fill, "shuffle": shuffle}
    return eval(f"lambda {parameters}: ({', '.join(expressions)},)", scope)


def plainly(function, *arguments):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


def numpy_takes(expression, dtypes):
    """Return whether NumPy accepts these types at all. It refuses to negate booleans, for one."""
    try:
        plainly(function_of([expression]), *(np.ones(6, dtype) for dtype in dtypes))
    except (TypeError, OverflowError):
        return False
    return True


def assert_alike(ours, numpys, context, is_exact=False):
    """Integers and booleans must be equal, and floats equal but for their last bits."""
    if isinstance(numpys, tuple | list):
        assert len(ours) == len(numpys), context
        for one, other in zip(ours, numpys, strict=True):
            assert_alike(one, other, context, is_exact)
        return
    if isinstance(numpys, np.ndarray):
        assert ours.shape == numpys.shape, context
        assert ours.dtype == numpys.dtype or numpys.dtype == np.float16, context  # numba has none.
    dtype = np.asarray(numpys).dtype
    if dtype.kind == "f" and not is_exact:
        tolerance = 100 * np.finfo(dtype).eps
        np.testing.assert_allclose(ours, numpys, tolerance, tolerance, err_msg=context)
    else:
        np.testing.assert_array_equal(ours, numpys, err_msg=context)


def assert_like_numpy(expressions, *dtypes, is_exact=False):
    """Compile the expressions of two arrays `a` and `b`, and hold each to its plain result."""
    expressions = [each for each in expressions if numpy_takes(each, dtypes)]
    plain = function_of(expressions)
    compiled = kernel(plain)
    rng = np.random.default_rng(0)
    for _ in range(TRIALS):
        size = rng.choice([2, 4, 6, 40])
        a, b = (awkward_array(rng, dtype, size) for dtype in dtypes)
        numpys = plainly(plain, a.copy(), b.copy())
        ours = plainly(compiled, a.copy(), b.copy())
        for expression, one, other in zip(expressions, ours, numpys, strict=True):
            assert_alike(one, other, f"{expression} with {a=} and {b=}", is_exact)
