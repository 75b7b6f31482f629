"""Copies to, from and within a device, in terms of operands."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library as lib
from ._connection import Buffer, Connection
from ._errors import NotFoundError, forked_error
from ._operand import Layout, Operand, output_operand
from ._pool import Block
from ._run import LONE, run
from ._stream import byte_count


def contiguous(layout: Layout) -> Layout:
    """A view in C order, of the same dtype and shape."""
    strides = [lib.numpy_dtype(layout.dtype).itemsize]
    for length in reversed(layout.shape):
        strides.insert(0, strides[0] * max(length, 1))
    return Layout(lib.VIEW, layout.dtype, layout.shape, tuple(strides[1:]))


def copy_into(connection: Connection, target: Operand, source: Operand) -> None:
    run(
        connection,
        "x",
        {"x": source},
        {LONE: (target[1], target)},
        (),
        None,
        None,
        is_outlined=True,
    )


def copy_to_host(layout: Layout, block: Block[Buffer]) -> NDArray[Any]:
    copy = np.empty(layout.shape, lib.numpy_dtype(layout.dtype))
    connection = block.buffer.connection
    if not connection.handle:
        raise forked_error("'x'")
    copy_into(connection, output_operand("out", copy), (layout, block))
    return copy


def filled_block(
    connection: Connection, size: int, layout: Layout, source: Operand
) -> Block[Buffer]:
    """A block of `size` bytes from the pool, with `source` copied to it in that layout."""

    def fill() -> Block[Buffer]:
        block = connection.pool.take(size)
        copy_into(connection, (layout, block), source)
        return block

    try:
        return fill()
    except NotFoundError:  # the block's daemon has gone, and run() has since emptied the pool
        return fill()


def copy_to_pool(connection: Connection, source: Operand) -> tuple[Layout, Block[Buffer]]:
    layout = contiguous(source[0])
    return layout, filled_block(connection, byte_count(layout), layout, source)
