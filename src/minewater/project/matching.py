"""Import matching (record linkage): find the rows of a table that are already stored as analyses.

1. A row that contradicts no cell of an analysis matches it, if they share a key or their results are equal.
   A key is a date with a sample id or a site, at one depth. Such a row can only add cells.
2. A stored cell is replaced only by a new version of the same file (`_is_correction`), or on the user's request.
3. Any other row is new. If it shares an id, a key or most results with an analysis, both are stored and the pair
   is reported as a conflict for the user to resolve.

Rows of different treatment stages or sampling rounds are never paired. Nor is a site's next sample with its last one
(`_is_resampling`), although a stable water repeats most of its results.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

from minewater.io.parsing.normalization import make_label_key
from minewater.io.parsing.vocabulary import get_column_role
from minewater.monitoring.sites import split_joined_id
from minewater.project.analysis import (
    DISSOLVED,
    METADATA_COLUMNS,
    TOTAL,
    UNKNOWN_BASIS,
    UNREADABLE_PREFIX,
    Analysis,
    Cells,
    format_column,
    split_column,
)
from minewater.samples.metadata import OCCASION_ROLES

MIN_AGREEING_RESULTS = 3  # fewer could agree by coincidence
TIME = "time"  # differing label when only one of two rows has a time of day
OCCASION = "occasion"  # depth or time, which distinguishes samples of one site and date
UNSTATED = "unstated"  # differing label when only one of two rows has a stage or round, and their results are not equal
_NON_RESULT_COLUMNS = frozenset((*METADATA_COLUMNS, OCCASION))
_DEPTH_HEADING = re.compile("depth|elevation|interval|[孔井埋]深|深度|标高|高程|层位", re.IGNORECASE)
_ADDRESS_ID = re.compile(r"#(\d+|[A-Z]+)")
_SERIAL_ID = re.compile(r"\+?\d+")
_ID_SEPARATOR = re.compile(r"[-_#\s]+")
MAX_BLOCK_SIZE = 30  # a more frequent blocking key is not discriminative
_LOCATION_LABELS = frozenset(("site", OCCASION))
type BlockingKey = tuple[str, ...]
type Versions = Mapping[int, Sequence[Cells]]


def has_explicit_id(cells: Cells) -> bool:
    """Return whether the id was in the file. A generated id, such as "#5", changes when rows are sorted."""
    return not _ADDRESS_ID.fullmatch(cells.get("id", "#1"))


def get_distinctive_id(cells: Cells) -> str:
    """Return the id, or "" if it is generated or is a serial number, which any file may reuse."""
    if not has_explicit_id(cells) or _SERIAL_ID.fullmatch(cells["id"]):
        return ""
    return cells["id"]


def get_date(cells: Cells) -> str:
    date = cells.get("date", "")
    return "" if date.startswith(UNREADABLE_PREFIX) else date


def is_informative(result: str) -> bool:
    """Return whether `result` is neither a non-detect nor zero, which most samples have in common."""
    return result != "0" and not result.startswith("<")


def list_result_columns(cells: Cells) -> list[str]:
    return [column for column in cells if column not in _NON_RESULT_COLUMNS]


def split_total_and_dissolved(cells: Cells) -> Cells:
    """Return `cells` with each total under its plain key, replacing the result chosen from total and dissolved."""
    split = dict(cells)
    for column in cells:
        key, variant = split_column(column)
        if variant == DISSOLVED:
            split[key] = split.pop(format_column(key, TOTAL), "")
    return {column: text for column, text in split.items() if text}


def _is_occasion(heading: str) -> bool:
    return get_column_role(heading).name == OCCASION or bool(_DEPTH_HEADING.search(heading))


def make_comparable(cells: Cells, unrecognized_cells: Cells | None = None) -> Cells:
    """Return `cells` with one column per measured quantity, and any depth, stage or round of `unrecognized_cells`."""
    comparable = split_total_and_dissolved(cells)
    for column in cells:
        key, variant = split_column(column)
        if variant == UNKNOWN_BASIS:
            comparable[key] = f"{comparable.pop(column)} {UNKNOWN_BASIS}"
    if occasions := [text for heading, text in (unrecognized_cells or {}).items() if _is_occasion(heading)]:
        comparable[OCCASION] = " ".join(occasions)
    for heading, text in (unrecognized_cells or {}).items():
        if (role := get_column_role(heading).name) in OCCASION_ROLES and text != UNREADABLE_PREFIX:
            comparable.setdefault(role, text)
    return comparable


def _split_joined_ids(rows: list[Cells], versions: Versions) -> tuple[list[Cells], Versions]:
    """Return `rows` and `versions` with any stage and round moved out of the id, if any of them has such a label.

    A mine file may hold ids such as "A 进口-1", which earlier releases joined from the labels of a sample.
    """
    labels_by_words = {
        _split_words(" ".join(labels.values())): labels
        for cells in chain(rows, *versions.values())
        if any(role in cells for role in OCCASION_ROLES)
        for labels in [{role: cells[role] for role in ("id", *OCCASION_ROLES) if role in cells}]
    }
    if not labels_by_words:
        return rows, versions

    @cache
    def parse_id(joined_id: str) -> Cells:
        if " " in joined_id and (labels := labels_by_words.get(_split_words(joined_id))):
            return labels
        name, labels = split_joined_id(joined_id)
        return labels | {"id": name} if labels else {}

    def split_cells(cells: Cells) -> Cells:
        labels = parse_id(cells.get("id", ""))
        if not labels or _has_other_occasion(labels, cells):
            return cells
        site = "" if cells.get("site") == cells["id"] else cells.get("site", "")
        name = labels.get("id") or site or labels.get("stage") or cells["id"]
        return labels | cells | {"id": name} | ({"site": site or name} if "site" in cells else {})

    return list(map(split_cells, rows)), {number: list(map(split_cells, cells)) for number, cells in versions.items()}


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(filter(None, _ID_SEPARATOR.split(text.casefold())))


def _has_other_occasion(new: Cells, old: Cells) -> bool:
    """Return whether both rows have a stage or both have a round, and it differs."""
    return any(
        role in new and role in old and make_label_key(new[role]) != make_label_key(old[role])
        for role in OCCASION_ROLES
    )


@dataclass(frozen=True)
class RecordSimilarity:
    """The agreement of two rows, in the cells that both fill.

    `equal_count` and `differing_count` count results, and `agreeing_count` the equal results that are informative.
    Rows are from the `same_event` if they share a date, and a site or distinctive id (`same_name`).
    """

    agreeing_count: int
    equal_count: int
    differing_count: int
    equal_cell_count: int
    differing_labels: frozenset[str]
    same_id: bool
    same_name: bool
    same_site: bool
    same_event: bool

    @property
    def is_mostly_equal(self) -> bool:
        return self.agreeing_count >= max(MIN_AGREEING_RESULTS, 2 * self.differing_count)


def compare_rows(new: Cells, old: Cells) -> RecordSimilarity:
    results = [column for column in list_result_columns(new) if column in old]
    equal = [new[column] for column in results if new[column] == old[column]]
    same_date = bool(get_date(new)) and get_date(new) == get_date(old)
    same_name = bool(get_distinctive_id(new)) and get_distinctive_id(new) == get_distinctive_id(old)
    differing_labels = _find_differing_labels(new, old)
    agreeing_count = sum(map(is_informative, equal))
    if any((role in new) != (role in old) for role in OCCASION_ROLES):
        has_same_columns = len(results) == len(list_result_columns(new)) == len(list_result_columns(old))
        if len(equal) < len(results) or not (has_same_columns or agreeing_count >= MIN_AGREEING_RESULTS):
            differing_labels |= {UNSTATED}
    same_site = "site" in new and "site" in old and "site" not in differing_labels
    return RecordSimilarity(
        agreeing_count=agreeing_count,
        equal_count=len(equal),
        differing_count=len(results) - len(equal),
        equal_cell_count=len(new.items() & old.items()),
        differing_labels=differing_labels,
        same_id=has_explicit_id(new) and new["id"] == old.get("id"),
        same_name=same_name,
        same_site=same_site,
        same_event=same_date and (same_name or same_site),
    )


def _find_differing_labels(new: Cells, old: Cells) -> frozenset[str]:
    pairs = {
        "id": (get_distinctive_id(new), get_distinctive_id(old)),
        "source": (new.get("source", ""), old.get("source", "")),
        "site": (new.get("site", ""), old.get("site", "")),
        "mine": (new.get("mine", ""), old.get("mine", "")),
        OCCASION: (new.get(OCCASION, ""), old.get(OCCASION, "")),
    }
    differing = set()
    for label, (new_value, old_value) in pairs.items():
        if (
            new_value
            and old_value
            and new_value != old_value
            and make_label_key(new_value) != make_label_key(old_value)
        ):
            differing.add("site" if label == "mine" else label)  # two mines may use the same site name
    earlier, later = sorted([get_date(new), get_date(old)])
    if earlier and earlier != later:
        differing.add(TIME if later.startswith(f"{earlier} ") else "date")
    return frozenset(differing)


@dataclass(frozen=True)
class Matches:
    """Record numbers by row index: `numbers` for matches, and `conflicts` for conflicts.

    The table is a new version of the spreadsheets in `superseded`.
    """

    numbers: dict[int, int]
    conflicts: dict[int, int]
    superseded: list[int]


@dataclass(frozen=True)
class _Candidate:
    row: int
    number: int
    cells: Cells  # of the analysis
    similarity: RecordSimilarity


class _Assignment:
    """A one-to-one mapping of rows to record numbers, in which the first pairing wins."""

    def __init__(self) -> None:
        self.numbers: dict[int, int] = {}
        self.assigned_numbers: set[int] = set()

    def add_pair(self, row: int, number: int) -> None:
        if row not in self.numbers and number not in self.assigned_numbers:
            self.numbers[row] = number
            self.assigned_numbers.add(number)


def match_rows(
    rows: Sequence[Cells],
    stored: Mapping[int, Analysis],
    same_file: Sequence[int] = (),
    unrecognized_cells: Sequence[Cells] = (),
    resolve_label: Callable[[str], str] = str,
) -> Matches:
    """Return the matches of `rows` among the `stored` analyses.

    `same_file` has the spreadsheets with the table's file name, oldest first. `unrecognized_cells` has each row's cells
    under unrecognised headings, and `resolve_label` returns the merged source name of a label.
    """

    def prepare_cells(cells: Cells, unrecognized: Cells | None) -> Cells:
        return make_comparable(cells, unrecognized) | (
            {"source": resolve_label(cells["source"])} if "source" in cells else {}
        )

    rows = list(map(prepare_cells, rows, unrecognized_cells or [{}] * len(rows), strict=True))
    # Among exact duplicates, prefer analyses from the same file, and then those still in their spreadsheet.
    numbers = sorted(
        stored, key=lambda number: (stored[number].spreadsheet not in same_file, stored[number].is_removed_from_source)
    )
    versions: Versions = {
        number: [prepare_cells(cells, stored[number].unrecognized_cells) for cells in _list_versions(stored[number])]
        for number in numbers
    }
    rows, versions = _split_joined_ids(rows, versions)
    pairs = _match_equal_rows(rows, versions, stored, same_file)
    candidates = _find_candidates(rows, versions, pairs)

    # An unchanged row shows which earlier file of this name the table continues.
    unchanged = pairs.assigned_numbers | {
        candidate.number for candidate in candidates if _is_match(candidate.similarity)
    }
    candidates = [candidate for candidate in candidates if not _is_resampling(candidate, bool(unchanged))]
    unchanged_sheets = {stored[number].spreadsheet for number in unchanged}
    continued = [sheet for sheet in same_file if sheet in unchanged_sheets]
    origin_sheets = continued or same_file[-1:]
    recurring = (
        _find_recurring([cells for cells, *_ in versions.values()]) | _find_recurring(rows) if candidates else set()
    )
    for candidate in candidates:
        analysis = stored[candidate.number]
        foreign_cells = {column: candidate.cells.get(column) for column in analysis.foreign_columns}
        keeps_foreign = all(text in (None, rows[candidate.row].get(key, text)) for key, text in foreign_cells.items())
        is_from_origin = analysis.spreadsheet in origin_sheets and not analysis.is_removed_from_source and keeps_foreign
        if _is_match(candidate.similarity) or (
            is_from_origin and _is_correction(candidate, bool(continued), recurring)
        ):
            pairs.add_pair(candidate.row, candidate.number)
    matched = dict(pairs.numbers)

    for candidate in sorted(
        candidates, key=lambda candidate: (not candidate.similarity.is_mostly_equal, -candidate.number)
    ):
        if stored[candidate.number].exclusion_reason is None and _is_conflict(candidate, recurring):
            pairs.add_pair(candidate.row, candidate.number)
    conflicts = {row: number for row, number in sorted(pairs.numbers.items()) if row not in matched}
    matched_sheets = {stored[number].spreadsheet for number in matched.values()}
    return Matches(matched, conflicts, [sheet for sheet in origin_sheets if sheet in matched_sheets])


def find_duplicates(rows: Sequence[Cells], stored: Mapping[int, Analysis], allow_other_date: bool) -> dict[int, int]:
    """Return, by row index, the number of the stored analysis of the same sample, even if either was corrected.

    This only prevents a sample from counting twice in a site's series, and changes no stored data.
    """
    rows, versions = _split_joined_ids(
        list(map(make_comparable, rows)),
        {number: list(map(make_comparable, _list_versions(analysis))) for number, analysis in stored.items()},
    )
    pairs = _Assignment()
    for candidate in _find_candidates(rows, versions, pairs):
        similarity = candidate.similarity
        is_corrected = similarity.is_mostly_equal and not similarity.differing_labels & _LOCATION_LABELS
        if allow_other_date:
            has_same_key = (
                similarity.same_event and similarity.same_name and UNSTATED not in similarity.differing_labels
            )
            is_corrected = similarity.same_site and (is_corrected or has_same_key)
        else:
            is_corrected &= similarity.same_event and not similarity.differing_labels
        if is_corrected or _is_match(similarity):
            pairs.add_pair(candidate.row, candidate.number)
    return pairs.numbers


def _is_match(similarity: RecordSimilarity) -> bool:
    """Apply rule 1 of the module docstring."""
    is_compatible = not similarity.differing_count and not similarity.differing_labels
    return is_compatible and (similarity.same_event or similarity.is_mostly_equal)


def _is_resampling(candidate: _Candidate, has_unchanged_rows: bool) -> bool:
    """Return whether the row has another date and other results, and no id that identifies one sample.

    An id does not if it is the site's name, or if no row is unchanged: a laboratory may reuse its ids in every round.
    """
    similarity, cells = candidate.similarity, candidate.cells
    if "date" not in similarity.differing_labels or not similarity.differing_count:
        return False
    return not has_unchanged_rows or make_label_key(cells.get("id", "")) == make_label_key(cells.get("site", ""))


def _is_correction(candidate: _Candidate, has_unchanged_rows: bool, recurring: set[BlockingKey]) -> bool:
    """Apply rule 2 of the module docstring, to an analysis that the new version of its file no longer contains.

    A laboratory may reuse the file name and ids for every round. So unless the key is unchanged, enough results must be
    unchanged too.
    """
    similarity = candidate.similarity
    labels = similarity.differing_labels
    if "date" in labels:
        name, results = _get_identity_keys(candidate.cells)
        has_unique_id = similarity.same_id and name not in recurring
        if labels != {"date"} or similarity.agreeing_count == 0:
            return False
        if similarity.differing_count == 0:
            is_sample_id = has_unique_id and similarity.same_name
            return (has_unchanged_rows or similarity.is_mostly_equal) and (is_sample_id or results not in recurring)
        # An id without a separate site may name a well, so more results must agree.
        min_agreeing = similarity.differing_count + (not similarity.same_site)
        return has_unchanged_rows and has_unique_id and similarity.agreeing_count >= min_agreeing
    if OCCASION in labels:
        return similarity.is_mostly_equal and similarity.differing_count == 0
    if similarity.is_mostly_equal or (similarity.same_event and not labels):
        return True
    if labels - {"source"}:
        return (
            (similarity.same_id or similarity.same_event)
            and similarity.differing_count == 0
            and similarity.agreeing_count > 0
        )
    has_key = similarity.same_id or similarity.same_site
    return has_key and (similarity.differing_count <= 1 or similarity.equal_count > similarity.differing_count)


def _is_conflict(candidate: _Candidate, recurring: set[BlockingKey]) -> bool:
    """Apply rule 3 of the module docstring."""
    similarity = candidate.similarity
    name, results = _get_identity_keys(candidate.cells)
    if similarity.is_mostly_equal and not similarity.differing_count and results not in recurring:
        return True
    if similarity.differing_labels & _LOCATION_LABELS:
        return False
    if "date" in similarity.differing_labels:
        return (
            similarity.same_name
            and name not in recurring
            and similarity.agreeing_count >= max(1, similarity.differing_count)
        )
    is_same_undated_site = (
        similarity.same_site and not get_date(candidate.cells) and "id" not in similarity.differing_labels
    )
    return similarity.same_event or similarity.same_name or similarity.is_mostly_equal or is_same_undated_site


def _list_versions(analysis: Analysis) -> list[Cells]:
    """Return the imported cells and the edited cells, since a spreadsheet may contain either."""
    if not analysis.edits or not analysis.imported:
        return [analysis.cells]
    return [analysis.imported, analysis.cells]


def _match_equal_rows(
    rows: Sequence[Cells], versions: Versions, stored: Mapping[int, Analysis], same_file: Sequence[int]
) -> _Assignment:
    """Pair the rows that equal an analysis in every cell.

    An undated row with few detections can equal another round's by coincidence. It is paired with a row of another file
    only if one of the two files contains all of the other.
    """

    def get_content(cells: Cells) -> frozenset[tuple[str, str]]:
        return frozenset(cell for cell in cells.items() if cell[0] != "id" or has_explicit_id(cells))

    numbers_by_content = defaultdict(list)
    for number in reversed(list(versions)):
        for cells in versions[number]:
            numbers_by_content[get_content(cells)].append(number)
    pairs = _Assignment()
    for row, cells in enumerate(rows):
        candidates = numbers_by_content.get(get_content(cells), [])
        while candidates and row not in pairs.numbers:
            pairs.add_pair(row, candidates.pop())
    if len(pairs.numbers) == len(rows):
        return pairs

    partly_matched = {stored[number].spreadsheet for number in stored if number not in pairs.assigned_numbers}
    partly_matched -= set(same_file)
    confirmed = _Assignment()
    for row, number in pairs.numbers.items():
        cells = rows[row]
        is_distinctive = (
            get_date(cells)
            or sum(is_informative(cells[key]) for key in list_result_columns(cells)) >= MIN_AGREEING_RESULTS
        )
        if is_distinctive or stored[number].spreadsheet not in partly_matched:
            confirmed.add_pair(row, number)
    return confirmed


def _find_candidates(rows: Sequence[Cells], versions: Versions, pairs: _Assignment) -> list[_Candidate]:
    """Return the unpaired rows and analyses that share a blocking key, by decreasing agreement."""
    unpaired_rows = {row: cells for row, cells in enumerate(rows) if row not in pairs.numbers}
    if not unpaired_rows:
        return []
    unpaired_versions = [
        (number, cells) for number in versions if number not in pairs.assigned_numbers for cells in versions[number]
    ]
    row_columns = {column for cells in unpaired_rows.values() for column in list_result_columns(cells)}
    columns = sorted(row_columns & {column for _, cells in unpaired_versions for column in cells})
    indices_by_key = defaultdict(list)
    for index, (_, cells) in enumerate(unpaired_versions):
        for key in _list_blocking_keys(cells, columns):
            indices_by_key[key].append(index)

    candidates = []
    for row, cells in unpaired_rows.items():
        blocks = [indices_by_key.get(key, []) for key in _list_blocking_keys(cells, columns)]
        for index in {index for block in blocks if len(block) <= MAX_BLOCK_SIZE for index in block}:
            number, old = unpaired_versions[index]
            if not _has_other_occasion(cells, old):
                candidates.append(_Candidate(row, number, old, compare_rows(cells, old)))
    return sorted(
        candidates,
        key=lambda candidate: (
            -candidate.similarity.agreeing_count,
            -candidate.similarity.equal_cell_count,
            candidate.row,
            candidate.number,
        ),
    )


def _list_blocking_keys(cells: Cells, columns: Sequence[str]) -> list[BlockingKey]:
    """Return the blocking keys of a row. Results are used in pairs, as single values recur in a long ledger."""
    results = [f"{column}={cells[column]}" for column in columns if column in cells and is_informative(cells[column])]
    keys: list[BlockingKey] = [*pairwise(results), ("results", *results)]
    if has_explicit_id(cells):
        keys += [("id", cells["id"]), ("id", cells["id"], get_date(cells))]
    if "site" in cells:
        keys.append(("site", make_label_key(cells["site"]), get_date(cells)))
    if any(occasion := [make_label_key(cells.get(role, "")) for role in OCCASION_ROLES]):
        keys += [("occasion", *occasion, *key) for key in keys if key[0] in ("id", "site")]
    return keys


def _get_identity_keys(cells: Cells) -> tuple[BlockingKey, BlockingKey]:
    """Return the keys for a row's id and for its results."""
    results = sorted(f"{column}={cells[column]}" for column in list_result_columns(cells))
    return ("id", cells.get("id", "")), ("results", *results)


def _find_recurring(rows: Sequence[Cells]) -> set[BlockingKey]:
    counts = Counter(key for cells in rows for key in _get_identity_keys(cells))
    return {key for key, count in counts.items() if count > 1}
