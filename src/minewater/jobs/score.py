"""Train the quality-score network, load it from a model file or a mine file, and predict scores with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from minewater.core.defaults import DEFAULT_CONFIDENCE
from minewater.core.diagnostics import SIMULATED_DATA_CODE, Finding, InputError, make_finding
from minewater.core.storage import File, Upload, is_project_file
from minewater.identification.model import validate_confidence
from minewater.jobs.grading_notes import build_calculation_notes, build_estimate_notes
from minewater.jobs.identify import merge_notes
from minewater.jobs.inputs import InputLoader, TableSource
from minewater.network.training import NetworkSettings
from minewater.quality.grading import Grades, grade_groundwater
from minewater.quality.scoring import (
    ScoreEstimates,
    ScoreModel,
    build_score_dataset,
    estimate_scores,
    load_score_model,
    train_score_model,
)
from minewater.samples.table import Samples

if TYPE_CHECKING:
    from minewater.project.snapshot import ProjectSnapshot
    from minewater.project.store import ProjectFile

OUTDATED_CODE = "score.outdated"


@dataclass(frozen=True, eq=False)
class ScoreTraining:
    model: ScoreModel
    notes: tuple[Finding, ...]


@dataclass(frozen=True, eq=False)
class ScorePrediction:
    """Result of `predict_scores`. `grades` come from measured and calculated indicators, never from estimates."""

    samples: Samples
    model: ScoreModel
    confidence: float
    estimates: ScoreEstimates
    grades: Grades
    notes: tuple[Finding, ...]
    model_notes: tuple[Finding, ...]  # those of `notes` that are warnings about the model


def train_scores(
    samples: Samples,
    target: str = "",
    inputs: Sequence[str] = (),
    settings: NetworkSettings | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> ScoreTraining:
    """Train on the column `target` or, if it is empty, on the built-in score over all indicators in the table."""
    model, notes = train_score_model(samples, target, inputs, settings or NetworkSettings(), progress)
    return ScoreTraining(model, (*samples.notes, *notes))


def open_score_model(file: File) -> ScoreTraining:
    """Return the model in a model file, or the one stored in a mine file."""
    if isinstance(file, Upload) or not is_project_file(file):
        return ScoreTraining(load_score_model(file), ())
    from minewater.project.store import ProjectFile

    project = ProjectFile(file)
    return load_stored_score_model(project, project.read_snapshot())


def load_stored_score_model(project: ProjectFile, snapshot: ProjectSnapshot) -> ScoreTraining:
    """Return the model of `snapshot`, with a note if training now would use other data.

    A sample that training omits, such as a short panel, does not make the model outdated.
    """
    config = snapshot.config
    if config.score is None or config.score_model is None:
        raise InputError("score.no_model", file=snapshot.name)
    model = load_score_model(project.read_attachment(config.score_model))
    try:
        dataset = build_score_dataset(snapshot.get_samples("quality"), config.score.target, config.score.inputs)
    except InputError:
        dataset = None
    if dataset and dataset.fingerprint == model.fingerprint:
        return ScoreTraining(model, tuple(dataset.notes))
    return ScoreTraining(model, (make_finding(OUTDATED_CODE, file=snapshot.name, count=len(model.actual_scores)),))


def predict_file_scores(
    loader: InputLoader, file: TableSource, model_file: Path | None, confidence: float
) -> ScorePrediction:
    """Return the estimates for the samples in `file`. Without a `model_file`, `file` must be a mine file."""
    if model_file is None:
        if not isinstance(file, Path) or not is_project_file(file):
            raise InputError("score.needs_model")
        model_file = file
    training = open_score_model(model_file)
    samples = loader.load_quality_samples(file, training.model.inputs)
    return predict_scores(samples, training.model, confidence, training.notes)


def predict_scores(
    samples: Samples, model: ScoreModel, confidence: float = DEFAULT_CONFIDENCE, training_notes: Sequence[Finding] = ()
) -> ScorePrediction:
    """Estimate the scores of `samples`. Of `training_notes`, only the warning of an outdated model is passed on."""
    validate_confidence(confidence)
    grades = grade_groundwater(samples)
    estimates = estimate_scores(model, samples, confidence)
    if estimates.missing.any(1).all():
        missing_inputs = [
            key for key, is_missing in zip(model.inputs, estimates.missing.T, strict=True) if is_missing.any()
        ]
        raise InputError("error.score_needs", file=samples.name, analytes=missing_inputs)
    model_notes = [note for note in training_notes if note.code == OUTDATED_CODE]
    warning_notes = build_calculation_notes(grades)
    if model.is_capped:  # only the built-in scale maps to classes
        warning_notes += build_estimate_notes(grades, estimates.score)
    if model.simulated:
        model_notes.append(make_finding(SIMULATED_DATA_CODE))
    notes = merge_notes(samples.notes, [*model_notes, *warning_notes])
    return ScorePrediction(samples, model, confidence, estimates, grades, notes, tuple(model_notes))
