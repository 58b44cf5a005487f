"""Short vectors for numba kernels, with +, -, *, abs, `larger`, `smaller` and `any_positive`.

numba does not vectorise a recursive filter across channels, nor a running maximum, by itself.
LLVM splits these vectors into whatever registers the processor has, so they work on any.
Loads and stores are not bounds-checked: arrays need a vector's worth of slack at the end.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SINGLES = 16  # float32 lanes in a vector
DOUBLES = 8  # float64 lanes
COLUMNS = 8  # float32 lanes in a vector that holds one frame, and fits one AVX2 register
_FUSE = ("contract",)  # allow fused multiply-add


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Lanes({element} x {count})")


def _model(manager: Any, lanes: Lanes) -> Any:
    element = manager.lookup(lanes.element).get_value_type()
    return models.PrimitiveModel(manager, lanes, ir.VectorType(element, lanes.count))


register_model(Lanes)(_model)


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """A pointer to `count` elements of the flat array args[0], from index args[1]."""
    array = signature.args[0]
    data = context.make_array(array)(context, builder, args[0]).data
    vector = ir.VectorType(context.get_value_type(array.dtype), count)
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _loader(lanes: Lanes) -> Any:
    def load(_typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, signature, args, lanes.count)
            return builder.fpext(builder.load(address, align=4), context.get_value_type(lanes))

        return lanes(array, types.intp), emit

    return intrinsic(load)


def _store(_typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, lanes.count), align=4)

    return (types.void(array, types.intp, lanes), emit) if array.dtype == lanes.element else None


def _any_positive(_typing: Any, lanes: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = ir.IntType(lanes.count)
        signs = builder.bitcast(builder.fcmp_ordered(">", args[0], args[0].type(None)), bits)
        return builder.icmp_unsigned("!=", signs, bits(0))

    return types.boolean(lanes), emit


load_singles = _loader(Lanes(types.float32, SINGLES))
load_columns = _loader(Lanes(types.float32, COLUMNS))
load_doubles = _loader(Lanes(types.float64, DOUBLES))  # widens float32
store = intrinsic(_store)
any_positive = intrinsic(_any_positive)


def larger(left: Any, right: Any) -> Any:
    """Lane by lane; only in kernels."""
    raise NotImplementedError


def smaller(left: Any, right: Any) -> Any:
    """Lane by lane; only in kernels."""
    raise NotImplementedError


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """A number in every lane. A vector stays as it is."""
    if kind == lanes:
        return value
    number = context.cast(builder, value, kind, lanes.element)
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


def _lower_abs(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    lanes, vector = signature.return_type, args[0].type
    name = f"llvm.fabs.v{lanes.count}f{lanes.element.bitwidth}"
    fabs = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector]), name)
    return builder.call(fabs, args)


_define(operator.add, lambda build, a, b: build.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda build, a, b: build.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda build, a, b: build.fmul(a, b, flags=_FUSE))
_define(larger, lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))
_define(smaller, lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))
type_callable(abs)(lambda _context: lambda value: value if isinstance(value, Lanes) else None)
lower_builtin(abs, Lanes)(_lower_abs)
