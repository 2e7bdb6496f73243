"""Summarise each rule of an odds chain as a feature interval, its odds, and its training row counts."""

from dataclasses import dataclass, replace

import numpy as np

from minewater.brb.fitted_rules import FittedRules
from minewater.brb.odds_chain import OddsChain, compute_bin_edges, compute_bin_fractions, count_bin_classes
from minewater.core.arrays import Floats

MIN_INFORMATIVE_ODDS = 1.3  # a rule with lower odds than this favours no class
MIN_CLASS_SAMPLES = 5


@dataclass(frozen=True)
class RuleSummary:
    """IF `feature` is between `low` and `high` THEN the odds of class `favours` over class `over` are `odds` to 1.

    A bound of None is open. By class, `counts` has the number of measured training rows in the interval, and `sizes`
    the number with a measured `feature`. The field names are JSON keys.
    """

    layer: int
    feature: str
    unit: str
    low: float | None
    high: float | None
    favours: str
    over: str
    odds: float
    counts: dict[str, int]
    sizes: dict[str, int]
    beliefs: dict[str, float]

    @property
    def is_informative(self) -> bool:
        return self.odds >= MIN_INFORMATIVE_ODDS

    @property
    def discrimination(self) -> float:
        """The log odds, times the difference between the two classes' fractions of samples in the interval."""
        favoured_fraction = self.counts[self.favours] / max(self.sizes[self.favours], 1)
        alternative_fraction = self.counts[self.over] / max(self.sizes[self.over], 1)
        return float(np.log(self.odds) * (favoured_fraction - alternative_fraction))

    def with_class_pair(self, favours: str, over: str) -> RuleSummary:
        """Return the same rule with the odds of class `favours` over class `over`."""
        return replace(self, favours=favours, over=over, odds=self.beliefs[favours] / self.beliefs[over])


def list_comparable_classes(rules: FittedRules) -> list[str]:
    """Return the classes with at least `MIN_CLASS_SAMPLES`, largest first, or all classes if under two qualify."""
    sizes = np.bincount(rules.sample_rules.classes)
    by_size = np.argsort(-sizes, kind="stable").tolist()
    eligible = [index for index in by_size if sizes[index] >= MIN_CLASS_SAMPLES]
    return [rules.class_names[index] for index in (eligible if len(eligible) > 1 else by_size)]


def summarize_odds_rules(rules: FittedRules, training_values: Floats) -> list[RuleSummary]:
    """Return a summary of each chain rule, in order, for the pair of classes that it separates best.

    `training_values` are the transformed features of the training rows. The list is empty unless the chain is an
    `OddsChain`, whose layers are independent.
    """
    if not isinstance(rules.chain, OddsChain):
        return []
    names = rules.class_names
    classes = rules.sample_rules.classes
    compared = list_comparable_classes(rules)
    summaries = []
    for depth, layer in enumerate(rules.chain.layers, 1):
        [column] = layer.columns
        [references] = layer.rules.references
        feature = rules.features[column]
        edges = [None, *feature.restore_values(compute_bin_edges(references)).tolist(), None]
        counts = count_bin_classes(training_values[:, column], references, classes, len(names))
        bin_fractions = compute_bin_fractions(counts)
        for band, beliefs in enumerate(layer.rules.beliefs):
            summary = RuleSummary(
                layer=depth,
                feature=feature.key,
                unit=feature.unit,
                low=edges[band],
                high=edges[band + 1],
                favours=compared[0],
                over=compared[0],
                odds=1.0,
                counts=dict(zip(names, counts[band].tolist(), strict=True)),
                sizes=dict(zip(names, counts.sum(0).tolist(), strict=True)),
                beliefs=dict(zip(names, beliefs.tolist(), strict=True)),
            )
            fractions = dict(zip(names, bin_fractions[band].tolist(), strict=True))
            ranked = sorted([name for name in compared if summary.sizes[name]] or compared, key=fractions.__getitem__)
            summaries.append(summary.with_class_pair(ranked[-1], ranked[0]))
    return summaries
