"""Short vectors of unsigned integers for numba loops, which LLVM keeps in the machine's SIMD registers.

numba vectorises only whole inner loops, and pays for their set-up each time. Positions are not checked.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        super().__init__(f"Lanes({dtype}, {count})")
        self.dtype, self.count = dtype, count

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.IntType(self.dtype.bitwidth), self.count)


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, lanes: Lanes) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), lanes.vector.as_pointer())


def _repeated(builder: Any, lanes: Lanes, value: Any) -> Any:
    empty, index = lanes.vector(None), ir.IntType(32)
    first = builder.insert_element(empty, value, index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, lanes.count)(None))


def _llvm(builder: Any, name: str, lanes: Lanes, *operands: Any, result: Any = None) -> Any:
    kind = ir.FunctionType(result or lanes.vector, [lanes.vector] * len(operands))
    name = f"llvm.{name}.v{lanes.count}i{lanes.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, count: Any) -> Any:
    """`array[at : at + count]`, for a constant `count`."""
    lanes = Lanes(array.dtype, count.literal_value)
    return lanes(array, types.int64, count), lambda context, builder, _, given: builder.load(
        _address(context, builder, array, given[0], given[1], lanes), align=1
    )


@intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        builder.store(given[2], _address(context, builder, array, given[0], given[1], lanes), align=1)

    return types.void(array, types.int64, lanes), generate


@intrinsic
def minimum(typing: Any, lanes: Any, others: Any) -> Any:
    return lanes(lanes, lanes), lambda context, builder, _, given: _llvm(builder, "umin", lanes, *given)


@intrinsic
def plus(typing: Any, lanes: Any, value: Any) -> Any:
    """Add a value to each lane, stopping at the type's maximum."""
    return lanes(lanes, lanes.dtype), lambda context, builder, _, given: _llvm(
        builder, "uadd.sat", lanes, given[0], _repeated(builder, lanes, given[1])
    )


@intrinsic
def any_above(typing: Any, lanes: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        most = _llvm(builder, "vector.reduce.umax", lanes, given[0], result=lanes.vector.element)
        return builder.icmp_unsigned(">", most, given[1])

    return types.boolean(lanes, lanes.dtype), generate


@intrinsic
def any_less(typing: Any, lanes: Any, others: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        changed = builder.xor(_llvm(builder, "umin", lanes, *given), given[1])
        return cgutils.is_not_null(
            builder, _llvm(builder, "vector.reduce.or", lanes, changed, result=lanes.vector.element)
        )

    return types.boolean(lanes, lanes), generate


def _select(builder: Any, lanes: Lanes, word: Any, chosen: Any, others: Any) -> Any:
    low = builder.trunc(word, ir.IntType(lanes.count))
    return builder.select(builder.bitcast(low, ir.VectorType(ir.IntType(1), lanes.count)), chosen, others)


@intrinsic
def where(typing: Any, word: Any, lanes: Any, value: Any) -> Any:
    """Keep the lanes whose bit of `word` is set, and give the others a value."""
    return lanes(types.uint64, lanes, lanes.dtype), lambda context, builder, _, given: _select(
        builder, lanes, given[0], given[1], _repeated(builder, lanes, given[2])
    )


@intrinsic
def raised(typing: Any, lanes: Any, word: Any, value: Any) -> Any:
    """Raise the lanes whose bit of `word` is set to at least a value."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        least = _select(builder, lanes, given[1], _repeated(builder, lanes, given[2]), lanes.vector(None))
        return _llvm(builder, "umax", lanes, given[0], least)

    return lanes(lanes, types.uint64, lanes.dtype), generate
