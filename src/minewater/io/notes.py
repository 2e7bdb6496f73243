"""Group the reader's notes by cause, most serious first."""

from collections.abc import Iterable
from typing import Any

from minewater.core.diagnostics import MAX_LISTED_ITEMS, SIMULATED_DATA_CODE, Finding, make_finding

# Results that may be missing or wrong, then what was left out, then assumptions. Every other note follows these.
_CODES_BY_SEVERITY = (
    SIMULATED_DATA_CODE,
    *("file.scanned_pages", "file.unreadable_pages", "read.long_rows", "read.results_clash", "read.unknown_words"),
    *(
        "read.ambiguous_numbers",
        "read.unreadable",
        "read.unexplained",
        "read.short_rows",
        "read.repeats_split",
        "read.means_used",
    ),
    *("read.ambiguous_dates", "read.invalid_dates", "read.not_understood", "read.sheet_hidden", "read.sheet_skipped"),
    *("read.tables_skipped", "read.numbers_index", "read.numbers_limit", "read.numbers_summary", "read.empty_samples"),
    *(
        "read.open_basis",
        "read.per_kilogram",
        "read.unit_assumed",
        "read.labels_filled",
        "read.date_ranges",
        "read.date_from_title",
        "read.year_from_title",
    ),
)
_JOINED_FIELDS = ("heading", "sheet", "date", "year")  # the notes of one cause differ in these
_MAX_JOINED_TEXTS = 8


def group_notes(notes: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return one note for each cause in `notes`, with their lists joined and their counts summed."""
    groups: dict[object, list[Finding]] = {}
    for note in notes:
        code = "read.results_clash" if note.code == "read.results_clash" else ""
        fixed_values = [
            (name, value)
            for name, value in note.values.items()
            if not isinstance(value, list) and name not in ("count", *_JOINED_FIELDS)
        ]
        groups.setdefault(code or (note.code, repr(fixed_values)), []).append(note)
    ranks = {code: rank for rank, code in enumerate(_CODES_BY_SEVERITY)}
    return tuple(map(_merge_notes, sorted(groups.values(), key=lambda group: ranks.get(group[0].code, len(ranks)))))


def _merge_notes(notes: list[Finding]) -> Finding:
    values: dict[str, Any] = dict(notes[0].values)
    for name, first in values.items():
        all_values = [note.values[name] for note in notes]
        if isinstance(first, list):
            values[name] = list(dict.fromkeys(item for items in all_values for item in items))[:MAX_LISTED_ITEMS]
        elif name == "count":
            values[name] = sum(all_values)
        elif name in _JOINED_FIELDS:
            texts = list(dict.fromkeys(all_values))
            values[name] = ", ".join(texts[:_MAX_JOINED_TEXTS] + ["…"] * (len(texts) > _MAX_JOINED_TEXTS))
    if notes[0].code == "read.results_clash" and len(keys := {note.values["analyte"]: None for note in notes}) > 1:
        return make_finding("read.several_results_clash", analytes=list(keys), cells=values["cells"])
    return Finding(notes[0].code, values)
