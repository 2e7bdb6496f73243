"""Reporting periods: a quarter, a month, a half-year, a year or a range of days."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from minewater.core.arrays import Dates, Mask
from minewater.core.diagnostics import Finding, InputError, make_finding
from minewater.io.parsing.normalization import make_name_key

MAX_PERIOD_LENGTH = 60  # characters
MONTHS_PER_QUARTER = 3
MONTHS_PER_HALF = 6
MONTHS_PER_YEAR = 12
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Each pattern has the number of months that it spans, or 0 for a day. `number` counts such spans from January.
_PATTERNS = (
    (re.compile(rf"{_YEAR}(?:年度?)?"), MONTHS_PER_YEAR),
    (re.compile(rf"{_YEAR}(?:年度?|[-./])?(?:q|第?(?=\d季))(?P<number>[1-4])(?:季度?)?"), MONTHS_PER_QUARTER),
    (re.compile(rf"q(?P<number>[1-4])[-./,]?{_YEAR}"), MONTHS_PER_QUARTER),
    (re.compile(rf"{_YEAR}[-年]?h(?P<number>[12])"), MONTHS_PER_HALF),
    (re.compile(rf"{_YEAR}(?:[-./年]|(?=\d\d$))(?P<number>\d\d?)(?:月份?)?"), 1),
    (re.compile(rf"(?P<number>{'|'.join(_MONTH_NAMES)})[a-z]*[-,]?{_YEAR}"), 1),
    (re.compile(rf"{_YEAR}[-./年](?P<number>\d\d?)[-./月](?P<day>\d\d?)[日号]?"), 0),
    (re.compile(rf"{_YEAR}(?P<number>\d\d)(?P<day>\d\d)"), 0),
)
_RANGE_SEPARATOR = re.compile(r"\.\.+|。。|[~〜至到]+|(?<=\d)to|--+|-(?=(?:19|20)\d\d)|(?<=[月日度])-")
_MONTH_RANGE = re.compile(r"(\d{4}年\d\d?)[-~〜至到](\d\d?月份?)")


@dataclass(frozen=True, order=True)
class ReportingPeriod:
    """The days from `start` to `end`, both included."""

    start: date
    end: date

    @property
    def day_count(self) -> int:
        return (self.end - self.start).days + 1

    @property
    def month_count(self) -> int:
        """The length of a calendar month, quarter, half-year or year, and 0 for any other period."""
        lengths = (1, MONTHS_PER_QUARTER, MONTHS_PER_HALF, MONTHS_PER_YEAR)
        return next((length for length in lengths if self == get_calendar_period(self.start, length)), 0)

    @property
    def code(self) -> str:
        """The text that `parse_period` reads as this period."""
        year, month = self.start.year, self.start.month
        codes = {
            1: f"{year}-{month:02}",
            MONTHS_PER_QUARTER: f"{year}Q{(month - 1) // MONTHS_PER_QUARTER + 1}",
            MONTHS_PER_HALF: f"{year}H{(month - 1) // MONTHS_PER_HALF + 1}",
            MONTHS_PER_YEAR: f"{year}",
        }
        return codes.get(self.month_count, f"{self.start}..{self.end}")

    @property
    def name(self) -> Finding:
        year, month = str(self.start.year), self.start.month
        names = {
            1: make_finding("period.month", year=year, month=month),
            MONTHS_PER_QUARTER: make_finding(f"period.quarter{(month - 1) // MONTHS_PER_QUARTER + 1}", year=year),
            MONTHS_PER_HALF: make_finding(f"period.half{(month - 1) // MONTHS_PER_HALF + 1}", year=year),
            MONTHS_PER_YEAR: make_finding("period.year", year=year),
        }
        return names.get(self.month_count, self.day_range)

    @property
    def day_range(self) -> Finding:
        start, end = (
            make_finding("period.day", year=str(day.year), month=day.month, day=day.day)
            for day in (self.start, self.end)
        )
        return start if start == end else make_finding("period.range", start=start, end=end)

    def contains_dates(self, dates: Dates) -> Mask:
        """Return a mask of the `dates` in this period. NaT is in no period."""
        days = dates.astype("datetime64[D]")
        return np.asarray((days >= np.datetime64(self.start)) & (days <= np.datetime64(self.end)))


def get_calendar_period(day: date, month_count: int) -> ReportingPeriod:
    """Return the calendar period of `month_count` months that contains `day`. `month_count` must divide 12."""
    first_month = (day.month - 1) // month_count * month_count
    years_ahead, next_month = divmod(first_month + month_count, MONTHS_PER_YEAR)
    next_start = date(day.year + years_ahead, next_month + 1, 1)
    return ReportingPeriod(date(day.year, first_month + 1, 1), next_start - timedelta(days=1))


def list_calendar_periods(dates: Dates, month_count: int = MONTHS_PER_QUARTER) -> list[ReportingPeriod]:
    """Return the calendar periods of `month_count` months that contain any of `dates`, latest first."""
    months = np.unique(dates[~np.isnat(dates)].astype("datetime64[M]")).tolist()
    return sorted({get_calendar_period(month, month_count) for month in months}, reverse=True)


def parse_period(text: str) -> ReportingPeriod:
    """Parse a period such as 2024Q1, 2024年第一季度, 2024-03, 2024 or 2024-01-15..2024-02-15.

    Unlike a date in a table, `text` must match a pattern as a whole, so that 2024年第五季度 is not read as a year.
    """
    key = make_name_key(text[: MAX_PERIOD_LENGTH + 1]).replace("上半年", "h1").replace("下半年", "h2")
    key = _MONTH_RANGE.sub(r"\1月~\2", re.sub("[〇零]", "0", key))
    if period := _parse_single_period(key):
        return period
    if len(bounds := _RANGE_SEPARATOR.split(key)) == 2 and (first := _parse_single_period(bounds[0])):
        # The end may omit the year, as in 2024年1月至3月.
        last = _parse_single_period(bounds[1]) or _parse_single_period(_add_missing_prefix(bounds[1], first.start))
        if last and last.end < first.start:
            raise InputError("period.reversed", given=text)
        if last:
            return ReportingPeriod(first.start, last.end)
    raise InputError("period.invalid", given=text[:MAX_PERIOD_LENGTH])


def _add_missing_prefix(text: str, start: date) -> str:
    """Return `text` prefixed with the year of `start`, and its month if `text` is a day. A bare number gives ""."""
    if text.isdecimal():
        return ""
    return f"{start.year}年{start.month}月{text}" if re.fullmatch(r"\d+[日号]", text) else f"{start.year}年{text}"


def _parse_single_period(text: str) -> ReportingPeriod | None:
    for pattern, month_count in _PATTERNS:
        if match := pattern.fullmatch(text):
            year, number_text = int(match["year"]), match.groupdict().get("number", "1")
            number = _MONTH_NAMES.index(number_text) + 1 if number_text in _MONTH_NAMES else int(number_text)
            try:
                if month_count:
                    return get_calendar_period(date(year, (number - 1) * month_count + 1, 1), month_count)
                day = date(year, number, int(match["day"]))
            except ValueError:
                return None
            return ReportingPeriod(day, day)
    return None
