"""A similar ledger sample whose charge balance fails is marked."""

import numpy as np
import pandas as pd
import pytest
from helpers import GOAF, IONS, ORDOVICIAN
from messages import contains_message

import minewater as mw


@pytest.mark.parametrize(("sulfate_factor", "expected"), [(1, False), (1.8, True)])
def test_unbalanced_similar_sample_is_marked(sulfate_factor, expected, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.array([GOAF, ORDOVICIAN] * 10) * rng.lognormal(0, 0.02, (20, 6)), columns=IONS).round(2)
    frame = frame.assign(id=[f"H{number}" for number in range(20)], source=["Goaf", "Ordovician"] * 10)
    query = frame.iloc[[0]].drop(columns="source").assign(id="New")
    frame.loc[frame["source"] == "Goaf", "SO4"] *= sulfate_factor
    query["SO4"] *= sulfate_factor
    mw.identify(query, frame).save(tmp_path / "result.txt")
    text = (tmp_path / "result.txt").read_text(encoding="utf-8")
    assert ("H0*" in text) == expected
    assert contains_message(text, "identify.unbalanced_legend") == expected
