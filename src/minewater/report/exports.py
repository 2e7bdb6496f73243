"""Streaming JSON and CSV export of a `View`."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, is_dataclass
from types import NoneType, SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from minewater.core.diagnostics import Finding, Translator
from minewater.report.blocks import Sheet, View, to_finite
from minewater.report.coded_column import CodedColumn

MAX_MERGED_COMBINATIONS = 5_000
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_SPECIAL_CHARACTER = re.compile(rf'[,"\r\n]|^(?:{_FORMULA.pattern})')  # a text that needs quoting or escaping


def write_json(view: View, translator: Translator, stream: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    stream.write(b'{"samples": [')
    for index, record in enumerate(view.iter_records()):
        comma = "," if index else ""
        stream.write(f"{comma}\n{encode(record)}".encode(errors="replace"))
    trailer = to_jsonable(view.to_json_data()) | {"notes": [serialize_note(note, translator) for note in view.notes]}
    stream.write(f"\n],{json.dumps(trailer, ensure_ascii=False, indent=1)[1:]}\n".encode(errors="replace"))


def serialize_note(note: Finding, translator: Translator) -> dict[str, Any]:
    values = dict(note.values)
    if isinstance(inner := values.pop("note", None), Finding):
        return serialize_note(inner, translator) | {"text": translator.format_finding(note)} | values
    return {"code": note.code, "text": translator.format_finding(note), "values": to_jsonable(values)}


def to_jsonable(value: Any) -> Any:
    """Convert dataclasses and arrays to dicts and lists, recursively, with None for NaN and infinity."""
    if is_dataclass(value) and not isinstance(value, type):
        return to_jsonable(asdict(value))
    if isinstance(value, np.ndarray | np.generic):
        return to_jsonable(value.tolist())
    if isinstance(value, dict):
        return {key: to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    return to_finite(value) if isinstance(value, float) else value


def write_csv(sheet: Sheet, stream: BinaryIO) -> None:
    """Write `sheet` as UTF-8 CSV, one chunk at a time."""
    for index, columns in enumerate(sheet.iter_chunks()):
        lines = [",".join(_format_fields(list(columns)))] if index == 0 else []
        lines += map(",".join, zip(*_iter_field_columns(columns.values()), strict=True))
        # An empty line would be read as no row, rather than as one empty field.
        stream.write("\n".join([*(line or '""' for line in lines), ""]).encode(errors="replace"))


def _iter_field_columns(columns: Iterable[Sequence[Any]]) -> Iterator[Sequence[str]]:
    """Yield `columns` as CSV fields. Adjacent coded columns are merged while they have few distinct combinations."""
    merged = None
    for cells in columns:
        fields = CodedColumn(_format_fields(cells.values), cells.codes) if isinstance(cells, CodedColumn) else None
        if merged and fields and len(merged.values) * len(fields.values) <= MAX_MERGED_COMBINATIONS:
            merged = _merge_fields(merged, fields)
            continue
        if merged:
            yield merged
        if (merged := fields) is None:
            yield _format_fields(cells)
    if merged:
        yield merged


def _merge_fields(left: CodedColumn, right: CodedColumn) -> CodedColumn:
    if len(right.values) == 1:
        return CodedColumn([f"{field},{right.values[0]}" for field in left.values], left.codes)
    pair_codes = left.codes.astype(np.int64) * len(right.values) + right.codes
    is_used = np.bincount(pair_codes) > 0
    pairs = (divmod(code, len(right.values)) for code in np.flatnonzero(is_used).tolist())
    fields = [f"{left.values[first]},{right.values[second]}" for first, second in pairs]
    return CodedColumn(fields, (is_used.cumsum() - 1).take(pair_codes))


def _format_fields(cells: Sequence[Any]) -> Sequence[str]:
    """Return `cells` as CSV fields. Each distinct text is quoted once, which is faster than writing whole rows."""
    if type(next((cell for cell in cells if cell is not None), None)) in (float, int):
        return _format_numbers(cells)
    distinct_cells = set(cells)
    texts = [cell for cell in distinct_cells if isinstance(cell, str)]
    special_texts = list(filter(_SPECIAL_CHARACTER.search, texts))
    if len(texts) == len(distinct_cells) and not special_texts:
        return cells
    quoted_texts: list[str] = []
    writer = csv.writer(SimpleNamespace(write=quoted_texts.append), lineterminator="")
    writer.writerows([_escape_formula(text)] for text in special_texts)
    fields: dict[Any, str] = {None: "", **dict(zip(special_texts, quoted_texts, strict=True))}
    if len(texts) == len(distinct_cells - {None}):
        return list(map(fields.get, cells, cells, strict=True))
    return [fields[cell] if cell in fields else str(cell) for cell in cells]


def _format_numbers(cells: Sequence[Any]) -> Sequence[str]:
    """Return `cells`, mostly numbers, as CSV fields. A compiled JSON encoder is several times faster than `repr`."""
    from pydantic_core import to_json

    if set(map(type, cells)) <= {float, int, NoneType}:
        text = to_json(cells)[1:-1].replace(b"null", b"")
        # JSON differs from `repr` for NaN, infinity and numbers that `repr` writes with an exponent.
        if not text.translate(None, b"0123456789.,-") and b"0.0000" not in text:
            return text.decode().split(",")
    return [
        repr(cell) if type(cell) in (float, int) else "" if cell is None else _format_fields([cell])[0]
        for cell in cells
    ]


def _escape_formula(text: str) -> str:
    """Return `text`, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text
