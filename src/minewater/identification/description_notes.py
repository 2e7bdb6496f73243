"""Restrict the reader's notes on a file to the samples that a description selects."""

import re

from minewater.core.arrays import Mask
from minewater.core.diagnostics import Finding
from minewater.samples.metadata import REMARK
from minewater.samples.table import Samples

_CELL_REFERENCE = re.compile(r"(?:(?P<sheet>[^“]*)!)?(?P<column>[A-Z]*)(?P<row>\d+)(?: “.*)?", re.DOTALL)
_QUOTED_TEXT = re.compile(r"“(.*)”", re.DOTALL)
_ADDRESS_FIELDS = ("cells", "rows")
_TEXT_FIELDS = ("samples", "texts")


def restrict_reader_notes(samples: Samples, selected_mask: Mask) -> list[Finding]:
    """Return the notes of `samples` without the cells, ids and remarks that belong only to unselected samples.

    An item that cannot be attributed to a sample is retained, as is a note on the file as a whole.
    """
    selected_texts, other_texts = (_collect_texts(samples, mask) for mask in (selected_mask, ~selected_mask))
    addresses = [] if samples.places is None else samples.places.tolist()
    is_selected_by_address = dict(zip(addresses, selected_mask.tolist(), strict=False))
    is_selected_by_address |= {address: True for address, flag in zip(addresses, selected_mask, strict=False) if flag}

    def is_retained(field: str, item: str) -> bool:
        quotation = _QUOTED_TEXT.search(item) if field in _ADDRESS_FIELDS else None
        text = quotation[1] if quotation else item
        if (quotation or field in _TEXT_FIELDS) and (text in selected_texts) != (text in other_texts):
            return text in selected_texts
        if field in _ADDRESS_FIELDS and (cell := _CELL_REFERENCE.fullmatch(item)):
            for line in (cell["row"], cell["column"]):
                if (address := f"{cell['sheet'] or ''}#{line}") in is_selected_by_address:
                    return bool(is_selected_by_address[address])
        return True

    notes = []
    for note in samples.notes:
        field = next((name for name in (*_ADDRESS_FIELDS, *_TEXT_FIELDS) if name in note.values), None)
        if field is None or not isinstance(items := note.values[field], list):
            notes.append(note)
        elif retained := [item for item in items if is_retained(field, str(item))]:
            values = {**note.values, field: retained}
            if "count" in values:
                values["count"] -= len(items) - len(retained)
            notes.append(Finding(note.code, values))
    return notes


def _collect_texts(samples: Samples, mask: Mask) -> set[str]:
    """Return the ids, remarks and unparsed cells of the rows in `mask`."""
    columns = (samples.ids, samples.particular(REMARK), *samples.unread.values())
    return {text for column in columns for text in column[mask].tolist()}
