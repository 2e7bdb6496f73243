"""Train and apply score models, which estimate a user-defined score, or the full-panel score from a short panel."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from minewater.chemistry.checks import find_impossible_values
from minewater.chemistry.statistics import find_outliers
from minewater.core.analytes import load_analytes
from minewater.core.arrays import Floats, Mask, Strings, Vector, factorize_strings, find_unique_rows
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.core.reprs import format_short_repr
from minewater.core.schema import stored_record
from minewater.core.storage import Document, File, FileFormat, parse_model, serialize_model
from minewater.io.parsing.headings import resolve_column_key
from minewater.network.model import Network
from minewater.network.training import NetworkSettings, fit_network
from minewater.quality.grading import MAX_SCORE, SCORE_BAND_WIDTH, Grades, grade_reported_results, load_class_limits
from minewater.quality.intervals import get_concentration_results
from minewater.samples.table import Samples


def _migrate_format_1(model: Document) -> Document:
    """Add the keys of format 2: the soft-minimum model and the swarm's goal."""
    return model | {
        "settings": model["settings"] | {"swarm_goal": 0.0},
        "network": model["network"] | {"governing": None, "governing_share": 0.0},
    }


SCORE_MODEL_FILE_KIND = FileFormat("minewater score model", migrations=(_migrate_format_1,))
MIN_ROWS = 12
MAX_ROWS = 50_000
MAX_INPUTS = 100
FOLD_COUNT = 5
ScoreCap = Literal["score", "class", "none"]
MIN_COVERAGE = 0.9  # fraction of rows that must have an analyte for it to be a default input
MIN_FRACTION_WITHIN_CAP = 0.9  # of the user-defined scores, for a cap to apply
CAP_TOLERANCE_POINTS = 0.1
MAX_RMSE_RATIO = 0.95  # of the network's RMSE to that of predicting the mean


@stored_record()
@dataclass(frozen=True)
class ErrorMetrics:
    """Regression error metrics. `mape` (%) excludes scores of zero, and is None if all scores are zero."""

    mse: float
    mae: float
    rmse: float
    mape: float | None


@stored_record(table_name="table", actual_scores="actual", held_out_scores="held_out")
@dataclass(frozen=True, eq=False)
class ScoreModel:
    """A fitted network with its inputs and validation errors.

    `target` is "" for the full-panel score. `cap` is the kind of upper bound that measured indicators put on an
    estimate. `held_out_scores` are the out-of-sample predictions of `actual_scores`.
    """

    table_name: str
    fingerprint: str
    simulated: bool
    target: str
    inputs: tuple[str, ...]
    units: tuple[str, ...]
    settings: NetworkSettings
    cap: ScoreCap
    errors: dict[str, ErrorMetrics]
    actual_scores: Vector
    held_out_scores: Vector
    network: Network

    __repr__ = format_short_repr

    def __post_init__(self) -> None:
        if (shape := self.network.input_range.shape) != (2, len(self.inputs)):
            raise ValueError(f"network.input_range must have shape {(2, len(self.inputs))}, got {shape}")
        if self.held_out_scores.shape != self.actual_scores.shape:
            raise ValueError(
                f"held_out_scores must have shape {self.actual_scores.shape}, got {self.held_out_scores.shape}"
            )
        if len(self.units) != len(self.inputs):
            raise ValueError(f"units must have length {len(self.inputs)}, got {len(self.units)}")
        if not {"network", "bp", "mean"} <= set(self.errors):
            raise ValueError(f"errors must have the keys network, bp and mean, got {list(self.errors)}")

    @property
    def is_capped(self) -> bool:
        return self.cap != "none"

    @property
    def is_better_than_mean(self) -> bool:
        return self.errors["network"].rmse < MAX_RMSE_RATIO * self.errors["mean"].rmse

    def to_json(self) -> bytes:
        return serialize_model(SCORE_MODEL_FILE_KIND, self)


@dataclass(frozen=True, eq=False)
class ScoreEstimates:
    """Estimated scores with their prediction intervals; NaN where an input is missing.

    `capped` marks the estimates that were lowered to the cap. `missing` and `out_of_range` have shape (samples,
    inputs).
    """

    score: Floats
    low: Floats
    high: Floats
    capped: Mask
    missing: Mask
    out_of_range: Mask


@dataclass(frozen=True, eq=False)
class ScoreDataset:
    """The `samples` that have a score `y` and all inputs `X`. `notes` lists the excluded samples."""

    samples: Samples
    target: str
    inputs: tuple[str, ...]
    X: Floats
    y: Floats
    cap: ScoreCap
    notes: list[Finding]

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(np.column_stack([self.X, self.y]).astype("<f8").tobytes()).hexdigest()

    def build_model(
        self, settings: NetworkSettings, network: Network, actual: Floats, predictions: dict[str, Floats]
    ) -> ScoreModel:
        """Return a `ScoreModel` of `network`, with the errors of each method's held-out `predictions` of `actual`."""
        return ScoreModel(
            table_name=self.samples.name,
            fingerprint=self.fingerprint,
            simulated=self.samples.simulated,
            target=self.target,
            inputs=self.inputs,
            units=tuple(self.samples.results[key].unit for key in self.inputs),
            settings=settings,
            cap=self.cap,
            errors={name: compute_error_metrics(actual, predicted) for name, predicted in predictions.items()},
            actual_scores=actual,
            held_out_scores=predictions["network"],
            network=network,
        )


