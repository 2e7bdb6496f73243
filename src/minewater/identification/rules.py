"""The fitted belief rules of a source model, and inference with them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minewater.brb.chain import Chain
from minewater.brb.evidence import combine_evidence, compute_pignistic_probabilities, compute_unassigned_belief
from minewater.brb.expert_rules import ExpertRule
from minewater.brb.features import Feature
from minewater.brb.fitted_rules import FittedRules
from minewater.brb.learning import Evidence
from minewater.brb.odds_chain import OddsChain
from minewater.brb.sample_rules import ExtraDistance, SampleRules
from minewater.chemistry.features import compute_feature
from minewater.core.arrays import Floats, Mask, Vector
from minewater.core.reprs import format_short_repr
from minewater.core.schema import stored_record
from minewater.identification.spatial import AreaAntecedent, CoordinateAntecedent, make_location_distance
from minewater.identification.uncertainty.imputation import Imputation, impute_ions
from minewater.samples.table import Samples


@dataclass(frozen=True, eq=False)
class Inference:
    """The beliefs of a batch of samples. `combined`, of shape (samples, sources), is for the best imputation.

    `uncertainty` is the fraction of `combined` that alternative imputations contradict. `plausibility` is the maximum
    belief that any imputation could give each source. If any sample's location was used, `chemistry_only` is the
    inference without locations.
    """

    imputation: Imputation
    features: Floats
    evidence: Evidence
    combined: Floats
    uncertainty: Floats
    plausibility: Floats
    chemistry_only: Inference | None = None

    @property
    def by_chemistry(self) -> Inference:
        return self.chemistry_only or self

    def exclude_sources(self, ruled_out: Mask) -> Inference:
        """Return a copy with the belief in the `ruled_out` sources redistributed proportionally among the others."""
        if not ruled_out.any():
            return self
        remaining = np.where(ruled_out, 0.0, self.combined + 1e-12)
        combined = remaining * (self.combined.sum(1) / remaining.sum(1))[:, None]
        plausibility = np.where(ruled_out, 0.0, (self.plausibility + combined - self.combined).clip(0, 1))
        chemistry_only = self.chemistry_only and self.chemistry_only.exclude_sources(ruled_out)
        return replace(self, combined=combined, plausibility=plausibility, chemistry_only=chemistry_only)

    @cached_property
    def beliefs(self) -> Floats:
        return self.combined * (1 - self.uncertainty[:, None])

    @property
    def has_belief(self) -> Mask:
        """False for the samples that have none of the model's inputs."""
        return np.asarray(self.combined.sum(1) > 1e-9)

    @property
    def probabilities(self) -> Floats:
        """The beliefs, with the unassigned belief divided equally among the sources."""
        return compute_pignistic_probabilities(self.beliefs)


@stored_record(balance_quantiles="usual_balance", location_antecedents="places")
@dataclass(frozen=True, eq=False)
class SourceRules(FittedRules):
    """The fitted rules. `balance_quantiles` are the low, median and high charge balance error (%) of the ledger."""

    method: str
    sources: tuple[str, ...]
    inputs: tuple[str, ...]
    features: tuple[Feature, ...]
    importance: Vector
    balance_quantiles: tuple[float, float, float]
    chain: Chain | OddsChain
    chain_weight: float
    sample_rules: SampleRules
    expert_rules: tuple[ExpertRule, ...]
    location_antecedents: tuple[AreaAntecedent | CoordinateAntecedent, ...]

    __repr__ = format_short_repr

    def __post_init__(self) -> None:
        super().__post_init__()
        if lengths := set(map(len, self.location_antecedents)) - {len(self.sample_rules.rows)}:
            raise ValueError(f"location_antecedents must have {len(self.sample_rules.rows)} rows, got {lengths}")

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.sources

    def has_input(self, samples: Samples) -> bool:
        """Return whether `samples` have a column for any of `inputs`."""
        return len(samples) > 0 and len(samples.analytes_beside(self.inputs)) < len(samples.results)

    def uses_location(self, samples: Samples) -> Mask:
        """Return a mask of the samples whose location affects the inference."""
        known_masks = [
            antecedent.is_known(samples) for antecedent in self.location_antecedents if antecedent.weight > 0
        ]
        return np.asarray(np.any([np.zeros(len(samples), dtype=bool), *known_masks], axis=0))

    def build_location_distance(self, samples: Samples) -> ExtraDistance | None:
        antecedents = tuple(antecedent for antecedent in self.location_antecedents if antecedent.weight > 0)
        return make_location_distance(antecedents, samples) if antecedents and samples.particulars else None

    def infer_beliefs(self, samples: Samples) -> Inference:
        imputation = impute_ions(samples, self.inputs, self.balance_quantiles)
        chemistry_only = self._infer_from_imputation(imputation, samples.without_place())
        return (
            replace(self._infer_from_imputation(imputation, samples), chemistry_only=chemistry_only)
            if self.uses_location(samples).any()
            else chemistry_only
        )

    def _infer_from_imputation(self, imputation: Imputation, samples: Samples) -> Inference:
        features, evidence = self._compute_evidence(imputation.mg, imputation.percent, samples)
        combined = combine_evidence(evidence.weights, evidence.beliefs)
        min_beliefs = combined.copy()
        plausibility = combined + compute_unassigned_belief(combined)[:, None]
        if len(rows := imputation.alternative_rows):
            _, beliefs = self.combine_beliefs(imputation.alternative_mg, imputation.percent, samples[rows])
            np.minimum.at(min_beliefs, rows, beliefs)
            np.maximum.at(plausibility, rows, beliefs + compute_unassigned_belief(beliefs)[:, None])
        uncertainty = (combined - min_beliefs).sum(1) / np.maximum(combined.sum(1), 1e-12)
        return Inference(imputation, features, evidence, combined, uncertainty, plausibility)

    def combine_beliefs(self, mg: Floats, percent: bool, samples: Samples) -> tuple[Floats, Floats]:
        """Return the features and the combined beliefs of `samples`, with their major ions replaced by `mg`."""
        features, evidence = self._compute_evidence(mg, percent, samples)
        return features, combine_evidence(evidence.weights, evidence.beliefs)

    def _compute_evidence(self, mg: Floats, percent: bool, samples: Samples) -> tuple[Floats, Evidence]:
        features = build_feature_matrix(self.features, mg, percent, samples)
        return features, self.compute_evidence(
            features, lambda key: compute_feature(key, mg, percent, samples), self.build_location_distance(samples)
        )


def build_feature_matrix(features: tuple[Feature, ...], mg: Floats, percent: bool, samples: Samples) -> Floats:
    """Return the scaled features, of shape (samples, features), with the major ions taken from `mg`."""
    return np.column_stack(
        [feature.transform_values(compute_feature(feature.key, mg, percent, samples)) for feature in features]
    )
