"""The argmax of every column of a table at once, in vector registers.

numba vectorises only long inner loops through memory, which is slow for a few dozen columns.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
ONE_WINNER = 2**40


def _tally_winners(typing_context: Any, scores: Any, winners: Any) -> Any:
    """winners[j] = sum of ONE_WINNER + i over the rows i that hold column j's largest score.

    Both arrays are contiguous, and the number of columns is a multiple of LANES.
    """
    floats, ints = (ir.VectorType(kind, LANES) for kind in (ir.DoubleType(), ir.IntType(64)))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, tallies = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        n_rows, n_columns = cgutils.unpack_tuple(builder, table.shape)
        top, tally, vote = (cgutils.alloca_once(builder, kind) for kind in (floats, ints, ints))
        number = n_rows.type

        def at(array: Any, offset: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

        def row(index: Any, column: Any) -> Any:
            offset = builder.add(builder.mul(index, n_columns), column)
            return builder.load(at(table, offset, floats), align=8)

        with cgutils.for_range_slice(builder, number(0), n_columns, number(LANES)) as (column, _):
            builder.store(row(number(0), column), top)
            with cgutils.for_range(builder, n_rows) as loop:
                score, best = row(loop.index, column), builder.load(top)
                builder.store(
                    builder.select(builder.fcmp_ordered(">", score, best), score, best), top
                )
            builder.store(ints([0] * LANES), tally)
            builder.store(ints([ONE_WINNER] * LANES), vote)
            with cgutils.for_range(builder, n_rows) as loop:
                wins = builder.fcmp_ordered("==", row(loop.index, column), builder.load(top))
                votes = builder.select(wins, builder.load(vote), ints([0] * LANES))
                builder.store(builder.add(builder.load(tally), votes), tally)
                builder.store(builder.add(builder.load(vote), ints([1] * LANES)), vote)
            builder.store(builder.load(tally), at(tallies, column, ints), align=8)
        return context.get_dummy_value()

    return types.none(scores, winners), generate


tally_winners = intrinsic(_tally_winners)
