"""Sixteen float32 values at once, as a Numba type.

Loops over 8 to 64 states are too short for LLVM's own vectoriser, and it will not keep their sums in
registers. LLVM lowers this type to whatever the processor has: AVX-512, AVX2, SSE or NEON.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, extending
from numba.extending import models, overload, register_model

# Numba supplies the first argument of an intrinsic, which its type hints do not allow for.
intrinsic: Any = extending.intrinsic

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FLUSH_BITS = 0x8040  # "Flush to zero" and "denormals are zero" in the MXCSR register.
_FLAGS = ("reassoc", "contract", "nsz")


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Lanes) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_LANES = Lanes()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array.ravel()[index : index + WIDTH]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _LANES(array, types.intp), generate


@intrinsic
def load_one(_: Any, array: Any, index: Any) -> Any:
    """`array.ravel()[index]` in every lane, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, builder.load(_address(context, builder, signature, arguments)))

    return _LANES(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.none(array, types.intp, _LANES), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return _LANES(types.float32), lambda context, builder, signature, values: _repeated(builder, values[0])


@intrinsic
def total(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(reduce, [ir.FloatType()(0), arguments[0]], fastmath=_FLAGS)

    return types.float32(_LANES), generate


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Treat denormal numbers as zero, and return the earlier mode for `restore_mode`.

    Converged EM is full of them, and x86 processors take many times longer over each. Others need no help.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, ir.IntType(32)(0))
        _control_register(builder, "stmxcsr", slot)
        earlier = builder.load(slot)
        builder.store(builder.or_(earlier, ir.IntType(32)(_FLUSH_BITS)), slot)
        _control_register(builder, "ldmxcsr", slot)
        return earlier

    return types.int32(), generate


@intrinsic
def restore_mode(_: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _control_register(builder, "ldmxcsr", cgutils.alloca_once_value(builder, arguments[0]))

    return types.none(types.int32), generate


def _control_register(builder: Any, instruction: str, slot: Any) -> None:
    if builder.module.triple.startswith("x86_64"):
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        call = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{instruction}")
        builder.call(call, [builder.bitcast(slot, cgutils.voidptr_t)])


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return _LANES(_LANES, _LANES), generate

    @overload(operation, strict=False)
    def on_lanes(left: Any, right: Any) -> Any:
        if left == right == _LANES:
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
