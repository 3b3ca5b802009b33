"""Two helpers for kernels that have to run at the speed of memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from scplug._core.jit import inline

READ, KEEP_CLOSE, DATA = 0, 2, 1  # LLVM's codes
GATHER = np.uint64(0x0102040810204080)  # Multiplying by it moves each byte's lowest bit into the top byte.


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


@inline
def gather_marks(words: np.ndarray, first: int) -> np.uint64:
    """Pack 64 bytes that are 0 or 1, from byte `first` of the little-endian `words`, into the bits of one word."""
    marked = np.uint64(0)
    for word in range(8):
        eight = words[np.uint64(np.int64(first >> np.uint64(3)) + word)] * GATHER >> np.uint64(56)
        marked |= eight << np.uint64(8 * word)
    return marked
