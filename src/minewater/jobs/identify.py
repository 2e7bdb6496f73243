"""Train a source model on a ledger, and identify the source of new samples with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import SIMULATED_DATA_CODE, Finding, InputError, make_finding
from minewater.core.reprs import format_short_repr
from minewater.core.storage import File
from minewater.identification.classification import Classifications, classify_samples, has_evidence
from minewater.identification.explanation.sample_explanation import Explanation, explain_sample
from minewater.identification.knowledge import load_knowledge
from minewater.identification.ledger import Ledger, prepare_ledger
from minewater.identification.model import SourceModel, train_model
from minewater.identification.second_opinion import SecondOpinions, compute_second_opinions
from minewater.io.parsing.misspellings import find_misspellings
from minewater.samples.table import Samples


@dataclass(frozen=True, eq=False)
class TrainingResult:
    model: SourceModel
    notes: tuple[Finding, ...]


@dataclass(frozen=True, eq=False)
class Identification:
    """Result of `identify_samples`. `verdicts[row]` is the `SourceVerdict` of one sample."""

    samples: Samples
    model: SourceModel
    confidence: float
    verdicts: Classifications
    notes: tuple[Finding, ...]

    __repr__ = format_short_repr

    @cached_property
    def fisher(self) -> SecondOpinions:
        """Fisher's discriminant as a second opinion. `fisher[row]` is the `SecondOpinion` on one sample, or None."""
        return compute_second_opinions(self.verdicts)

    def get_source(self, row: int) -> str | None:
        return self.verdicts[row].source

    def get_candidates(self, row: int) -> list[str]:
        return list(self.verdicts[row].candidates)

    def explanation(self, row: int) -> Explanation:
        return explain_sample(self.verdicts, row)


def open_ledger(
    samples: Samples,
    inputs: Sequence[str] = (),
    knowledge: File | None = None,
    hazardous: Sequence[str] | None = None,
    allow_single_samples: bool = False,
) -> Ledger:
    """Prepare `samples` for training.

    Hazardous sources are inferred from their names, unless `hazardous` or the `knowledge` file lists them.
    """
    return prepare_ledger(samples, inputs, load_knowledge(knowledge, hazardous), allow_single_samples)


def collect_ledger_notes(ledger: Ledger) -> tuple[Finding, ...]:
    """Return the notes from reading and preparing `ledger`, tagged with its file name, and its hazard notes."""
    notes = (*ledger.samples.notes, *ledger.notes)
    file_notes = [
        note
        if note.code == SIMULATED_DATA_CODE
        else make_finding("read.about_file", file=ledger.samples.name, note=note)
        for note in notes
    ]
    return (*file_notes, *ledger.hazard_flags.list_notes())


def train_from_ledger(ledger: Ledger, method: str = "default", seed: int = 0) -> TrainingResult:
    return TrainingResult(train_model(ledger, method, seed), collect_ledger_notes(ledger))


def wrap_loaded_model(model: SourceModel, hazardous: Sequence[str] | None = None) -> TrainingResult:
    """Return a loaded `model` as a `TrainingResult`.

    `hazardous` adds to the model's hazardous sources, and an empty list clears them.
    """
    hazard_flags = model.hazard_flags.with_listed(hazardous, model.sources)
    misspellings = find_misspellings(model.sources[index] for index in model.calibration.classes)
    if hazardous:
        hazard_flags = hazard_flags.with_misspellings(misspellings)
    notes = [*(misspelling.to_finding() for misspelling in misspellings), *hazard_flags.list_notes()]
    if model.ledger.simulated:
        notes.insert(0, make_finding(SIMULATED_DATA_CODE))
    return TrainingResult(replace(model, hazard_flags=hazard_flags), tuple(notes))


def identify_samples(
    samples: Samples, training: TrainingResult, confidence: float = DEFAULT_CONFIDENCE, rule_out: Sequence[str] = ()
) -> Identification:
    """Classify `samples` by source. `rule_out` lists non-hazardous sources that the local geology excludes."""
    model = training.model
    if not has_evidence(model, samples):
        raise InputError("error.no_inputs", file=samples.name, analytes=list(model.rules.inputs))
    verdicts = classify_samples(model, samples, confidence, rule_out)
    return Identification(samples, model, confidence, verdicts, merge_notes(samples.notes, training.notes))


def merge_notes(*groups: Sequence[Finding]) -> tuple[Finding, ...]:
    """Concatenate `groups` in order, without duplicates."""
    notes: list[Finding] = []
    for group in groups:
        for note in group:
            if note not in notes:
                notes.append(note)
    return tuple(notes)
