"""Vectors of float32, as wide as this processor's registers, for use in kernels.

Numba's own vectoriser cannot keep a block of a matrix product in registers, and a BLAS call costs
as much as these small products do. LLVM lowers the same code for any processor.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = (
    config.CPU_FEATURES if config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
)
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4

VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)
_LANE_NUMBERS = ir.VectorType(_INT32, LANES)


class _VectorType(types.Type):
    pass


VECTOR_TYPE = _VectorType("float32_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def emit_load(builder: Any, memory: Any, offset: Any) -> Any:
    address = builder.bitcast(builder.gep(memory, [offset]), VECTOR.as_pointer())
    return builder.load(address, align=4)


def emit_store(builder: Any, memory: Any, offset: Any, vector: Any) -> None:
    address = builder.bitcast(builder.gep(memory, [offset]), VECTOR.as_pointer())
    builder.store(vector, address, align=4)


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_LANE_NUMBERS, lanes))


def emit_splat(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(VECTOR(ir.Undefined), number, _INT32(0))
    return emit_shuffle(builder, vector, vector, [0] * LANES)


def emit_call(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(VECTOR, [VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, vectors)


@intrinsic
def load(_: Any, memory: Any, offset: Any) -> Any:
    return VECTOR_TYPE(memory, types.int64), lambda _, builder, __, args: emit_load(builder, *args)


@intrinsic
def store(_: Any, memory: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_store(builder, *args)
        return context.get_dummy_value()

    return types.void(memory, types.int64, vector), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return VECTOR_TYPE(types.float32), lambda _, builder, __, args: emit_splat(builder, *args)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return VECTOR_TYPE(vector), lambda _, builder, __, args: emit_call(builder, "sqrt", *args)


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    return VECTOR_TYPE(first, second, addend), lambda _, b, __, args: emit_call(b, "fmuladd", *args)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for bit in reversed(range(LANES.bit_length() - 1)):
            partners = [lane ^ 1 << bit for lane in range(LANES)]
            total = builder.fadd(total, emit_shuffle(builder, total, total, partners))
        return builder.extract_element(total, _INT32(0))

    return types.float32(vector), emit


def emit_lane_sums(builder: Any, vectors: list[Any]) -> Any:
    """From `LANES` vectors, the one that holds the sum of each."""
    even = list(range(0, 2 * LANES, 2))
    while len(vectors) > 1:
        vectors = [
            builder.fadd(*(emit_shuffle(builder, *pair, [x + odd for x in even]) for odd in (0, 1)))
            for pair in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


@intrinsic
def append_above(
    _: Any, out: Any, end: Any, source: Any, first: Any, bounds: Any, offsets: Any
) -> Any:
    """Put the lanes from `source[first]` that are above `bounds`, plus `offsets`, at `out[end]`.

    Returns the new end. A whole vector is written, but lanes with an infinite bound are not read.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out, end, source, first, bounds, offsets = args

        def call(name: str, *operands: Any) -> Any:
            kind = ir.FunctionType(VECTOR, [operand.type for operand in operands])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
            return builder.call(function, operands)

        address = builder.bitcast(builder.gep(source, [first]), VECTOR.as_pointer())
        is_read = builder.fcmp_ordered("<", bounds, VECTOR([math.inf] * LANES))
        lanes = call(f"masked.load.v{LANES}f32.p0", address, _INT32(4), is_read, VECTOR(None))
        is_kept = builder.fcmp_ordered(">", lanes, bounds)
        moved, unused = builder.fadd(lanes, offsets), VECTOR(ir.Undefined)
        kept = call(f"experimental.vector.compress.v{LANES}f32", moved, is_kept, unused)
        emit_store(builder, out, end, kept)
        count = builder.ctpop(builder.bitcast(is_kept, ir.IntType(LANES)))
        return builder.add(end, builder.zext(count, end.type))

    return types.int64(out, types.int64, source, types.int64, bounds, offsets), emit


def emit_gate(builder: Any, vector: Any, activations: Any) -> Any:
    is_active = builder.fcmp_ordered(">", activations, VECTOR(None))
    return builder.select(is_active, vector, VECTOR(None))


@intrinsic
def gate(_: Any, vector: Any, activations: Any) -> Any:
    """A gradient as it passes back through the ReLU that gave `activations`."""
    return VECTOR_TYPE(vector, activations), lambda _, builder, __, args: emit_gate(builder, *args)


@intrinsic
def zero_below(_: Any, vector: Any, smallest: Any) -> Any:
    """Zero in the lanes whose magnitude is below `smallest`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_small = builder.fcmp_ordered("<", emit_call(builder, "fabs", args[0]), args[1])
        return builder.select(is_small, VECTOR(None), args[0])

    return VECTOR_TYPE(vector, smallest), emit


def _define_operator(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return VECTOR_TYPE(left, right), lambda _, b, __, args: getattr(b, instruction)(*args)

    @overload(python_operator, strict=False, inline="always")
    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == VECTOR_TYPE else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
