"""Plan the import of a spreadsheet, or of a new version of one, into a project."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.storage import Upload
from minewater.identification.ledger import MAX_SAMPLES
from minewater.io.options import ReadOptions
from minewater.io.parsing.normalization import make_label_key
from minewater.io.templates import record_layouts
from minewater.monitoring.sites import find_sites
from minewater.project.analysis import (
    DISSOLVED,
    METADATA_COLUMNS,
    TOTAL,
    Analysis,
    Cells,
    DatasetKind,
    choose_total_or_dissolved,
    convert_to_rows,
    format_column,
    has_mixed_ion_units,
    list_columns,
    split_column,
)
from minewater.project.config import Spreadsheet, make_attachment
from minewater.project.matching import (
    Matches,
    get_distinctive_id,
    has_explicit_id,
    match_rows,
    split_total_and_dissolved,
)
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.samples.table import Samples

MAX_RESULTS = 2_000_000  # per dataset


@dataclass(frozen=True)
class CellDifference:
    sample: str
    column: str
    before: str
    after: str


@dataclass(frozen=True, eq=False)
class ImportPlan:
    """The effect of an import. In `edit_conflicts`, `before` is the retained edit and `after` the spreadsheet's cell.

    `conflicts` are the cells in which a new row differs from a stored analysis that it may be a correction of.
    """

    samples: Samples
    dataset: DatasetKind
    change: Change
    new: list[str]
    changed: list[CellDifference]
    unchanged_count: int
    removed: list[str]
    edit_conflicts: list[CellDifference]
    conflicts: list[CellDifference]
    notes: tuple[Finding, ...]


def plan_import(
    snapshot: ProjectSnapshot,
    dataset: DatasetKind,
    upload: Upload,
    options: ReadOptions,
    samples: Samples,
    replace_conflicts: bool = False,
) -> ImportPlan:
    """Plan the import of `samples`, which were read from `upload` with `options`. See `matching` for the row rules.

    With `replace_conflicts`, a row replaces the analysis that it conflicts with.
    """
    if dataset == "ledger" and not samples.has_sources:
        raise InputError("error.no_source_column", file=samples.name)
    check_dataset_size(len(samples), len(samples.results))
    rows = convert_to_rows(samples if dataset == "ledger" else replace(samples, sites=find_sites(samples)[0]))
    addresses = [""] * len(rows) if samples.places is None else samples.places.tolist()
    unrecognized_cells = [
        {heading: texts[row] for heading, texts in samples.unread_columns.items() if texts[row]}
        for row in range(len(rows))
    ]
    stored = {number: snapshot.analyses[number] for number in snapshot.list_numbers(dataset)}
    sheets = {number: sheet for number, sheet in snapshot.config.spreadsheets.items() if sheet.dataset == dataset}
    file = make_attachment(upload)

    # Each sheet of a workbook is a separate spreadsheet.
    files = {number: sheet.file for number, sheet in sheets.items() if sheet.options.sheet == options.sheet}
    same_content = [number for number, other in files.items() if other.digest == file.digest]
    same_file = [number for number, other in files.items() if other.name == file.name or number in same_content]
    matches = _match_by_address(addresses, stored, same_content[0]) if same_content else None
    filled_columns = list_columns(rows)
    columns = {*filled_columns, *(column.meaning for column in samples.columns)}
    split_rows = list(map(split_total_and_dissolved, rows))
    measured_columns = {column for cells in split_rows for column in cells}
    if matches:
        # A column correction may have unmapped a column, whose cells must then be removed.
        earlier_columns = sheets[same_content[0]].columns
        columns |= set(earlier_columns)
        measured_columns |= set(split_total_and_dissolved(dict(zip(earlier_columns, earlier_columns, strict=True))))
    else:
        matches = match_rows(rows, stored, same_file, unrecognized_cells, snapshot.config.resolve_label)
    replacements = matches.conflicts if replace_conflicts else {}
    numbers = matches.numbers | replacements
    spreadsheet = next(iter(matches.superseded + same_content), 1 + max(snapshot.config.spreadsheets, default=0))
    # A file that matches at least half of another's rows becomes their origin, so its next version can correct them.
    sizes = Counter(analysis.spreadsheet for analysis in stored.values() if not analysis.is_removed_from_source)
    matched_counts = Counter(stored[number].spreadsheet for number in numbers.values())
    transferred = {None, *(sheet for sheet, count in matched_counts.items() if 2 * count >= sizes[sheet])}

    analyses: dict[int, Analysis] = {}
    new_names: list[str] = []
    changed: list[CellDifference] = []
    unchanged_count = 0
    for row, cells in enumerate(rows):
        if row not in numbers:
            analysis = Analysis(
                dataset,
                cells,
                spreadsheet=spreadsheet,
                address=addresses[row],
                unrecognized_cells=unrecognized_cells[row],
            )
            analyses[snapshot.next_number + len(new_names)] = analysis
            new_names.append(cells["id"])
            continue
        old = stored[numbers[row]]
        is_replacement = old.spreadsheet in matches.superseded or row in replacements
        merged = _merge_cells(old, split_rows[row], measured_columns if is_replacement else None)
        analysis, differences = _update_imported_cells(old, merged, columns, snapshot)
        replaced_headings = sheets[old.spreadsheet].headings if is_replacement and old.spreadsheet else ()
        unrecognized = {
            key: text for key, text in snapshot.get_unrecognized_cells(old).items() if key not in replaced_headings
        }
        analysis = replace(analysis, unrecognized_cells=unrecognized | unrecognized_cells[row])
        if is_replacement or (old.spreadsheet in transferred and old.imported.keys() <= cells.keys()):
            analysis = replace(analysis, spreadsheet=spreadsheet, address=addresses[row], is_removed_from_source=False)
            foreign_columns = set(old.foreign_columns) - split_rows[row].keys()
        else:
            foreign_columns = set(old.foreign_columns) | (
                split_rows[row].keys() - split_total_and_dissolved(old.imported).keys()
            )
        analyses[numbers[row]] = replace(analysis, foreign_columns=tuple(sorted(foreign_columns)))
        changed += differences
        if not differences:
            unchanged_count += 1
    edit_conflicts = [difference for analysis in analyses.values() for difference in list_edit_conflicts(analysis)]
    notes = _build_import_notes(snapshot, dataset, [stored[number] for number in numbers.values()], columns, rows)
    others = {number: analysis for number, analysis in stored.items() if number not in analyses}
    missing = [number for number, analysis in others.items() if analysis.spreadsheet in matches.superseded]
    analyses |= {number: replace(stored[number], is_removed_from_source=True) for number in missing}
    corrected = []
    if replace_conflicts and same_content:
        # Both versions are already stored, so exclude the earlier analysis, which loses no data.
        earlier = match_rows(rows, others, (), unrecognized_cells, snapshot.config.resolve_label).conflicts
        corrected = [number for row, number in earlier.items() if number < numbers.get(row, 0)]
    for number in corrected:
        analyses[number] = replace(analyses.get(number, stored[number]), exclusion_reason=f"→ {upload.name}")
    if corrected:
        names = [stored[number].name for number in corrected]
        notes += (make_finding("mine.conflicts_excluded", count=len(names), samples=names),)
    # Do not report analyses that the user has already excluded or dropped.
    removed = sorted(set(missing) & set(snapshot.list_active_numbers(dataset)) - set(corrected))
    validate_dataset(list({**stored, **analyses}.values()))

    headings = tuple(dict.fromkeys(column.heading for column in samples.columns))
    layouts = record_layouts(upload, options)
    sheet = Spreadsheet(dataset, file, options, headings, samples.simulated, tuple(filled_columns), layouts)
    config = replace(snapshot.config, spreadsheets={**snapshot.config.spreadsheets, spreadsheet: sheet})
    counts = {"new": len(new_names), "changed": len(rows) - len(new_names) - unchanged_count, "gone": len(removed)}
    description = make_finding("change.imported", file=upload.name, book=make_finding(f"mine.{dataset}"), **counts)
    change = Change(description, analyses, config, (upload.content,))
    if dataset == "ledger":
        notes += tuple(misspelling.to_finding() for misspelling in snapshot.with_change(change).misspellings)
    removed_names = [stored[number].name for number in removed]
    open_conflicts = {} if replace_conflicts else matches.conflicts
    conflicts = [
        difference
        for row, number in open_conflicts.items()
        for difference in _list_differences(stored[number], rows[row])
    ]
    return ImportPlan(
        samples, dataset, change, new_names, changed, unchanged_count, removed_names, edit_conflicts, conflicts, notes
    )


def _list_differences(analysis: Analysis, cells: Cells) -> list[CellDifference]:
    """Return the cells that both fill differently or, if there are none, those that only `cells` fill.

    Rows that are equal in every cell are listed by their id.
    """
    differences = [
        CellDifference(analysis.name, column, analysis.cells.get(column, ""), text)
        for column, text in cells.items()
        if text != analysis.cells.get(column) and (column != "id" or get_distinctive_id(cells))
    ]
    equal_ids = [CellDifference(analysis.name, "id", analysis.name, cells["id"])]
    return [difference for difference in differences if difference.before] or differences or equal_ids


def list_edit_conflicts(analysis: Analysis) -> list[CellDifference]:
    return [
        CellDifference(analysis.name, column, analysis.edits[column], analysis.imported.get(column, ""))
        for column in analysis.conflicting_columns
    ]


def _match_by_address(addresses: Sequence[str], stored: dict[int, Analysis], spreadsheet: int) -> Matches | None:
    """Match the rows of an identical file that is read with other options, or return None if the addresses differ."""
    numbers = {
        analysis.address: number
        for number, analysis in stored.items()
        if analysis.spreadsheet == spreadsheet and not analysis.is_removed_from_source
    }
    if len(set(addresses)) < len(addresses) or set(addresses) != set(numbers):
        return None
    return Matches({row: numbers[address] for row, address in enumerate(addresses)}, {}, [spreadsheet])


def _merge_cells(analysis: Analysis, cells: Cells, replaced_columns: Collection[str] | None) -> Cells:
    """Return the `cells` of a row, with those imported cells of `analysis` that the row must not clear.

    `replaced_columns` are the measured quantities of a file that replaces the analysis. With None, the row only adds.
    `cells` come from `split_total_and_dissolved`, since a total and its dissolved part are separate quantities.
    """
    imported = split_total_and_dissolved(analysis.imported)
    if replaced_columns is None:
        merged = cells | imported
    else:
        dissolved_keys = {key for key, variant in map(split_column, cells | imported) if variant == DISSOLVED}
        retained = {
            column: text
            for column, text in imported.items()
            if column in analysis.foreign_columns
            or (split_column(column)[0] in dissolved_keys and column not in replaced_columns)
        }
        merged = retained | cells
    for key, variant in map(split_column, list(merged)):
        if variant == DISSOLVED:
            if key in merged:
                merged[format_column(key, TOTAL)] = merged[key]
            merged[key] = choose_total_or_dissolved(key, merged)
    return merged


def _update_imported_cells(
    analysis: Analysis, cells: Cells, columns: set[str], snapshot: ProjectSnapshot
) -> tuple[Analysis, list[CellDifference]]:
    """Return `analysis` with `cells` imported in `columns`, and the differences. Manual edits take precedence."""
    if cells == analysis.imported:
        return analysis, []
    imported = dict(analysis.imported)
    conflicting = list(analysis.conflicting_columns)
    differences = []
    for column in dict.fromkeys([*cells, *analysis.imported]):
        before = analysis.imported.get(column, "")
        after = cells.get(column, "")
        if before == after or not {column, split_column(column)[0]} & columns:
            continue
        if column == "source" and before and _is_same_source(before, after, snapshot):
            continue
        imported[column] = after
        if column == "id" and not has_explicit_id(cells):
            if has_explicit_id(analysis.imported):
                imported[column] = before
            continue
        if column not in analysis.edits:
            differences.append(CellDifference(analysis.name, column, before, after))
            continue
        edit = analysis.edits[column]
        agrees = after == edit or (column == "source" and _is_same_source(edit, after, snapshot))
        conflicting = [other for other in conflicting if other != column]
        if not agrees:
            conflicting.append(column)
    imported = {column: text for column, text in imported.items() if text}
    return replace(analysis, imported=imported, conflicting_columns=tuple(conflicting)), differences


def _is_same_source(label: str, other: str, snapshot: ProjectSnapshot) -> bool:
    """Return whether `other` is `label` or its merged source name, which is what an export contains."""
    return bool(other) and make_label_key(other) in (
        make_label_key(label),
        make_label_key(snapshot.config.resolve_label(label)),
    )


def _build_import_notes(
    snapshot: ProjectSnapshot, dataset: DatasetKind, matched: list[Analysis], columns: set[str], rows: list[Cells]
) -> tuple[Finding, ...]:
    notes = []
    imported_keys = {split_column(column)[0] for column in columns}
    stored_keys = dict.fromkeys(split_column(column)[0] for analysis in matched for column in analysis.imported)
    if absent := [key for key in stored_keys if key not in METADATA_COLUMNS and key not in imported_keys]:
        notes.append(make_finding("mine.columns_kept", analytes=absent))
    if dataset == "ledger" and snapshot.labels_by_source:
        existing_labels = {make_label_key(name) for name in (*snapshot.source_by_label, *snapshot.labels_by_source)}
        labels = sorted({cells["source"] for cells in rows if "source" in cells})
        if new_labels := [label for label in labels if make_label_key(label) not in existing_labels]:
            notes.append(make_finding("mine.new_labels", sources=new_labels))
        if not matched and new_labels == labels:
            notes.append(make_finding("mine.another_mine"))
    return tuple(notes)


def check_dataset_size(sample_count: int, analyte_count: int) -> None:
    if sample_count > MAX_SAMPLES or sample_count * analyte_count > MAX_RESULTS:
        raise InputError("mine.too_large", limit=MAX_SAMPLES, results=MAX_RESULTS)


def validate_dataset(analyses: Sequence[Analysis]) -> None:
    """Raise `InputError` if `analyses` are too large for one table, or mix meq% with concentrations."""
    rows = [analysis.cells for analysis in analyses]
    check_dataset_size(len(rows), len(set(list_columns(rows)) - set(METADATA_COLUMNS)))
    if has_mixed_ion_units(rows):
        raise InputError("mine.percent_and_mass")
