import numpy as np
import pandas as pd
import pytest
from helpers import IONS, read_csv_text
from messages import contains_message, format_message

from minewater.core.diagnostics import Translator
from minewater.identification.validation.cross_validation import Plan
from minewater.identification.validation.tracer_ranking import AccuracyGain, TracerRanking, TracerScore
from minewater.jobs.evaluate import evaluate
from minewater.jobs.identify import open_ledger
from minewater.report.blocks import Bullets
from minewater.report.views.evaluate import build_evaluate_view, build_tracer_blocks


def evaluate_with_tracers(**tracers):
    """Evaluate a simulated ledger in which the ions separate source c from a and b, but not a from b."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.repeat([50, 50, 400], 24)[:, None] * rng.lognormal(0, 0.1, (72, 6)), columns=IONS)
    frame["source"] = np.repeat(["a", "b", "c"], 24)
    for name, levels in tracers.items():
        frame[name] = np.repeat(levels, 72 // len(levels)) * rng.lognormal(0, 0.1, 72)
    return evaluate(open_ledger(read_csv_text(frame.to_csv(index=False))), Plan(repeats=1, methods=["default"], jobs=1))


def list_bullets(blocks):
    return [item for block in blocks if isinstance(block, Bullets) for item in block.items]


def list_conclusions(result):
    return list_bullets(build_evaluate_view(result, Translator()).build_blocks())


def test_tracer_that_separates_confused_pair_ranks_first():
    result = evaluate_with_tracers(F=[1, 1, 1], Sr=[0.2, 2, 2], TDS=[300, 300, 2400])
    strontium, fluoride = result.tracers.ranked
    assert result.tracers.pairs == (("a", "b"),)
    assert (strontium.analyte, strontium.overall.is_significant, fluoride.overall.is_significant) == ("Sr", True, False)
    assert strontium.pairs[0].without + strontium.pairs[0].value > 0.9
    assert strontium.pairs[0].value == pytest.approx(1.5 * strontium.overall.value)
    assert result.tracers.untested == ("TDS",)
    task = format_message("tracer.to_distinguish", a="a", b="b")
    assert format_message("tracer.helps", task=task, analytes=["Sr"]) in list_conclusions(result)


def test_tracer_missingness_does_not_leak_label():
    result = evaluate_with_tracers(F=[1, np.nan, 1])
    [fluoride] = result.tracers.ranked
    assert (fluoride.overall.samples, fluoride.overall.value, fluoride.pairs) == (48, 0, (None,))
    assert any(contains_message(line, "tracer.none_helps") for line in list_conclusions(result))


def test_large_gain_on_few_sites_is_reported_as_promising():
    ranking = TracerRanking((TracerScore("d18O", AccuracyGain(32, 0.78, 0.22, -0.01, 0.45), ()),), (), ())
    [conclusion] = list_bullets(build_tracer_blocks(ranking, Translator()))
    assert contains_message(conclusion, "tracer.promising", analytes=["d18O"])
