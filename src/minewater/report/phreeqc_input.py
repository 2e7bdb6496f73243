"""Write exported solutions as the text of a PHREEQC input file, with every remark as a comment."""

from pathlib import Path

from minewater.chemistry.phreeqc_engine import PHREEQC_DATABASE
from minewater.core.diagnostics import InputError, Translator, to_printable
from minewater.jobs.phreeqc import PhreeqcExport

PHREEQC_SUFFIXES = (".pqi", ".phr", ".inp", ".txt")


def validate_phreeqc_suffix(path: Path) -> None:
    if path.suffix.lower() not in PHREEQC_SUFFIXES:
        raise InputError("error.suffix", file=str(path), choices=list(PHREEQC_SUFFIXES))


def format_phreeqc_input(export: PhreeqcExport, translator: Translator) -> str:
    """Return a header of notes, and then each solution as a simulation of its own."""
    samples = export.samples
    translator = Translator(translator.language, on_terminal=False)
    count = sum(bool(solution.block) for solution in export.solutions)
    header = translator("phreeqc.header", file=samples.name, count=count, database=PHREEQC_DATABASE)
    parts = [_format_comments([header, *map(translator.format_finding, export.notes)])]
    for row, solution in enumerate(export.solutions):
        comments = [] if solution.block else [samples.title(row)]
        if samples.sources[row]:
            comments.append(translator("phreeqc.source", source=samples.sources[row]))
        comments += map(translator.format_finding, solution.remarks)
        parts.append(solution.block + _format_comments(comments) + ("END\n" if solution.block else ""))
    return "\n".join(parts)


def _format_comments(texts: list[str]) -> str:
    """Return each of `texts` as one comment. PHREEQC ignores ";" and "\\" in a comment, which only a line feed ends."""
    return "".join(f"# {to_printable(text)}\n" for text in texts)