def build_score_dataset(samples: Samples, target: str, inputs: Sequence[str]) -> ScoreDataset:
    """Return the training data for `target` ("" for the full-panel score) and `inputs` (empty for the default)."""
    target = resolve_column_key(target) if target else ""
    grades = grade_reported_results(samples)
    if target and target not in samples.results:
        raise InputError("error.input_absent", name=target, file=samples.name)
    # A score whose class range spans more than two classes is too uncertain to be a training target.
    y = samples.estimate(target) if target else np.where(grades.worst - grades.best <= 1, grades.score_low, np.nan)
    is_short = (
        np.zeros(len(y), dtype=bool) if target else _find_short_panels(grades, list(map(resolve_column_key, inputs)))
    )
    y = np.where(is_short, np.nan, y)
    keys = _choose_inputs(samples, inputs, target, ~np.isnan(y))
    X = _build_input_matrix(samples, keys)
    is_usable = ~np.isnan(X).any(1) & ~np.isnan(y)
    if is_usable.sum() < MIN_ROWS and is_short.any():
        raise InputError(
            "error.score_full_panels", count=int(is_usable.sum()), least=MIN_ROWS, short=int(is_short.sum())
        )
    if not MIN_ROWS <= is_usable.sum() <= MAX_ROWS:
        raise InputError("error.score_rows", count=int(is_usable.sum()), least=MIN_ROWS, most=MAX_ROWS)
    notes = []
    for code, rows in (("score.short_panels", is_short), ("score.rows_left_out", ~is_usable & ~is_short)):
        if rows.any():
            notes.append(make_finding(code, count=int(rows.sum()), samples=samples.ids[rows].tolist()))
    if target and (outliers := samples.names[is_usable & find_outliers(y, np.zeros(len(y), dtype=np.int64))].tolist()):
        notes.append(make_finding("score.stray_scores", samples=outliers))
    cap = _select_cap(y[is_usable], grades.score_high[is_usable]) if target else "score"
    return ScoreDataset(samples[is_usable], target, keys, X[is_usable], y[is_usable], cap, notes)


def _find_short_panels(grades: Grades, inputs: Sequence[str]) -> Mask:
    """Return a mask of the samples whose score is not a full-panel score, and so is not a training target.

    The full panel is the indicators common to the `MIN_ROWS` most complete samples. A sample is short if it lacks an
    indicator of that panel which governs the class of any of them. If `inputs` contains the whole panel, it is the
    short panel, and only the most complete samples define the full one.
    """

    def find_panel(rank: int) -> list[str]:
        is_most_complete = grades.measured_counts >= np.sort(grades.measured_counts)[-rank:][0]
        return [
            key
            for key, indicator in grades.indicators.items()
            if indicator.measured[is_most_complete].mean() >= MIN_COVERAGE
        ]

    panel = find_panel(MIN_ROWS)
    if inputs and set(panel) <= set(inputs):
        panel = find_panel(1)
    is_short = np.zeros(len(grades.measured_counts), dtype=bool)
    for key in panel:
        if (grades.governing[key] & (grades.measured_counts >= MIN_COVERAGE * len(panel))).any():
            is_short |= ~grades.indicators[key].measured
    return is_short


def train_score_model(
    samples: Samples,
    target: str,
    inputs: Sequence[str],
    settings: NetworkSettings,
    progress: Callable[[int, int], None],
) -> tuple[ScoreModel, list[Finding]]:
    """Fit a score model, with errors from grouped k-fold cross-validation, and return it with its notes."""
    table = build_score_dataset(samples, target, inputs)
    X = table.X
    y = table.y
    folds = _split_folds(table.samples.sites, X, settings.seed)
    predictions = {name: np.empty(len(y)) for name in ("network", "bp", "mean")}
    for fold_index, is_test in enumerate(folds):
        progress(fold_index, len(folds) + 1)
        for name, method_settings in (("network", settings), ("bp", replace(settings, method="bp"))):
            predictions[name][is_test] = fit_network(X[~is_test], y[~is_test], method_settings).predict(X[is_test])
        predictions["mean"][is_test] = y[~is_test].mean()
    return table.build_model(settings, fit_network(X, y, settings), y, predictions), table.notes


