"""Array type aliases and NumPy utilities. The stored types support pydantic without importing it at load time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class _ArraySchema:
    """Pydantic annotation that stores an array as nested JSON lists. With `allow_nan`, null represents NaN."""

    dtype: type
    ndim: int
    allow_nan: bool = False

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import PlainSerializer, PlainValidator

        return handler.generate_schema(
            Annotated[Any, PlainValidator(self._parse_lists), PlainSerializer(self._serialize_array)]
        )

    def _parse_lists(self, nested_lists: Any) -> NDArray[Any]:
        try:
            array = np.array(nested_lists, dtype=float)
        except (TypeError, OverflowError) as error:
            raise ValueError(f"array must be nested lists of numbers: {error}") from error
        if array.ndim != self.ndim:
            raise ValueError(f"array must have {self.ndim} dimensions, got {array.ndim}")
        values = array[~np.isnan(array)] if self.allow_nan else array
        if not np.isfinite(values).all():
            raise ValueError(f"array values must be finite, got {values[~np.isfinite(values)][0]}")
        if self.dtype is np.int64 and (invalid := array[(array % 1 != 0) | (array < 0) | (array > 2**31)]).size:
            raise ValueError(f"indices must be integers from 0 to 2**31, got {invalid[0]}")
        return array.astype(self.dtype)

    def _serialize_array(self, array: NDArray[Any]) -> Any:
        return np.where(np.isnan(array), np.array(None), array).tolist()


Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
# Arrays of a stored model. Their dimensions and values are validated when the file is read.
Vector = Annotated[Floats, _ArraySchema(np.float64, 1)]
Matrix = Annotated[Floats, _ArraySchema(np.float64, 2)]
NullableMatrix = Annotated[Floats, _ArraySchema(np.float64, 2, allow_nan=True)]
Indices = Annotated[Ints, _ArraySchema(np.int64, 1)]
IndexMatrix = Annotated[Ints, _ArraySchema(np.int64, 2)]
Mask = NDArray[np.bool_]
Codes = NDArray[np.int8]
Strings = NDArray[Any]
Dates = NDArray[np.datetime64]
STRING_DTYPE = np.dtypes.StringDType()


def split_row_blocks(row_count: int, cells_per_row: int, max_cells: int = 200_000) -> list[slice]:
    """Return row slices of about `max_cells` cells each, to keep pairwise computation in cache and bound its memory."""
    block_size = max(1, max_cells // max(1, cells_per_row))
    return [slice(start, start + block_size) for start in range(0, row_count, block_size)]


def find_unique_rows(table: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the first index of each unique row of `table`, and the inverse indices, as in `numpy.unique`."""
    contiguous = np.ascontiguousarray(table)
    row_bytes = contiguous.dtype.itemsize * contiguous.shape[1]
    # integers sort faster than bytes
    row_keys = contiguous.view(f"u{row_bytes}" if row_bytes in (1, 2, 4, 8) else f"V{row_bytes}").ravel()
    _, first_indices, inverse = np.unique(row_keys, return_index=True, return_inverse=True)
    return first_indices, inverse


def factorize_strings(strings: Strings) -> tuple[list[str], Ints]:
    """Return the unique `strings` in order of first occurrence, and the index of each element in that list."""
    # Equal strings are often consecutive, so only the first of each run is looked up.
    is_run_start = np.ones(len(strings), dtype=bool)
    is_run_start[1:] = strings[1:] != strings[:-1]
    run_values = strings[is_run_start].tolist()
    code_by_string = {string: code for code, string in enumerate(dict.fromkeys(run_values))}
    run_codes = np.fromiter(map(code_by_string.__getitem__, run_values), np.int64, len(run_values))
    run_indices = is_run_start.cumsum() - 1
    return list(code_by_string), run_codes[run_indices]


def get_first_code_points(strings: Strings) -> NDArray[np.uint32]:
    """Return the code point of each string's first character, or 0 if it is empty."""
    return strings.astype("U1").view(np.uint32)


def split_rows_by_group(group_codes: Ints) -> list[Ints]:
    """Return the ascending row indices of each group. `group_codes` holds each row's group number, from 0."""
    return np.split(np.argsort(group_codes, kind="stable"), np.bincount(group_codes).cumsum()[:-1])


def build_mask(strings: Strings, predicate: Callable[[str], object]) -> Mask:
    """Return a mask of the `strings` that satisfy `predicate`, which is called once for each unique string."""
    unique_strings, codes = factorize_strings(strings)
    return np.array([bool(predicate(string)) for string in unique_strings], dtype=bool)[codes]


def compute_softmax(logits: Floats) -> Floats:
    """Return the softmax of each row of `logits`. Importing SciPy for it would take a fifth of `identify`'s time."""
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(weights / weights.sum(1, keepdims=True))


def apply_log_transform(X: Floats, offsets: Floats) -> Floats:
    """Return log(x + offset) for the columns of `X` whose offset is positive, and the other columns unchanged."""
    return np.log(X + offsets, out=X.astype(float), where=offsets > 0)


def apply_inverse_log_transform(transformed: Floats, offsets: Floats) -> Floats:
    """Return the inverse of `apply_log_transform`, with the log-transformed columns clipped at 0."""
    values = np.exp(transformed, out=np.zeros_like(transformed), where=offsets > 0) - offsets
    return np.where(offsets > 0, values.clip(0), transformed)


def compute_log_offsets(X: Floats, median_factor: float) -> Floats:
    """Return the offset of each column of `X` for `apply_log_transform`.

    It is `median_factor` times the median of the positive values, or 0 if the column has a negative value or no
    positive one.
    """
    offsets = np.zeros(X.shape[1])
    for column, values in enumerate(X.T):
        if values.min() >= 0 and values.max() > 0:
            offsets[column] = median_factor * np.median(values[values > 0])
    return offsets
