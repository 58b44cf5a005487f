"""Float32 vectors for numba kernels, with +, -, *, abs, `larger`, `smaller`, `total` and more.

numba does not vectorise a recursive filter across channels, nor a running maximum, by itself.
LLVM splits these vectors into whatever registers the processor has, so they work on any.
Loads and stores are not bounds-checked: arrays need a vector's worth of slack at the end.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from monitor.meter.jit import step

WIDE = 16  # lanes in a wide vector, which fills one AVX-512 register
COLUMNS = 8  # lanes in a narrow one, which holds a frame's columns and fills an AVX2 register
AVX_512 = "+avx512vl" in cpu_target.target_context.codegen().magic_tuple()[2]
"""Whether kernels are compiled for it, and so have 32 vector registers instead of 16."""
_FUSE = ("contract",)  # allow fused multiply-add


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


def _model(manager: Any, lanes: Lanes) -> Any:
    return models.PrimitiveModel(manager, lanes, ir.VectorType(ir.FloatType(), lanes.count))


register_model(Lanes)(_model)


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """A pointer to `count` elements of the array args[0], taken as flat, from index args[1]."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    vector = ir.VectorType(ir.FloatType(), count)
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _fits(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.is_c_contig)


def _loader(lanes: Lanes) -> Any:
    def load(_typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, signature, args, lanes.count), align=4)

        return (lanes(array, types.intp), emit) if _fits(array) else None

    return intrinsic(load)


def _load_pairs(_typing: Any, array: Any, index: Any, stride: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        pair = ir.DoubleType()  # so that both come in one load
        pairs, at = ir.VectorType(pair, COLUMNS)(ir.Undefined), args[1]
        for lane in range(COLUMNS):
            address = builder.bitcast(builder.gep(data, [at]), pair.as_pointer())
            value = builder.load(address, align=4)
            pairs = builder.insert_element(pairs, value, cgutils.int32_t(lane))
            at = builder.add(at, args[2])
        both = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * COLUMNS))
        picks = (list(range(side, 2 * COLUMNS, 2)) for side in range(2))
        mask = ir.VectorType(cgutils.int32_t, COLUMNS)
        sides = [builder.shuffle_vector(both, both, mask(pick)) for pick in picks]
        return context.make_tuple(builder, signature.return_type, sides)

    two = types.UniTuple(Lanes(COLUMNS), 2)
    return (two(array, types.intp, types.intp), emit) if _fits(array) else None


def _load_24_bit(_typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        packed, words = (ir.VectorType(ir.IntType(bits), 32 // bits * WIDE) for bits in (8, 32))
        address = builder.bitcast(builder.gep(data, [args[1]]), packed.as_pointer())
        given = builder.load(address, align=1)
        picks = [3 * lane + byte for lane in range(WIDE) for byte in (0, 1, 2, 2)]
        mask = ir.VectorType(cgutils.int32_t, len(picks))(picks)
        spread = builder.bitcast(builder.shuffle_vector(given, given, mask), words)
        signed = builder.shl(spread, words([8] * WIDE))
        return builder.sitofp(signed, ir.VectorType(ir.FloatType(), WIDE))

    return Lanes(WIDE)(array, types.intp), emit


def _store(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, lanes.count), align=4)

    return (types.void(array, types.intp, lanes), emit) if _fits(array) else None


def _any_positive(_typing: Any, lanes: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = ir.IntType(lanes.count)
        signs = builder.bitcast(builder.fcmp_ordered(">", args[0], args[0].type(None)), bits)
        return builder.icmp_unsigned("!=", signs, bits(0))

    return types.boolean(lanes), emit


def _total(_typing: Any, lanes: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        single, name = ir.FloatType(), f"llvm.vector.reduce.fadd.v{lanes.count}f32"
        kind = ir.FunctionType(single, [single, args[0].type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [single(-0.0), args[0]], fastmath=("reassoc",))

    return types.float32(lanes), emit


load_wide = _loader(Lanes(WIDE))
load_columns = _loader(Lanes(COLUMNS))
load_pairs = intrinsic(_load_pairs)  # COLUMNS elements a stride apart, and the one after each
load_24_bit = intrinsic(_load_24_bit)  # WIDE little-endian samples from bytes, times 256
store = intrinsic(_store)
any_positive = intrinsic(_any_positive)
total = intrinsic(_total)


def larger(left: Any, right: Any) -> Any:
    """Lane by lane; only in kernels."""
    raise NotImplementedError


def smaller(left: Any, right: Any) -> Any:
    """Lane by lane; only in kernels."""
    raise NotImplementedError


def over(lanes: Any, size: Any) -> Any:
    """The lanes that are larger than `size` with either sign, and 0 for the rest; only in kernels.

    A plain loop that does this in place becomes masked stores, which are very slow on AMD.
    """
    raise NotImplementedError


def under(lanes: Any, size: Any) -> Any:
    """The same of those that are smaller. NaN is neither."""
    raise NotImplementedError


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """A number in every lane. A vector stays as it is."""
    if kind == lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    empty = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(empty, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _define(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Teach numba `function(vector, vector or number)`."""

    def typer(left: Any, right: Any) -> Any:
        fits = isinstance(left, Lanes) and (right == left or isinstance(right, types.Float))
        return left if fits else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, kind = signature.args
        return emit(builder, args[0], _spread(context, builder, args[1], kind, lanes))

    type_callable(function)(lambda _context: typer)
    lower_builtin(function, Lanes, Lanes)(lower)
    lower_builtin(function, Lanes, types.Float)(lower)


def _abs(builder: Any, value: Any) -> Any:
    kind, name = ir.FunctionType(value.type, [value.type]), f"llvm.fabs.v{value.type.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


def _keep(comparison: str, builder: Any, value: Any, size: Any) -> Any:
    kept = builder.fcmp_ordered(comparison, _abs(builder, value), size)
    return builder.select(kept, value, value.type(None))


_define(operator.add, lambda build, a, b: build.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda build, a, b: build.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda build, a, b: build.fmul(a, b, flags=_FUSE))
_define(larger, lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))
_define(smaller, lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))
_define(over, partial(_keep, ">"))
_define(under, partial(_keep, "<"))
type_callable(abs)(lambda _context: lambda value: value if isinstance(value, Lanes) else None)
lower_builtin(abs, Lanes)(lambda _context, builder, _signature, args: _abs(builder, *args))

ROW = 3 * WIDE  # the length of the rows that `add_rows` adds


@step
def add_rows(weights: Any, rows: Any, first: int, stride: int, sums: Any) -> None:
    """Set ROW `sums` to a weighted sum of rows, which lie `stride` apart from `first`.

    The sums stay in registers, which makes this three times as quick as the plain loops.
    """
    a = load_wide(rows, first) * weights[0]
    b = load_wide(rows, first + WIDE) * weights[0]
    c = load_wide(rows, first + 2 * WIDE) * weights[0]
    for index in range(1, len(weights)):
        weight, at = weights[np.uint64(index)], first + index * stride
        a = a + load_wide(rows, at) * weight
        b = b + load_wide(rows, at + WIDE) * weight
        c = c + load_wide(rows, at + 2 * WIDE) * weight
    store(sums, 0, a)
    store(sums, WIDE, b)
    store(sums, 2 * WIDE, c)
