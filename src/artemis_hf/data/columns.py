"""Python functions over Arrow columns, at the cost of one call per distinct value."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def distinct(column: pa.ChunkedArray) -> list[Any]:
    """The values other than null, in order of first appearance."""
    return pc.unique(column).drop_null().to_pylist()


def map_distinct(column: pa.ChunkedArray, function: Callable[[Any], Any], result: pa.DataType) -> pa.ChunkedArray:
    """`function` of each value; null stays null."""
    values = pc.unique(column).drop_null()
    return pa.array(map(function, values.to_pylist()), result).take(pc.index_in(column, values))