def estimate_scores(model: ScoreModel, samples: Samples, confidence: float) -> ScoreEstimates:
    """Estimate each sample's score, with a conformal prediction interval at `confidence` from held-out residuals.

    As in training, the inputs and the cap use reported results only, not calculated totals.
    """
    max_scores = grade_reported_results(samples).score_high
    X = _build_input_matrix(samples, model.inputs)
    missing = np.isnan(X)
    input_min, input_max = model.network.input_range
    score = np.full(len(X), np.nan)
    is_complete = ~missing.any(1)
    score[is_complete] = model.network.predict(X[is_complete])
    residuals = np.sort(np.abs(model.actual_scores - model.held_out_scores))
    rank = int(np.ceil(confidence * (len(residuals) + 1)))
    max_half_width = np.ptp(model.actual_scores) + residuals[-1]
    conformal_half_width = residuals[rank - 1] if rank <= len(residuals) else max_half_width
    # The network clips its inputs to their training ranges, so its residuals do not apply far outside them.
    input_width = input_max - input_min
    is_far_outside = ((input_min - input_width > X) | (input_max + input_width < X)).any(1)
    half_width = np.where(is_far_outside, max_half_width, conformal_half_width)
    floor = 0.0 if model.is_capped else -np.inf
    ceiling = _compute_score_ceiling(model.cap, max_scores)
    capped_score = score.clip(floor, ceiling)
    return ScoreEstimates(
        score=capped_score,
        low=(capped_score - half_width).clip(floor, ceiling),
        high=(capped_score + half_width).clip(floor, ceiling),
        capped=score > ceiling,
        missing=missing,
        out_of_range=(input_min > X) | (input_max < X),
    )


def compute_error_metrics(actual: Floats, predicted: Floats) -> ErrorMetrics:
    absolute_errors = np.abs(predicted - actual)
    nonzero = actual != 0
    mape = float(100 * np.mean(absolute_errors[nonzero] / np.abs(actual[nonzero]))) if nonzero.any() else None
    return ErrorMetrics(
        float(np.mean(absolute_errors**2)),
        float(absolute_errors.mean()),
        float(np.sqrt(np.mean(absolute_errors**2))),
        mape,
    )


def load_score_model(file: File) -> ScoreModel:
    return parse_model(file, SCORE_MODEL_FILE_KIND, ScoreModel)


def _choose_inputs(samples: Samples, requested: Sequence[str], target: str, has_score: Mask) -> tuple[str, ...]:
    keys = [key for key in dict.fromkeys(map(resolve_column_key, requested)) if key != target]
    if absent := [key for key in keys if get_concentration_results(samples, key) is None]:
        raise InputError("error.input_absent", name=absent[0], file=samples.name)
    if not requested:
        candidates = [key for key in (load_analytes() if target else load_class_limits()) if key != target]
        keys = [
            key
            for key in candidates
            if (results := get_concentration_results(samples, key))
            and results.is_measured[has_score].sum() >= MIN_COVERAGE * has_score.sum()
        ]
    if not 1 <= len(keys) <= MAX_INPUTS:
        raise InputError("error.score_inputs", limit=MAX_INPUTS)
    return tuple(keys)


def _build_input_matrix(samples: Samples, keys: Sequence[str]) -> Floats:
    X = np.full((len(samples), len(keys)), np.nan)
    for column, key in enumerate(keys):
        if results := get_concentration_results(samples, key):
            X[:, column] = np.where(find_impossible_values(results), np.nan, results.estimate())
    return X


def _select_cap(y: Floats, max_scores: Floats) -> ScoreCap:
    """Return the tightest cap that the user-defined scores `y` satisfy, or "none" if they are not on a 0-10 scale."""
    has_bound = ~np.isnan(max_scores)
    if has_bound.any() and 0 <= y.min() <= y.max() <= MAX_SCORE:
        caps: tuple[ScoreCap, ...] = ("score", "class")
        for cap in caps:
            is_within_cap = y <= _compute_score_ceiling(cap, max_scores) + CAP_TOLERANCE_POINTS
            if is_within_cap[has_bound].mean() >= MIN_FRACTION_WITHIN_CAP:
                return cap
    return "none"


def _compute_score_ceiling(cap: ScoreCap, max_scores: Floats) -> Floats:
    if cap == "none":
        return np.full(len(max_scores), np.inf)
    if cap == "score":
        return np.fmin(max_scores, MAX_SCORE)
    top_of_band = SCORE_BAND_WIDTH * (np.floor(max_scores / SCORE_BAND_WIDTH) + 1)
    return np.asarray(np.fmin(top_of_band, MAX_SCORE))


def _split_folds(sites: Strings, X: Floats, seed: int | None) -> list[Mask]:
    """Return test masks grouped by site if there are enough sites, or else by identical rows of `X`."""
    from sklearn.model_selection import GroupKFold

    names, groups = factorize_strings(sites)
    if len(names) < 2 * FOLD_COUNT or "" in names:
        groups = find_unique_rows(X)[1]
    if groups.max() < FOLD_COUNT:
        groups = np.arange(len(X))
    folds = GroupKFold(FOLD_COUNT, shuffle=True, random_state=seed).split(X, groups=groups)
    return [np.isin(np.arange(len(X)), test_rows) for _, test_rows in folds]
