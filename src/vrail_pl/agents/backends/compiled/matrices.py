"""Matrix products and transposes within one block of float32 memory.

A matrix is a tuple (first element, step between rows). Rows are padded to whole vectors.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from vrail_pl._utils.jit import constants, subroutine
from vrail_pl.agents.backends.compiled import simd
from vrail_pl.agents.backends.compiled.simd import LANES, VECTOR

Matrix = tuple[int, int]

# What happens to a product before it is stored. GATE zeroes it where another matrix is zero.
PLAIN, RELU, GATE = constants(3)

# Enough independent sums to keep two multipliers busy, and few enough to stay in registers.
_WIDE = 2 if LANES == 8 else 4
_INT64 = ir.IntType(64)
_MATRIX = types.UniTuple(types.int64, 2)


def _tile(rows: int, vectors: int) -> Any:
    """The code for one block of a product, `rows` high and `vectors` wide."""
    cells = [(row, vector) for row in range(rows) for vector in range(vectors)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory, out, left, right, start, gate, top, column, depth, finish = args
        out, left, right, start, gate = (
            cgutils.unpack_tuple(builder, matrix) for matrix in (out, left, right, start, gate)
        )
        tile_rows = [builder.add(top, _INT64(row)) for row in range(rows)]

        def at(matrix: Any, row: Any, offset: Any) -> Any:
            return builder.add(builder.add(matrix[0], offset), builder.mul(row, matrix[1]))

        def place(matrix: Any, row: Any, vector: int) -> Any:
            return at(matrix, row, builder.add(column, _INT64(vector * LANES)))

        sums = {
            (row, vector): cgutils.alloca_once_value(
                builder, simd.emit_load(builder, memory, place(start, tile_rows[row], vector))
            )
            for row, vector in cells
        }
        with cgutils.for_range(builder, depth) as loop:
            loaded = [
                simd.emit_load(builder, memory, place(right, loop.index, vector))
                for vector in range(vectors)
            ]
            for row in range(rows):
                offset = at(left, tile_rows[row], builder.mul(loop.index, left[2]))
                factor = simd.emit_splat(builder, builder.load(builder.gep(memory, [offset])))
                for vector in range(vectors):
                    total = builder.load(sums[row, vector])
                    total = simd.emit_call(builder, "fmuladd", factor, loaded[vector], total)
                    builder.store(total, sums[row, vector])

        zero = VECTOR(None)
        for mode in (PLAIN, RELU, GATE):
            with builder.if_then(builder.icmp_signed("==", finish, _INT64(int(mode)))):
                for row, vector in cells:
                    total = builder.load(sums[row, vector])
                    if mode == RELU:
                        total = builder.select(builder.fcmp_ordered("<", total, zero), zero, total)
                    elif mode == GATE:
                        active = simd.emit_load(
                            builder, memory, place(gate, tile_rows[row], vector)
                        )
                        total = simd.emit_gate(builder, total, active)
                    simd.emit_store(builder, memory, place(out, tile_rows[row], vector), total)
        return context.get_dummy_value()

    @intrinsic
    def tile(
        _: Any, memory: Any, operands: Any, top: Any, column: Any, depth: Any, finish: Any
    ) -> Any:
        def unpack(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            matrices = cgutils.unpack_tuple(builder, args[1])
            return emit(context, builder, signature, [args[0], *matrices, *args[2:]])

        return types.void(memory, operands, *[types.int64] * 4), unpack

    return tile


_wide_block, _wide_row = _tile(4, _WIDE), _tile(1, _WIDE)
_narrow_block, _narrow_row = _tile(8, 1), _tile(1, 1)


@subroutine
def multiply(
    memory: Any,
    out: Matrix,
    left: tuple[int, int, int],
    right: Matrix,
    start: Matrix,
    shape: tuple[int, int, int],
    finish: int,
    gate: Matrix,
) -> None:
    """out = finish(start + left @ right), for a shape of (rows, depth, columns).

    `left` also has a step between columns, so it can be read transposed. A `start` with no step
    between rows is a bias.
    """
    rows, depth, columns = shape
    operands = out, left, right, start, gate
    column = 0
    while column + _WIDE * LANES <= columns:
        for top in range(0, rows - 3, 4):
            _wide_block(memory, operands, top, column, depth, finish)
        for top in range(rows - rows % 4, rows):
            _wide_row(memory, operands, top, column, depth, finish)
        column += _WIDE * LANES
    while column < columns:
        for top in range(0, rows - 7, 8):
            _narrow_block(memory, operands, top, column, depth, finish)
        for top in range(rows - rows % 8, rows):
            _narrow_row(memory, operands, top, column, depth, finish)
        column += LANES


@intrinsic
def row_dots(_: Any, memory: Any, left: Any, right: Any, columns: Any) -> Any:
    """A vector of the dot products of `LANES` rows of `left` with those of `right`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory, *matrices, columns = args
        sums: list[Any] = []
        # A few rows at a time, or their addresses would not fit in registers.
        for top in range(0, LANES, 4):
            rows = [_row_starts(builder, matrix)[top : top + 4] for matrix in matrices]
            totals = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(4)]
            with cgutils.for_range_slice(builder, _INT64(0), columns, _INT64(LANES)) as (column, _):
                for total, *starts in zip(totals, *rows, strict=True):
                    x, y = (simd.emit_load(builder, memory, builder.add(s, column)) for s in starts)
                    product = simd.emit_call(builder, "fmuladd", x, y, builder.load(total))
                    builder.store(product, total)
            sums += map(builder.load, totals)
        return simd.emit_lane_sums(builder, sums)

    return simd.VECTOR_TYPE(memory, _MATRIX, _MATRIX, types.int64), emit


def _row_starts(builder: Any, matrix: Any) -> list[Any]:
    first, step = cgutils.unpack_tuple(builder, matrix)
    return [builder.add(first, builder.mul(step, _INT64(row))) for row in range(LANES)]


@intrinsic
def _transpose_square(_: Any, memory: Any, out: Any, source: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = LANES // 2
        zipped = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
        rows = [
            simd.emit_load(builder, args[0], offset) for offset in _row_starts(builder, args[2])
        ]
        # Zipping the top half with the bottom half, log2(LANES) times over, transposes a square.
        for _ in range(LANES.bit_length() - 1):
            rows = [
                simd.emit_shuffle(builder, rows[row], rows[row + half], [x + part for x in zipped])
                for row in range(half)
                for part in (0, half)
            ]
        for offset, row in zip(_row_starts(builder, args[1]), rows, strict=True):
            simd.emit_store(builder, args[0], offset, row)
        return context.get_dummy_value()

    return types.void(memory, _MATRIX, _MATRIX), emit


@subroutine
def transpose(memory: Any, out: Matrix, source: Matrix, rows: int, columns: int) -> None:
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            _transpose_square(
                memory,
                (out[0] + column * out[1] + row, out[1]),
                (source[0] + row * source[1] + column, source[1]),
            )


@subroutine
def clear(memory: Any, first: int, end: int) -> None:
    for offset in range(first, end, LANES):
        simd.store(memory, offset, simd.splat(0))
