from datetime import date

import numpy as np
import pytest

from minewater import InputError
from minewater.monitoring.periods import parse_period

SPELLINGS = {
    "2024-01-01..2024-03-31": "2024Q1|2024-q1|Q1 2024|2024年第一季度|２０２４年一季度|二〇二四年第1季度",
    "2024-04-01..2024-06-30": "2024年4-6月|2024年4月至6月",
    "2024-10-01..2024-12-31": "2024Q4|2024年四季度|2024-10..2024-12",
    "2024-02-01..2024-02-29": "2024-02|2024年2月|2024年二月份|2024/2|202402|Feb 2024",
    "2024-12-01..2024-12-31": "2024年十二月",
    "2024-01-01..2024-12-31": "2024|2024年|2024年度",
    "2024-07-01..2024-12-31": "2024H2|2024年下半年",
    "2024-01-15..2024-02-15": "2024-01-15..2024-02-15|2024.1.15～2024.2.15|2024年1月15日至2月15日",
    "2024-01-15..2024-01-20": "2024-01-15 - 2024-01-20|2024年1月15日至20日",
    "2023-10-01..2024-03-31": "2023Q4 to 2024Q1",
}


@pytest.mark.parametrize("expected", SPELLINGS)
def test_period_spellings(expected):
    start, end = map(date.fromisoformat, expected.split(".."))
    for text in SPELLINGS[expected].split("|"):
        period = parse_period(text)
        assert (period.start, period.end) == (start, end), text
        assert parse_period(period.code) == period


@pytest.mark.parametrize(
    "text",
    [
        "2024Q5",
        "2024年第五季度",
        "2024-13",
        "2024-00",
        "2024-02-30",
        "第一季度",
        "24Q1",
        "2024-01-15..3",
        "2024Q2..2024Q1",
    ],
)
def test_invalid_period_is_rejected(text):
    with pytest.raises(InputError) as error:
        parse_period(text)
    assert error.value.finding.code == ("period.reversed" if text == "2024Q2..2024Q1" else "period.invalid")


def test_period_contains_its_whole_last_day_and_no_missing_date():
    dates = np.array(["2023-12-31T23:59", "2024-01-01", "2024-03-31T23:59", "2024-04-01", "NaT"], "datetime64[s]")
    assert parse_period("2024Q1").contains_dates(dates).tolist() == [False, True, True, False, False]
