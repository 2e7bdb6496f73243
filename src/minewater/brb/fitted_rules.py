"""The rules that every fitted classifier has: a chain, sample rules and expert rules."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from minewater.brb.chain import Chain
from minewater.brb.expert_rules import ExpertRule
from minewater.brb.features import Feature
from minewater.brb.learning import Evidence
from minewater.brb.methods import METHODS
from minewater.brb.odds_chain import OddsChain
from minewater.brb.sample_rules import ExtraDistance, SampleRules
from minewater.core.arrays import Floats


class FittedRules(ABC):
    """The fitted and expert rules of a classifier, and inference with them.

    A subclass is a dataclass that declares these attributes as fields, in the order of its stored format.
    """

    method: str
    features: tuple[Feature, ...]
    importance: Floats
    chain: Chain | OddsChain
    chain_weight: float
    sample_rules: SampleRules
    expert_rules: tuple[ExpertRule, ...]

    @property
    @abstractmethod
    def class_names(self) -> tuple[str, ...]:
        """The classes, in the order of the rules' beliefs."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {list(METHODS)}, got {self.method!r}")
        if not 0 <= self.chain_weight <= 1:
            raise ValueError(f"chain_weight must be in [0, 1], got {self.chain_weight}")
        lengths = {len(self.features), len(self.importance), len(self.sample_rules.scales)}
        if len(lengths) > 1 or min(lengths) <= max(self.chain.columns):
            raise ValueError(
                f"features, importance and scales must have one length > {max(self.chain.columns)}, got {lengths}"
            )
        lengths = {len(set(self.class_names)), len(self.chain.utilities)}
        if len(lengths) > 1 or min(lengths) <= self.sample_rules.classes.max():
            raise ValueError(
                f"classes and utilities must have one length > {self.sample_rules.classes.max()}, got {lengths}"
            )

    @property
    def evidence_kinds(self) -> tuple[str, ...]:
        """The kinds of fitted evidence that are combined: "chain" and possibly "samples"."""
        return METHODS[self.method].evidence_kinds

    def compute_layer_beliefs(self, features: Floats) -> list[Floats]:
        """Return the beliefs, of shape (samples, classes), after each layer of the chain."""
        return METHODS[self.method].compute_layer_beliefs(self.chain, features)

    def compute_evidence(
        self, features: Floats, get_values: Callable[[str], Floats], extra_distance: ExtraDistance | None = None
    ) -> Evidence:
        """Return the evidence of each of `evidence_kinds`, followed by that of each expert rule.

        `get_values` returns the untransformed values of a feature that an expert rule names.
        """
        fitted = METHODS[self.method].compute_evidence(
            self.chain, self.chain_weight, self.sample_rules, features, extra_distance
        )
        names = self.class_names
        weights = [np.where(rule.match_rows(get_values, len(features)), rule.weight, 0.0) for rule in self.expert_rules]
        consequents = np.array([[rule.then.get(name, 0.0) for name in names] for rule in self.expert_rules])
        expert_beliefs = np.broadcast_to(consequents.reshape(-1, len(names)), (len(features), len(weights), len(names)))
        return Evidence(np.column_stack([fitted.weights, *weights]), np.hstack([fitted.beliefs, expert_beliefs]))
