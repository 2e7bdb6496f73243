"""Parse the headings and cells of the demand, stream and treatment tables, as users type them."""

import math
import re
from collections.abc import Mapping

from minewater.core.analytes import HYDRAULIC_KEYS
from minewater.core.diagnostics import InputError, make_finding
from minewater.io.parsing.normalization import normalize_text
from minewater.io.parsing.units import extract_unit
from minewater.io.parsing.values import MAX_RESULT_LENGTH, parse_result_cell
from minewater.quality.standard import parse_limit_name
from minewater.samples.table import Qualifier

HOURS_PER_DAY = 24
DAYS_PER_YEAR = 365
MAX_HEADING_LENGTH = 200
FLOW_HEADING = (
    r"(water|design|required|available|supply)?(flow(rate)?|demand|supply|volume|quantity|capacity)"
    r"|.{0,6}([水流]量|需求量?|用量|规模)q?"
)
COST_HEADING = r"(unit|relative|water)?(cost|price)(perm3)?|.{0,4}(成本|费用|单价|水价|价格|水费)"
OPTIONAL_HEADING = r"(is)?optional|(是否)?(按需取用|外购水?|备用水源)"
_BRACKETS = re.compile(r"[(\[].*[)\]]|(?<=[a-z\u3400-\u9fff]) ?[/,_ ]? ?(万|元|yuan|cny|rmb|[mtl]3?\^?3? ?/|m3|%).*")
_VOLUME = re.compile(r"m\^?3|立方|[方吨升万]|(?<![a-z])(t|m|l|gal|ft3?) ?/|/ ?[ahds]\b")
_TEN_THOUSAND = re.compile(r"万|[×x*]? ?10\^?4 ?(?=m)")
_PER_YEAR = re.compile(r"(?<=[/·.]) ?(a|yr?|year|年)(?![a-z])")
_RANGE = re.compile(r"(?P<low>-?[\d.,]+)%? ?(?:[-~〜至到]|\.\.|to)+? ?(?P<high>[-+]?\d[\d.,]*.*)")
_CURRENCY = re.compile(r"^[¥$€] ?| ?(元|yuan|cny|rmb)( ?/ ?(m3|t|吨|方|立方米?))?$")
_BOUND_WORDS = {"不大于": "≤", "不超过": "≤", "不高于": "≤", "不小于": "≥", "不低于": "≥", "≦": "≤", "≧": "≥"}
_FLAGS = {True: ("yes", "y", "true", "1", "是", "可", "可以", "√"), False: ("no", "n", "false", "0", "否", "不可", "×")}


def match_heading(heading: str, patterns: Mapping[str, str]) -> str:
    """Return the first key of `patterns` that matches `heading` without its unit, spaces and punctuation, or ""."""
    text = re.sub(r"[\W_]", "", _BRACKETS.sub("", normalize_text(heading[:MAX_HEADING_LENGTH]).lower()))
    return next((field for field, pattern in patterns.items() if re.fullmatch(pattern, text)), "")


def find_analyte_key(heading: str) -> str:
    analyte = parse_limit_name(heading.strip()[:MAX_HEADING_LENGTH]).analyte
    return analyte.key if analyte and analyte.key not in HYDRAULIC_KEYS else ""


def is_blank(text: str) -> bool:
    return parse_result_cell(text).qualifier == Qualifier.MISSING or text in ("不限", "无要求")


def parse_number(text: str, decimal: str = ".") -> float | None:
    """Return the exact number in `text`, which may have a currency, or None."""
    result = parse_result_cell(_CURRENCY.sub("", normalize_text(text[: MAX_RESULT_LENGTH + 1]).lower()), decimal)
    return result.value if result.qualifier == Qualifier.EXACT and result.unit is None else None


def parse_flag(text: str) -> bool | None:
    return next((flag for flag, words in _FLAGS.items() if normalize_text(text).lower() in words), None)


def parse_flow_unit(text: str) -> float | None:
    """Return the size in m³/h of the flow unit in `text`: None if it has none, and NaN if it is not understood."""
    text = normalize_text(text).lower().replace("每", "/").removeprefix("/")
    text, multiplier_count = _TEN_THOUSAND.subn("", text)
    text, year_count = _PER_YEAR.subn("d", text)
    if (unit := extract_unit(text)[0]) and unit.family == "flow":
        return unit.size * (1e4 if multiplier_count else 1) / (DAYS_PER_YEAR if year_count else 1)
    if text.startswith(("日", "天", "daily")) and not multiplier_count:
        return 1 / HOURS_PER_DAY
    return math.nan if multiplier_count or _VOLUME.search(text) or text.startswith(("年", "月", "annual")) else None


def split_flow(text: str, decimal: str = ".") -> tuple[float, float | None] | None:
    """Return the number in `text` and the size of its unit, if any. Return None if either is not understood."""
    match = re.fullmatch(
        r"(?:约 ?)?([\d.,。 ]*\d(?:e[-+]?\d+)?) ?(.*)", normalize_text(text[:MAX_RESULT_LENGTH]).lower()
    )
    if match is None or (number := parse_number(match[1], decimal)) is None:
        return None
    size = parse_flow_unit(match[2])
    if match[2] and (size is None or math.isnan(size) or re.match(r"[-~至到]", match[2])):
        return None
    return number, size


def parse_flow(text: str) -> float:
    """Return a flow such as "2400 m³/d" in m³/h, which is also the default unit."""
    if (flow := split_flow(text)) is None:
        raise InputError("plan.bad_flow", text=text[:MAX_RESULT_LENGTH], expected=make_finding("plan.expected_flow"))
    return flow[0] * (flow[1] or 1.0)


def parse_bounds(text: str, decimal: str = ".") -> tuple[float | None, float | None, str] | None:
    """Return the minimum, maximum and unit in "6~9", "≥2" or "≤30 mg/L". A plain number is returned as both."""
    text = normalize_text(text[: MAX_RESULT_LENGTH + 1]).lower()
    for words, symbol in _BOUND_WORDS.items():
        text = text.replace(words, symbol)
    if text in ("不得检出", "不应检出"):
        return None, 0.0, ""
    match = _RANGE.fullmatch(text)
    result = parse_result_cell((match["high"] if match else text).removesuffix("%"), decimal)
    unit = str(result.unit or "")
    if match:
        low = parse_number(match["low"], decimal)
        is_valid = low is not None and result.qualifier == Qualifier.EXACT and low <= result.value
        return (low, result.value, unit) if is_valid else None
    bounds = {
        Qualifier.EXACT: (result.value, result.value, unit),
        Qualifier.BELOW: (None, 0.0 if math.isnan(result.value) else result.value, unit),
        Qualifier.ABOVE: (result.value, None, unit),
    }
    return bounds.get(result.qualifier)
