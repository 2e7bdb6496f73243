"""Parse cell values: numeric and censored results, odour descriptions and coordinates."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from minewater.core.arrays import (
    STRING_DTYPE,
    Codes,
    Floats,
    Ints,
    Mask,
    Strings,
    factorize_strings,
    get_first_code_points,
)
from minewater.io.parsing.normalization import normalize_text
from minewater.io.parsing.units import Unit, extract_unit
from minewater.samples.table import Qualifier

AMBIGUOUS_DECIMAL = "?"
MAX_RESULT_LENGTH = 80
MAX_VALUE = 1e15
_MISSING = re.compile(
    r"[-/\\_.~ ]*|#?n[./ ]?a\.?|nan|null|n[./]?[mrst]\.?|missing|no (data|sample|result)"
    r"|not (analy[sz]ed|measured|tested|sampled|reported|available|applicable)"
    r"|未[检测做]|未(检测|测定|分析|化验)|缺测?|无数据|常温|室温"
)
_NOT_DETECTED = (
    r"n[./ ]?d\.?|b\.?d\.?l?\.?|b[lq][dql]|not? ?detect(?:ed|able)?|non-?detect(?:ed)?"
    r"|below (?:the )?detection(?: limit)?"
    r"|nil|none|absent|negative|未检出|未检到|未见|低于检[出测]限|阴性"
    r"|(?:无色[、,]?)?无(?:异臭[、,]?(?:异味)?|异味|色|嗅|味)?"
    r"|(?:<|<=|≤) ?(?:lo[dqr]|[mpr]?[dqr]l|d\.l\.|检[出测]限)"
)
_PRESENT = re.compile(r"present|positive|detected|yes|有.{0,12}|检出|阳性|微弱|弱|明显|很?强|少量.{0,8}")
_ABSENT = re.compile(
    r"no|none|normal|odou?rless|0级|正常|无|没有|未闻到|否|×"
    r"|(无|没有|未闻到)(任何|明显|肉眼|异常|特殊|异|臭|嗅|味|气味|硫化氢|腥)[^有]{0,6}"
    r"|no (unusual |abnormal |rotten[ -]eggs? |h2s )?(smell|odou?r|taste)( of [a-z0-9 ]{1,14})?"
)
_ODOUR = re.compile(r"[臭腥霉味]|硫化氢|eggs?\b|sul(f|ph)|h2s|smell|odou?r|musty|earthy|muddy|diesel|oily|pungent|foul")
_APPEARANCE = re.compile(r"无色|透明|清澈|\b(colou?rless|clear)\b")
_CLAUSE_END = re.compile(r"[,;、。]|但|\bbut\b")
_RESULT = re.compile(
    rf"(?P<absent>{_NOT_DETECTED})? ?[(\[]? ?(?P<sign><=?|≤|>=?|≥|小于|大于|less than|=)? ?"
    r"(?P<digits>[+-]?(?:\d[\d.,' ]*|[.,]\d+)(?<! ))"
    r"(?:e(?P<e>[+-]?\d{1,3})| ?[x×*] ?10(?:\^\(?|(?=[+-]|[1-9](?![\d.])))(?P<ten>[+-]?\d{1,3})\)?)?"
    r" ?(?P<flag>\(?[lu]\)?(?![a-z])|nd|j|[*↑↓]+|± ?[\d.,]+)? ?(?P<rest>[^)\]]*)[)\]]?"
)
# The letter l typed for the digit 1, as in "1.l" or "2l". Only after a trace amount, as in "0.01l", is it the flag L.
_MISTYPED_DIGIT = re.compile(r"\d[.,][LU]|(?<![\d.,])(?<![\de][-−])(?!0?[.,]0\d)[.,]?\d[\d.,]*l")
_SUPERSCRIPT_POWER = re.compile(r"(?<=10)(?=[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹])")
# Normalisation would turn the footnote marker of "120①" or "120¹" into another digit.
_FOOTNOTE_NUMBER = re.compile(r"[①-⒛⓪]|[\d.](?<!10)[⁰¹²³⁴-⁹]|[\d.][₀-₉]|^[⁰¹²³⁴-⁹]")
_AT_TEMPERATURE = re.compile(r"(?<=\d) ?\((水温:?|at |@)?[\d.]+ ?°c\)$")
_APPROXIMATION = re.compile(r"^(大?约|≈|about|approx\.?|ca\.) ?(?=\d)|左右$")
_ROTTEN_EGGS = re.compile(
    r"[臭坏烂腐][鸡雞鸭皮]?[蛋旦]|[鸡雞皮]蛋臭|(硫化氢|硫[磺黄]|h2s ?)[气臭]?味|(rotten|bad)[ -]?eggs?|eggy"
    r"|(h2s|sul(f|ph)(ide|ur|urous)) (smell|odou?r)|(smell|odou?r)s? (of|like) (h2s|hydrogen sul|sul(f|ph))"
)
_AFFIRMATION = re.compile(r"(?<!没)有|(?<![未没])(?<!没有)闻到|\bwith\b")
_ODOUR_NEGATION = re.compile(r"无|没有|未[闻见发]|\b(no|not|without)\b")
_TRAILING_ODOUR_NEGATION = re.compile(r"^(气?味| smell| odou?r)? ?:? ?(无|没有|未闻到?|no|none|not \w+)$")
_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}(?:([.,' ])\d{3})(?:\1\d{3})*")
_NO_DATA_CODES = (-9.0, -99.0, -99.9, -99.99)
_ANGLE = re.compile(
    r"(?P<before>[NSEW]|[东西]经|[南北]纬)? ?(?P<sign>-)?(?P<degrees>\d+(?:\.\d+)?) ?[°度]? ?"
    r"(?:(?<=\D)(?P<minutes>\d+(?:\.\d+)?) ?['′’分] ?(?:(?P<seconds>\d+(?:\.\d+)?) ?[\"′'”’秒]{0,2})?)?"
    r" ?(?P<after>[NSEW])?"
)
_MAX_DEGREES = {"longitude": 180.0, "latitude": 90.0}
_NEGATIVE_HEMISPHERES = ("S", "W", "西经", "南纬")
MAX_ANGLE_LENGTH = 40


@dataclass(frozen=True)
class ParsedResult:
    value: float
    qualifier: Qualifier
    unit: Unit | None = None


UNREADABLE_RESULT = ParsedResult(math.nan, Qualifier.UNREADABLE)


@lru_cache(maxsize=65536)
def parse_result_cell(text: str, decimal: str = ".") -> ParsedResult:
    """Parse one result. `decimal` is "." or ","; with "" 1,234 is unreadable,
    and with `AMBIGUOUS_DECIMAL` 1.234 too.
    """
    if len(text) > MAX_RESULT_LENGTH:
        return UNREADABLE_RESULT
    if _FOOTNOTE_NUMBER.search(text):
        return UNREADABLE_RESULT
    text = normalize_text(_SUPERSCRIPT_POWER.sub("^", text)).removeprefix("'").replace("。", ".").replace("’", "'")
    is_mistyped = _MISTYPED_DIGIT.search(text)
    text = text.lower()
    if _MISSING.fullmatch(text):
        return ParsedResult(math.nan, Qualifier.MISSING)
    if re.fullmatch(_NOT_DETECTED, text):
        return ParsedResult(math.nan, Qualifier.BELOW)
    match = _RESULT.fullmatch(_APPROXIMATION.sub("", _AT_TEMPERATURE.sub("", text)))
    if match is None or is_mistyped:
        return UNREADABLE_RESULT
    unit, rest = extract_unit(match["rest"])
    digits = _normalize_number(match["digits"], decimal)
    if digits is None or rest.strip() or (unit and unit.family == "percent"):
        return UNREADABLE_RESULT
    value = float(f"{digits}e{match['e'] or match['ten'] or 0}")
    sign = match["sign"] or "="
    if sign[0] in ">≥大":
        return ParsedResult(value, Qualifier.ABOVE, unit)
    is_below = match["absent"] or sign != "=" or (match["flag"] or "").strip("()") in ("l", "u", "nd")
    return ParsedResult(value, Qualifier.BELOW if is_below else Qualifier.EXACT, unit)


def parse_presence(text: str) -> ParsedResult:
    """Parse a description of odour or visible matter as 0 (absent) or 1 (present), or else as a numeric result."""
    result = parse_result_cell(text)
    if result.qualifier == Qualifier.MISSING:
        return result
    description = _APPEARANCE.sub("", normalize_text(text).lower())
    clauses = list(filter(None, (clause.strip() for clause in _CLAUSE_END.split(description))))
    positive_clauses = [clause for clause in clauses if not _ABSENT.fullmatch(clause)]
    if result.qualifier == Qualifier.BELOW or (clauses and not positive_clauses):
        return ParsedResult(0.0, Qualifier.EXACT)
    if result.value > 0 or any(_PRESENT.fullmatch(clause) or _ODOUR.search(clause) for clause in positive_clauses):
        return ParsedResult(1.0, Qualifier.EXACT)
    return result


def has_rotten_egg_odour(text: str) -> bool:
    """Return whether the remark `text` reports a rotten-egg (H2S) odour that is not negated."""
    for clause in _CLAUSE_END.split(normalize_text(text).lower()):
        if match := _ROTTEN_EGGS.search(clause):
            # A negation counts only after the last affirmation: 无水叫有臭鸡蛋味 reports the odour.
            prefix = _AFFIRMATION.split(_APPEARANCE.sub("", clause[: match.start()]))[-1]
            if not _ODOUR_NEGATION.search(prefix) and not _TRAILING_ODOUR_NEGATION.search(clause[match.end() :]):
                return True
    return False


def _normalize_number(digits: str, decimal: str) -> str | None:
    """Return `digits` with a decimal point and no thousands separators, or None if they are ambiguous or malformed."""
    if grouped := _GROUPED_DIGITS.fullmatch(digits):
        separator = grouped[1]
        if digits.count(separator) > 1 or separator in "' " or decimal not in ("", AMBIGUOUS_DECIMAL, separator):
            return digits.replace(separator, "")
        return None if decimal == AMBIGUOUS_DECIMAL or (separator == "," and not decimal) else digits.replace(",", ".")
    parts = re.fullmatch(r"(.*?)(?:([.,])(\d*))?", digits)
    integer_part, separator, fraction = parts.groups("") if parts else (digits, "", "")
    if _GROUPED_DIGITS.fullmatch(integer_part) and separator not in integer_part:
        integer_part = re.sub(r"[.,' ]", "", integer_part)
    return f"{integer_part}.{fraction}" if re.fullmatch(r"[+-]?\d*", integer_part) else None


def detect_decimal_separators(texts: Iterable[str]) -> set[str]:
    """Return the decimal separators used in `texts`, ignoring ambiguous numbers such as 1,234."""
    separators = set()
    for text in texts:
        number = re.search(r"\d[\d.,]*\d", normalize_text(text[:MAX_RESULT_LENGTH]))
        if number and not _GROUPED_DIGITS.fullmatch(number[0]) and _normalize_number(number[0], ""):
            separators.update(re.findall(r"[.,]", number[0])[-1:])
    return separators


@dataclass(frozen=True)
class ParsedColumn:
    """A column of results in their reported units. `special_texts` holds the distinct texts that are not plain numbers.

    `cell_units` marks the cells that state their own unit. `is_reported` marks the unreadable cells that already have a
    note.
    """

    values: Floats
    qualifiers: Codes
    special_texts: list[str]
    cell_units: dict[Unit, Mask]
    is_reported: Mask

    def __getitem__(self, rows: Ints | slice) -> ParsedColumn:
        cell_units = {unit: mask[rows] for unit, mask in self.cell_units.items()}
        return ParsedColumn(
            self.values[rows], self.qualifiers[rows], self.special_texts, cell_units, self.is_reported[rows]
        )

    def mark_unreadable(self, mask: Mask) -> ParsedColumn:
        """Return a copy in which the results selected by `mask` are unreadable and already reported."""
        qualifiers = np.where(mask, np.int8(Qualifier.UNREADABLE), self.qualifiers)
        return replace(self, qualifiers=qualifiers, is_reported=self.is_reported | mask)


def parse_column(cells: Strings, decimal: str = ".", is_presence: bool = False) -> ParsedColumn:
    """Parse `cells` as results: plain numbers in one vectorised step, and every other distinct text once."""
    values = np.full(len(cells), np.nan)
    is_plain_number = has_leading_digit(cells) & (decimal in (".", "") and not is_presence)
    try:
        np.copyto(values, cells, "unsafe", is_plain_number)
    except ValueError:
        is_plain_number &= np.strings.isdecimal(np.strings.replace(cells, ".", "", 1))
        np.copyto(values, cells, "unsafe", is_plain_number)
    qualifiers = np.where(is_plain_number, np.int8(Qualifier.EXACT), np.int8(Qualifier.MISSING))
    is_special = ~is_plain_number & cells.astype(bool)
    special_texts, text_indices = factorize_strings(cells[is_special])
    results = [parse_presence(text) if is_presence else parse_result_cell(text, decimal) for text in special_texts]
    values[is_special] = np.array([result.value for result in results])[text_indices]
    qualifiers[is_special] = np.array([result.qualifier for result in results])[text_indices]
    is_out_of_range = np.abs(values) > MAX_VALUE
    values[is_out_of_range] = np.nan
    qualifiers[is_out_of_range] = Qualifier.UNREADABLE
    cell_units = {}
    for unit in {result.unit for result in results if result.unit}:
        cell_units[unit] = np.zeros(len(cells), dtype=bool)
        cell_units[unit][is_special] = np.array([result.unit == unit for result in results])[text_indices]
    return ParsedColumn(values, qualifiers, special_texts, cell_units, np.zeros(len(cells), dtype=bool))


def has_leading_digit(cells: Strings) -> Mask:
    code_points = get_first_code_points(cells)
    return np.asarray((code_points >= ord("0")) & (code_points <= ord("9")))


def find_no_data_codes(values: Floats, is_signed: bool) -> Mask:
    """Return a mask of sentinel values such as -9999. If `is_signed`, short ones such as -9 are valid results."""
    is_code = np.zeros(len(values), dtype=bool)
    for value in np.unique(values[values < 0]):
        if re.fullmatch(r"-(9{3,}\d?|8{4,}|3276[78])\.(0|9+)", str(value)) or (
            not is_signed and value in _NO_DATA_CODES
        ):
            is_code |= values == value
    return is_code


def parse_coordinates(cells: Strings, role: str, decimal: str | None) -> tuple[Strings, Mask]:
    """Return each coordinate as decimal text ("" if missing or invalid), and a mask of the invalid cells."""
    column = parse_column(cells, decimal or "")
    values = np.where(column.qualifiers == Qualifier.EXACT, column.values, np.nan)
    is_present = column.qualifiers != Qualifier.MISSING
    if role in _MAX_DEGREES:
        needs_angle_parsing = is_present & np.isnan(values)
        values[needs_angle_parsing] = _parse_angles(cells[needs_angle_parsing])
        values[np.abs(values) > _MAX_DEGREES[role]] = np.nan
    texts = np.where(np.isnan(values) | (values == 0), "", values.astype(STRING_DTYPE))  # 0 means "not surveyed"
    return texts.astype(STRING_DTYPE), np.asarray(is_present & np.isnan(values))


def _parse_angles(cells: Strings) -> Floats:
    texts, text_indices = factorize_strings(cells)
    return np.array([_parse_angle(text) for text in texts], dtype=float)[text_indices]


def _parse_angle(text: str) -> float:
    """Return an angle in degrees, minutes and seconds as signed decimal degrees, or NaN if it is invalid."""
    match = _ANGLE.fullmatch(normalize_text(text[:MAX_ANGLE_LENGTH]).upper())
    if match is None:
        return np.nan
    degrees, minutes, seconds = (float(match[part] or 0) for part in ("degrees", "minutes", "seconds"))
    if minutes >= 60 or seconds >= 60:
        return np.nan
    angle = degrees + minutes / 60 + seconds / 3600
    return -angle if match["sign"] or (match["before"] or match["after"]) in _NEGATIVE_HEMISPHERES else angle
