"""Processor instructions that Numba does not offer, each beside the same thing in Python.

They are written in LLVM's portable form, so they compile for any processor.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.compiled import instruction

BLOCK = 64
"""The bytes that `equal_bytes` compares at once."""


def _emit_trailing_zeros(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    from llvmlite import ir

    return builder.cttz(arguments[0], ir.IntType(1)(0))


@instruction("int64", _emit_trailing_zeros)
def trailing_zeros(value: np.uint64) -> int:
    """The place of the lowest bit that is set, or 64."""
    bits = int(value) | 1 << 64
    return (bits & -bits).bit_length() - 1


def _emit_equal_bytes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from llvmlite import ir

    block = ir.VectorType(ir.IntType(8), BLOCK)
    first = _address(context, builder, signature, arguments)
    found = builder.load(builder.bitcast(first, block.as_pointer()), align=1)
    places = ir.VectorType(ir.IntType(32), BLOCK)(None)
    one = builder.trunc(arguments[2], block.element)
    one = builder.insert_element(block(None), one, ir.IntType(32)(0))
    equal = builder.icmp_unsigned("==", found, builder.shuffle_vector(one, one, places))
    return builder.bitcast(equal, ir.IntType(BLOCK))


@instruction("uint64", _emit_equal_bytes)
def equal_bytes(data: NDArray[np.uint8], at: int, character: int) -> np.uint64:
    """A bit for each of `BLOCK` bytes, the first lowest. The caller knows that they are there."""
    equal = data[at : at + BLOCK] == character
    return np.uint64(np.packbits(equal, bitorder="little").view("<u8")[0])


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from llvmlite import ir

    number, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    fetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    first = builder.bitcast(_address(context, builder, signature, arguments), pointer)
    size = context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype))
    for offset in {*range(0, size, BLOCK), max(size - 8, 0)}:
        # To be read, kept in every cache, and as data.
        builder.call(fetch, [builder.gep(first, [number(offset)]), *map(number, (0, 3, 1))])
    return context.get_dummy_value()


@instruction("none", _emit_prefetch)
def prefetch(array: NDArray[Any], index: int) -> None:
    """Start bringing an item of a contiguous array into the processor's cache."""


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the item that the first two arguments, an array and an index, stand for."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])
