"""Cross-validate source identification on a ledger."""

from dataclasses import dataclass

import numpy as np

from minewater.brb.methods import METHODS
from minewater.core.defaults import DEFAULT_CONFIDENCE, DEFAULT_REPEATS
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.reprs import format_short_repr
from minewater.identification.ledger import Ledger
from minewater.identification.validation.cross_validation import Plan, ProgressCallback, run_cross_validation
from minewater.identification.validation.holdout import TemporalValidation, run_temporal_validation
from minewater.identification.validation.metrics import (
    AccuracyRating,
    MethodScore,
    SuspectedLabelError,
    find_inseparable_pairs,
    find_suspected_label_errors,
    grade_accuracy,
    score_method,
)
from minewater.identification.validation.tracer_ranking import TracerRanking, rank_tracers
from minewater.jobs.identify import collect_ledger_notes
from minewater.jobs.inputs import TrainingOptions, reject_options
from minewater.samples.metadata import LOCATION_ROLES


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Result of `evaluate`. `rating`, `inseparable_pairs` and `suspects` refer to the first method in `scores`.

    `temporal_validation` is that method's temporal hold-out score, if it is a rule base and the ledger has dates.
    `tracers` are ranked for the default method, if the ledger has other analytes.
    """

    ledger: Ledger
    plan: Plan
    scores: tuple[MethodScore, ...]
    majority_fraction: float
    rating: AccuracyRating
    temporal_validation: TemporalValidation | None
    inseparable_pairs: list[tuple[str, str, float]]
    suspects: list[SuspectedLabelError]
    tracers: TracerRanking | None
    notes: tuple[Finding, ...]

    __repr__ = format_short_repr

    @property
    def degraded_temporal_validation(self) -> TemporalValidation | None:
        """The temporal validation if its accuracy is clearly below the cross-validated accuracy, or else None."""
        accuracy = self.scores[0].metrics["accuracy"].value
        return (
            self.temporal_validation
            if self.temporal_validation and self.temporal_validation.is_significantly_below(accuracy)
            else None
        )


def reject_unused_options(plan: Plan, training_options: TrainingOptions) -> None:
    """Raise `InputError` if an option was provided that has no effect on the scheme and methods of `plan`."""
    if plan.repeats != DEFAULT_REPEATS and not plan.is_repeated:
        reject_options(["repeats"], "error.not_with", other=f"--scheme {plan.scheme}")
    unused_options = ["tune"] if plan.tune and not plan.has_tuning else []
    if not plan.has_candidates:
        unused_options += ["confidence"] if plan.confidence != DEFAULT_CONFIDENCE else []
        unused_options += training_options.list_provided(exclude=["inputs", "knowledge", "seed", "no_place"])
    reject_options(unused_options, "error.not_with", other=f"--methods {','.join(plan.methods)}")


def evaluate(ledger: Ledger, plan: Plan, progress: ProgressCallback = lambda done, total: None) -> Evaluation:
    results = run_cross_validation(ledger, plan, progress)
    folds = [[result for result in results if result.method == method] for method in dict.fromkeys(plan.methods)]
    scores = tuple(score_method(ledger, method_folds, np.random.default_rng(plan.seed)) for method_folds in folds)
    primary_score = scores[0]
    temporal_validation = None
    if primary_score.method in METHODS and plan.scheme != "time":
        temporal_validation = run_temporal_validation(ledger, primary_score.method, plan.seed)
    tracers = None
    if "default" in plan.methods and ledger.samples.analytes_beside(ledger.inputs):
        tracers = rank_tracers(ledger, primary_score.confusion, plan)
    notes = collect_ledger_notes(ledger)
    if "default" in plan.methods and set(LOCATION_ROLES) & set(ledger.samples.particulars):
        notes += (make_finding("evaluate.with_place"),)
    if plan.uses_diagonal_covariance:
        notes += (make_finding("evaluate.diagonal_covariance"),)
    return Evaluation(
        ledger=ledger,
        plan=plan,
        scores=scores,
        majority_fraction=primary_score.majority_accuracy,
        rating=grade_accuracy(primary_score.metrics["accuracy"], primary_score.majority_accuracy),
        temporal_validation=temporal_validation,
        inseparable_pairs=find_inseparable_pairs(ledger, primary_score.confusion),
        suspects=find_suspected_label_errors(ledger, folds[0]),
        tracers=tracers,
        notes=notes,
    )
