"""A dictionary-encoded column of a sheet, whose distinct values are formatted only once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minewater.core.arrays import Floats, Mask, find_unique_rows

BITS_PER_WORD = 64
SHORT_WORD_BITS = 16


@dataclass(frozen=True, eq=False)
class CodedColumn(Sequence[Any]):
    """A sequence whose item at each index is `values[codes[index]]`."""

    values: Sequence[Any]
    codes: NDArray[np.integer]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: int | slice) -> Any:
        return (
            CodedColumn(self.values, self.codes[index]) if isinstance(index, slice) else self.values[self.codes[index]]
        )

    def __iter__(self) -> Iterator[Any]:
        cells: list[Any] = np.fromiter(self.values, object, len(self.values)).take(self.codes).tolist()
        return iter(cells)


def encode_numbers(values: Floats, decimals: int) -> CodedColumn:
    """Return `values` rounded to `decimals`, with None for NaN."""
    has_value = ~np.isnan(values)
    codes = np.zeros(len(values), dtype=np.int64)
    distinct_values, inverse = np.unique(values[has_value].round(decimals) + 0.0, return_inverse=True)  # no -0.0
    codes[has_value] = inverse + 1
    return CodedColumn([None, *distinct_values.tolist()], codes)


def encode_flags(
    flags: Mapping[str, Mask], row_count: int, collect: Callable[[Iterable[str]], Any] = list
) -> CodedColumn:
    """Return, for each row, `collect` applied to the keys whose mask is set."""
    flags = {key: mask for key, mask in flags.items() if mask.any()}
    if not flags:
        return CodedColumn([collect(())], np.zeros(row_count, dtype=np.int8))
    word_type = np.uint16 if len(flags) <= SHORT_WORD_BITS else np.uint64  # NumPy sorts 16-bit words by radix
    bits = np.zeros((row_count, 1 + len(flags) // BITS_PER_WORD), word_type)
    for index, mask in enumerate(flags.values()):
        word, bit = divmod(index, BITS_PER_WORD)
        bits[:, word] |= mask * word_type(1 << bit)
    first_rows, codes = find_unique_rows(bits)
    patterns = zip(*(mask[first_rows].tolist() for mask in flags.values()), strict=True)
    return CodedColumn([collect(compress(flags, pattern)) for pattern in patterns], codes)
