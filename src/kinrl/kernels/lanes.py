"""A fixed number of float32 values at once, as a Numba type.

Loops over 8 to 64 states are too short for LLVM's own vectoriser, and it will not keep their sums in
registers. LLVM lowers this type to whatever the processor has: AVX-512, AVX2, SSE or NEON. Arrays are read
as if flat, and unchecked. A `span`, the number of lanes, must be a constant.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.extending import models, register_model

# Numba supplies the first argument of an intrinsic, which its type hints do not allow for.
intrinsic: Any = extending.intrinsic(prefer_literal=True)

WIDTH = 16
"""Rows are padded to a multiple of this, which is one cache line."""

_FEATURES = getattr(config, "CPU_FEATURES", None)
WIDEST = (
    4 * WIDTH
    if "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)
    else WIDTH
)
"""The longest span of which four sums fit in this processor's registers, with room to work."""

_FLUSH_BITS = 0x8040  # "Flush to zero" and "denormals are zero" in the MXCSR register.
_FLAGS = ("reassoc", "contract", "nsz")
_INT, _POINTER = ir.IntType(32), ir.IntType(8).as_pointer()


class Lanes(types.Type):
    def __init__(self, span: int) -> None:
        self.vector = ir.VectorType(ir.FloatType(), span)
        super().__init__(name=f"Lanes{span}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(ir.Constant(vector, ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, vector.count), None))


@intrinsic
def load(_: Any, array: Any, index: Any, span: Any) -> Any:
    """`array[index : index + span]`."""
    lanes = Lanes(span.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, lanes.vector.as_pointer()), align=4)

    return lanes(array, types.intp, span), generate


@intrinsic
def load_one(_: Any, array: Any, index: Any, span: Any) -> Any:
    """`array[index]` in every lane."""
    lanes = Lanes(span.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, builder.load(_address(context, builder, signature, arguments)), lanes.vector)

    return lanes(array, types.intp, span), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, lanes.vector.as_pointer()), align=4)

    return types.none(array, types.intp, lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), _POINTER)
        kind = ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT, _INT])
        reading, locality, data = _INT(0), _INT(3), _INT(1)
        call = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(call, [address, reading, locality, data])

    return types.none(array, types.intp), generate


@intrinsic
def splat(_: Any, value: Any, span: Any) -> Any:
    lanes = Lanes(span.literal_value)
    return lanes(types.float32, span), lambda _, builder, __, values: _repeated(builder, values[0], lanes.vector)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), lanes.vector])
        name = f"llvm.vector.reduce.fadd.v{lanes.vector.count}f32"
        reduce = builder.module.declare_intrinsic(name, fnty=kind)
        return builder.call(reduce, [ir.FloatType()(0), arguments[0]], fastmath=_FLAGS)

    return types.float32(lanes), generate


@intrinsic
def where_positive(_: Any, test: Any, lanes: Any) -> Any:
    """`np.where(test > 0, lanes, 0)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(lanes.vector, None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zeros), arguments[1], zeros)

    return lanes(test, lanes), generate


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Treat denormal numbers as zero, and return the earlier mode for `restore_mode`.

    Converged EM is full of them, and x86 processors take many times longer over each. Others need no help.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = _slot(builder, _INT(0))
        _control_register(builder, "stmxcsr", slot)
        earlier = builder.load(slot)
        builder.store(builder.or_(earlier, _INT(_FLUSH_BITS)), slot)
        _control_register(builder, "ldmxcsr", slot)
        return earlier

    return types.int32(), generate


@intrinsic
def restore_mode(_: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _control_register(builder, "ldmxcsr", _slot(builder, arguments[0]))

    return types.none(types.int32), generate


def _slot(builder: Any, value: Any) -> Any:
    """Allocated on entry, so that a loop does not grow the stack."""
    with builder.goto_entry_block():
        slot = builder.alloca(value.type)
    builder.store(value, slot)
    return slot


def _control_register(builder: Any, instruction: str, slot: Any) -> None:
    if builder.module.triple.startswith("x86_64"):
        kind = ir.FunctionType(ir.VoidType(), [_POINTER])
        call = builder.module.declare_intrinsic(f"llvm.x86.sse.{instruction}", fnty=kind)
        builder.call(call, [builder.bitcast(slot, _POINTER)])


def _define(operation: Any, instruction: str) -> None:
    """As a bare instruction: an `overload` would compile a function for each span."""

    @extending.type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lanes) and left == right else None

    @extending.lower_builtin(operation, Lanes, Lanes)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
