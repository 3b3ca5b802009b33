"""Asking the processor for memory ahead of its use, where its own guesses come too late."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

READ, KEEP_CLOSE, DATA = 0, 2, 1  # LLVM's codes


@intrinsic
def prefetch(typing_context: Any, array: Any, position: Any) -> Any:
    """In a kernel, start loading ``array[position]``. Nothing happens if that lies outside the array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        codes = [cgutils.int32_t(code) for code in (READ, KEEP_CLOSE, DATA)]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(code.type for code in codes)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, *codes])

    return types.void(array, types.intp), build
