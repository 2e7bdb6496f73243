"""Selection of the candidates that a conclusion counts instead of naming, and its use by every view."""

from dataclasses import replace

import pytest
from helpers import SANDSTONE, identify_sample
from messages import contains_message

from minewater.core.diagnostics import Translator
from minewater.identification.minor_candidates import find_minor_candidates
from minewater.report.views.verdict import build_verdict_blocks

SUPPORTED = dict.fromkeys("ABCDE", "belief")
UNDERSAMPLED = dict.fromkeys("VWXYZ", "too_few_sites")


@pytest.fixture(scope="module")
def verdict(training):
    return identify_sample(training, SANDSTONE)


def add_candidates(verdict, candidates, **changes):
    return replace(verdict, candidates=verdict.candidates | candidates, **changes)


@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        pytest.param({"A": "belief", "V": "too_few_sites", "W": "too_few_sites"}, "", id="short-list"),
        pytest.param(SUPPORTED, "DE", id="supported"),
        pytest.param(UNDERSAMPLED | {"A": "belief"}, "VWXYZ", id="undersampled"),
    ],
)
def test_only_a_long_list_has_minor_candidates(verdict, candidates, expected):
    assert find_minor_candidates(add_candidates(verdict, candidates)) == list(expected)


def test_hazardous_sources_and_the_likeliest_by_chemistry_are_never_minor(verdict):
    candidates = SUPPORTED | dict.fromkeys(verdict.hazards, "belief") | {"K": "by_chemistry"}
    assert verdict.hazards
    assert find_minor_candidates(add_candidates(verdict, candidates, by_chemistry="K")) == ["D", "E"]


def test_conclusion_counts_minor_candidates_and_lists_them_in_small_print(verdict, training):
    blocks = build_verdict_blocks(add_candidates(verdict, SUPPORTED | UNDERSAMPLED), training.model, 0.9, Translator())
    texts = {style: " ".join(block.text for block in blocks if block.style == style) for style in ("lead", "aside")}
    assert contains_message(texts["lead"], "verdict.others_belief", sources=list("ABC"))
    assert contains_message(texts["lead"], "verdict.minor_count", count=7)
    assert contains_message(texts["aside"], "verdict.minor_candidates", sources=list("DEVWXYZ"))
