"""Parse dates and times. An ambiguous order of day, month and year is reported, never guessed."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Literal

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Dates, Mask, Strings, factorize_strings
from minewater.core.diagnostics import InputError
from minewater.io.parsing.normalization import normalize_text
from minewater.io.parsing.values import parse_result_cell
from minewater.samples.table import Qualifier

DateOrder = Literal["dmy", "mdy", "ymd"]
_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME = re.compile(
    r"(?:^|[ t]|(?<=日))(?P<half>[上下]午|晚上)? ?(?P<hour>\d{1,2})[:时点]"
    r"(?:(?P<minute>\d{1,2})[:分]?(?P<second>\d\d)?)?"
    r"(?:\.\d+)? ?(?P<meridian>[ap]m)?.*"
)
_COMPACT = re.compile(
    r"(?P<year>\d{4})(?P<month>\d\d)(?:(?P<day>\d\d)(?:t?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?)?)?"
)
_EXCEL_SERIAL = re.compile(r"\d{5}(\.\d+)?")
_FULL_DATE = re.compile(
    r"\d{4}\D ?\d\d?\D ?\d|\d\d?\W(\d\d?\W\d{4}|[A-Za-z]{3,9}\W\d\d)|\d\d?/\d\d?/\d\d"
    r"|(19|20)\d{6}(T?\d{4}(\d\d)?)?$"
)
_QUARTER = re.compile(r"(?P<year>\d{4})\W?年?\W?(第?(?P<number>[1-4一二三四]) ?季度?|q(?P<after_q>[1-4]))")
_HALF_YEAR = re.compile(r"(?P<year>\d{4})年?(?P<half>[上下])半年")
_NUMBERED_PERIOD = re.compile(r"(?<!月)第?\d+ ?[周次期批轮季]")  # a week or round number is not a month
# A full date, followed by the end of a range of days or by a remark in brackets.
_DATE_WITH_SUFFIX = re.compile(
    r"(\d{4}([./年])\d\d?[./月]\d\d?日?|\d{4}-\d\d?-\d\d?(?= ?[~至(]))"
    r"(?P<end> ?[-~至][\d ./年月日-]+)?(?: ?\([^\d()]*\)?)?"
)
_SECONDS_PER_DAY = 86_400
_EXCEL_EPOCH = date(1899, 12, 30)
_1904_OFFSET = np.timedelta64(1462, "D")
_MIN_YEAR = 1850
_MAX_YEAR = 2200
_PIVOT_YEAR = 50  # two-digit years below this are in the 2000s
_YEAR_DIGITS = 4
MAX_DATE_LENGTH = 60


def join_date_parts(cells: Strings, *parts: Strings) -> Strings:
    """Return `cells`, with the month and the day in `parts` appended to each four-digit year."""
    is_extendable = np.strings.isdecimal(cells) & (np.strings.str_len(cells) == _YEAR_DIGITS) if parts else False
    for part in parts:
        is_extendable &= part != ""
        cells = np.where(is_extendable, cells + "-" + part, cells)
    return cells


def is_period(text: str) -> bool:
    """Return whether `text` is a year, month or quarter written with its words, such as 2021年一季度."""
    return bool(re.match(r"\d{4} ?(年|-?q[1-4])", normalize_text(text).lower()) and _parse_date_candidates(text))


def is_month_and_day(text: str, is_titled: bool) -> bool:
    """Return whether `text` is a date with no year. 3.25 counts only under a title that announces dates."""
    match = re.fullmatch(r"(\d\d?) ?([月/.-]) ?(\d\d?) ?日?", normalize_text(text[:MAX_DATE_LENGTH]))
    return bool(match and (is_titled or match[2] in "月/") and _make_date("2000", match[1], match[3]))


def is_day_range(text: str) -> bool:
    """Return whether `text` is a range of days, such as 2021.12.01~2021.12.02."""
    match = _DATE_WITH_SUFFIX.fullmatch(normalize_text(text[:MAX_DATE_LENGTH]))
    return bool(match and match["end"])


def is_date_column(cells: Iterable[str]) -> bool:
    """Return whether `cells` has non-empty texts and all are full dates, with a year, a month and a day."""
    texts = set(cells) - {""}
    return bool(texts) and all(
        _FULL_DATE.match(normalize_text(text)) and _parse_date_candidates(text) for text in texts
    )


def is_time_column(cells: Iterable[str]) -> bool:
    """Return whether `cells` has non-empty texts and all are times of day."""
    texts = set(cells) - {""}
    return bool(texts) and all(_TIME.match(normalize_text(text[:MAX_DATE_LENGTH]).lower()) for text in texts)


def add_times(days: Dates, cells: Strings) -> Dates:
    """Return `days` plus the time of day in each of `cells`. If none has a time, `days` keeps its resolution."""
    texts, text_indices = factorize_strings(cells)
    seconds = np.array([_parse_time_of_day(text) for text in texts], dtype="timedelta64[s]")
    return days + seconds[text_indices] if seconds.any() else days


def parse_dates(cells: Strings, order: DateOrder | None, uses_1904_dates: bool = False) -> tuple[Dates, Mask, Mask]:
    """Return the timestamps in `cells` (NaT if none), a mask of invalid cells, and a mask of ambiguous cells.

    If `order` is None, it is inferred from unambiguous dates such as 22/1/1974. A year, quarter, month or range of
    days maps to its first day. `uses_1904_dates` selects the epoch of a workbook's serial numbers.
    """
    texts, text_indices = factorize_strings(cells)
    candidates = [_parse_date_candidates(text) for text in texts]
    consistent_orders = [name for name in _ORDERS if all(name in by_order for by_order in candidates if by_order)]
    orders = [order] if order else consistent_orders or _ORDERS
    choices = [{by_order[name] for name in orders if name in by_order} for by_order in candidates]
    dates = np.array([min(days) if len(days) == 1 else None for days in choices], dtype="datetime64[D]")
    if uses_1904_dates:
        dates[[bool(_EXCEL_SERIAL.fullmatch(text)) for text in texts]] += _1904_OFFSET
    is_invalid = [
        not days and parse_result_cell(text).qualifier != Qualifier.MISSING
        for text, days in zip(texts, choices, strict=True)
    ]
    is_ambiguous = [len(days) > 1 for days in choices]
    return (
        add_times(dates, np.array(texts, STRING_DTYPE))[text_indices],
        np.array(is_invalid, bool)[text_indices],
        np.array(is_ambiguous, bool)[text_indices],
    )


def parse_single_date(text: str, order: DateOrder | None) -> np.datetime64:
    """Return the timestamp in `text`, or raise `InputError` if it is invalid or ambiguous."""
    date: np.datetime64 = parse_dates(np.array([text.strip()], STRING_DTYPE), order)[0][0]
    if np.isnat(date):
        raise InputError("reading.invalid_date", given=text)
    return date


def get_period_end(text: str, timestamp: np.datetime64) -> np.datetime64:
    """Return the last second of the year, month or day in `text`, or its parsed `timestamp` if it has a time of day."""
    if _parse_time_of_day(text):
        return timestamp
    day = _TIME.sub("", normalize_text(text).lower())
    if compact := _COMPACT.fullmatch(day):
        day = "-".join(filter(None, compact.group("year", "month", "day")))
    part_count = len(re.findall(r"\d+|[a-z]{3,}", day))
    if _QUARTER.fullmatch(day) or _HALF_YEAR.fullmatch(day):
        month_count = np.timedelta64(3 if _QUARTER.fullmatch(day) else 6, "M")
        return np.datetime64(timestamp.astype("datetime64[M]") + month_count - np.timedelta64(1, "s"))
    unit = "D" if _EXCEL_SERIAL.fullmatch(day) else {1: "Y", 2: "M"}.get(part_count, "D")
    next_period_start: np.datetime64 = timestamp.astype(f"datetime64[{unit}]") + np.ones((), f"timedelta64[{unit}]")
    return next_period_start - np.timedelta64(1, "s")


def _parse_date_candidates(text: str) -> dict[str, date]:
    """Return the date that `text` represents under each date order for which it is valid."""
    text = _TIME.sub("", normalize_text(text[:MAX_DATE_LENGTH]).lower())
    if with_suffix := _DATE_WITH_SUFFIX.fullmatch(text):
        text = with_suffix[1]
    if quarter := _QUARTER.fullmatch(text):
        number = "1234一二三四".index(quarter["number"] or quarter["after_q"]) % 4
        text = f"{quarter['year']}-{3 * number + 1:02}"
    elif half := _HALF_YEAR.fullmatch(text):
        text = f"{half['year']}-{'01' if half['half'] == '上' else '07'}"
    elif _NUMBERED_PERIOD.search(text):
        return {}
    if _EXCEL_SERIAL.fullmatch(text):
        return dict.fromkeys(_ORDERS, _EXCEL_EPOCH + timedelta(days=int(text.partition(".")[0])))
    if compact := _COMPACT.fullmatch(text):
        text = "-".join(filter(None, compact.group("year", "month", "day")))
    numbers = re.findall(r"\d+", text)
    named_months = [index + 1 for index, name in enumerate(_MONTHS) if name in text]
    # A spreadsheet turns 2019.10 into 2019.1, so that could be January or October.
    if (
        not numbers
        or len(numbers) + len(named_months) > 3
        or (not named_months and re.search(r"[a-z]|^\d{4}\.1$", text))
    ):
        return {}
    if named_months:
        year, *day = numbers if len(numbers[0]) == _YEAR_DIGITS else numbers[::-1]
        parsed_date = _make_date(year, named_months[0], *day) if day or len(year) == _YEAR_DIGITS else None
    elif len(numbers[0]) == _YEAR_DIGITS or "年" in text:
        parsed_date = _make_date(*numbers)
    elif len(numbers) == 3:
        dates = {name: _make_date(*(numbers[name.index(part)] for part in "ymd")) for name in _ORDERS}
        return {name: candidate for name, candidate in dates.items() if candidate}
    else:
        parsed_date = _make_date(*numbers[::-1]) if len(numbers[-1]) == _YEAR_DIGITS else None
    return dict.fromkeys(_ORDERS, parsed_date) if parsed_date else {}


def _parse_time_of_day(text: str) -> int:
    """Return the time in `text` as seconds since midnight, or 0 if it is absent or invalid."""
    text = re.sub("(?<=[点时])半", "30", normalize_text(text[:MAX_DATE_LENGTH]).lower())
    if _EXCEL_SERIAL.fullmatch(text):
        return 60 * round(float(text) % 1 * _SECONDS_PER_DAY / 60)
    if compact := _COMPACT.fullmatch(text):
        hour, minute, second = (int(part or 0) for part in compact.group("hour", "minute", "second"))
    elif time := _TIME.search(text):
        hour, minute, second = (int(time[part] or 0) for part in ("hour", "minute", "second"))
        if time["meridian"] == "pm" or time["half"] in ("下午", "晚上"):
            hour = hour % 12 + 12
        elif time["meridian"] == "am":
            hour %= 12
    else:
        return 0
    if hour > 24 or minute > 59 or second > 59:
        return 0
    return 3600 * hour + 60 * minute + second


def _make_date(year: str, month: str | int = 1, day: str | int = 1) -> date | None:
    full_year = int(year)
    if len(year) == 2:
        full_year += 2000 if full_year < _PIVOT_YEAR else 1900
    try:
        return date(full_year, int(month), int(day)) if _MIN_YEAR <= full_year <= _MAX_YEAR else None
    except ValueError, OverflowError:
        return None


def is_future_date(timestamp: np.datetime64) -> bool:
    """Return whether `timestamp` is after the end of tomorrow in UTC, which allows for every time zone."""
    return bool(timestamp > np.datetime64("today") + np.timedelta64(2, "D"))
