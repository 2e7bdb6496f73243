"""Summarise the rules of a source model, and select those that characterise each source."""

from itertools import cycle, islice

import numpy as np

from minewater.brb.explanation.rule_summary import (
    RuleSummary,
    list_comparable_classes,
    summarize_odds_rules,
)
from minewater.identification.model import SourceModel

MAX_CHARACTERISTIC_RULES = 3  # for each source


def summarize_rules(model: SourceModel) -> list[RuleSummary]:
    """Return a summary of each chain rule of `model`, counting only the measured values of its ledger."""
    return summarize_odds_rules(model.rules, model.feature_ranges.values)


def select_characteristic_rules(model: SourceModel, source: str, summaries: list[RuleSummary]) -> list[RuleSummary]:
    """Return the rules that best separate `source` from the sources that it is most often confused with."""
    calibration = model.calibration
    index = model.sources.index(source)

    def count_confusions(alternative_source: str) -> int:
        pair = (index, model.sources.index(alternative_source))
        in_pair = np.isin(calibration.classes, pair) & np.isin(calibration.predicted, pair)
        return int((in_pair & (calibration.classes != calibration.predicted)).sum())

    alternatives = sorted(
        (name for name in list_comparable_classes(model.rules) if name != source), key=count_confusions, reverse=True
    )
    selected: dict[str, RuleSummary] = {}
    for alternative_source in islice(cycle(alternatives), MAX_CHARACTERISTIC_RULES):
        pair_summaries = [
            summary.with_class_pair(source, alternative_source)
            for summary in summaries
            if summary.feature not in selected
        ]
        if informative := [summary for summary in pair_summaries if summary.is_informative]:
            best = max(informative, key=lambda summary: summary.discrimination)
            selected[best.feature] = best
    return list(selected.values())
