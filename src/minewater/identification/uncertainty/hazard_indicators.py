"""Hazard indicators of goaf water and deep limestone water: analyte thresholds, and inrush precursors in remarks."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np

from minewater.chemistry.checks import find_impossible_values
from minewater.core.analytes import PERCENT, PRESENCE, get_analyte
from minewater.core.arrays import Mask, build_mask
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.schema import stored_record
from minewater.io.parsing.normalization import make_label_key, normalize_text
from minewater.samples.metadata import REMARK
from minewater.samples.table import QUALIFIER_SYMBOLS, Qualifier, Results, Samples

_NEGATION_PREFIX = (
    r"(?:无|没有|未|不|\bno |\bnot |\bwithout )"
    r"(?:见|发现|出现|闻到|检出|检测到|(?:smell|odou?r|signs?) of )?(?:明显|异常|任何)?"
)
_CONJUNCTION = r"(?:[、/和及或与]| or | and )?"
_CLAUSE_END = r"(?= ?(?:[,;.。)]|$))"
_LIST_SUFFIX = r"(?:s|ing|声)?(?:等?(?:异常|突水|透水)?(?:现象|征兆|预兆|迹象|情况)?| observed| seen| noted)"
_NEGATION_SUFFIX = r" ?:? ?(?:无|否|没有|未见|未检出|未超限|正常|已?消失|0 ?(?:ppm)?|none|no|absent|not detected)"
_NORMAL = re.compile(r"(?<![不非])正常|无异常|未见异常|^无$|(?<!not )\bnormal\b|^none$")
_SPACE_IN_CHINESE = re.compile(r"(?<=[挂掛底水]) (?=[红汗鼓臌叫])")
# Modifiers that may accompany the name of an odour without naming another odour.
_ODOUR_MODIFIERS = re.compile(r"slight(ly)?|faint|weak|strong|smell|odou?r|of|and|[略微稍有弱强的气味\W]")
MAX_QUOTE_CHARACTERS = 40


@cache
def _load_precursor_pattern() -> str:
    text = files(__package__).joinpath("signs.toml").read_text(encoding="utf-8")
    return f"(?:{'|'.join(tomllib.loads(text)['omens']['patterns'])})"


def find_precursors(remark: str) -> list[str]:
    """Return the inrush precursors that `remark` reports, as it spells them.

    A negation covers the precursor that follows it directly, and a list of them only if the list ends the clause:
    无水叫、挂红 negates both, but 无水叫、挂红明显 reports 挂红. A negation may also end the clause, as in 挂红：无.
    """
    reported = _normalize_remark(remark)
    if re.search(_load_precursor_pattern(), reported):  # the negation pattern takes 0.1 s to compile
        reported = re.sub(_build_negation_pattern(), " ", reported)
    return list(dict.fromkeys(match[0] for match in re.finditer(_load_precursor_pattern(), reported)))


def has_negation(remark: str, precursors: Sequence[str]) -> bool:
    """Return whether `remark` negates each of `precursors`, or states that conditions are normal."""
    text = _normalize_remark(remark)
    negated_text = " ".join(match[0] for match in re.finditer(_build_negation_pattern(), text))
    other_text = re.sub(_build_negation_pattern(), " ", text)
    return all(precursor in negated_text for precursor in precursors) or bool(_NORMAL.search(other_text))


def _normalize_remark(remark: str) -> str:
    return _SPACE_IN_CHINESE.sub("", normalize_text(remark).lower())


@cache
def _build_negation_pattern() -> str:
    precursor = _load_precursor_pattern()
    negated_list = f"{_NEGATION_PREFIX}{precursor}(?:{_CONJUNCTION}{precursor})+{_LIST_SUFFIX}{_CLAUSE_END}"
    return f"{negated_list}|{_NEGATION_PREFIX}{precursor}|{precursor}{_NEGATION_SUFFIX}{_CLAUSE_END}"


@stored_record(ignored_odours="apart_from", is_disabled="off")
@dataclass(frozen=True)
class HazardIndicator:
    """Triggered by a result `above` or `below` a threshold, or by any odour other than `ignored_odours`."""

    above: float | None = None
    below: float | None = None
    ignored_odours: tuple[str, ...] = ()
    is_disabled: bool = False

    def is_valid_for(self, key: str) -> bool:
        """Return whether the fields are consistent with each other and with the unit of the analyte `key`."""
        has_threshold = self.above is not None or self.below is not None
        if self.is_disabled:
            return not has_threshold and not self.ignored_odours
        if get_analyte(key).unit == PRESENCE:
            return not has_threshold
        if self.above is not None and self.below is not None and self.below > self.above:
            return False  # every value would trigger it
        return has_threshold and not self.ignored_odours


def resolve_indicators(overrides: Mapping[str, HazardIndicator]) -> dict[str, HazardIndicator]:
    """Return the enabled indicators: the bundled ones with `overrides` applied. An omitted threshold is inherited."""
    indicators = dict(_load_bundled_indicators())
    for key, override in overrides.items():
        default = indicators.get(key, HazardIndicator())
        above = default.above if override.above is None else override.above
        below = default.below if override.below is None else override.below
        indicators[key] = replace(override, above=above, below=below)
    return {key: indicator for key, indicator in indicators.items() if not indicator.is_disabled}


def find_inconclusive_indicators(samples: Samples, indicators: Mapping[str, HazardIndicator]) -> dict[str, Mask]:
    """Return, by analyte, a mask of the non-detects whose detection limit exceeds the indicator's threshold."""
    return {
        key: (samples.results[key].qualifiers == Qualifier.BELOW) & (samples.results[key].values > indicator.above)
        for key, indicator in indicators.items()
        if key in samples.results and indicator.above is not None
    }


def find_triggered_indicators(samples: Samples, indicators: Mapping[str, HazardIndicator]) -> dict[int, list[Finding]]:
    """Return the triggered indicators and inrush precursors, by row.

    An unreadable or impossible result triggers too.
    """
    findings_by_row: dict[int, list[Finding]] = {}
    for key, indicator in indicators.items():
        results = samples.results.get(key)
        if results is None or results.unit == PERCENT:
            continue
        unreadable = (results.qualifiers == Qualifier.UNREADABLE) | find_impossible_values(results)
        for row in np.flatnonzero(_is_triggered(results, indicator) | unreadable).tolist():
            if results.unit == PRESENCE:
                note = _describe_presence(results, row)
            elif unreadable[row]:
                note = make_finding("sign.unreadable", analyte=key)
            else:
                note = _describe_exceedance(results, row, indicator)
            findings_by_row.setdefault(row, []).append(note)
    # Precursors are also searched for in unrecognised columns.
    precursors_by_row: dict[int, list[str]] = {}
    for remarks in (samples.particular(REMARK), *samples.unread_columns.values()):
        for row in np.flatnonzero(build_mask(remarks, find_precursors)).tolist():
            precursors_by_row.setdefault(row, []).extend(find_precursors(remarks[row]))
    for row, precursors in precursors_by_row.items():
        findings_by_row.setdefault(row, []).append(
            make_finding("sign.omens", analyte=REMARK, omens=list(dict.fromkeys(precursors)))
        )
    return findings_by_row


@cache
def _load_bundled_indicators() -> dict[str, HazardIndicator]:
    text = files(__package__).joinpath("signs.toml").read_text(encoding="utf-8")
    return {
        key: HazardIndicator(entry.get("above"), entry.get("below"), tuple(entry.get("apart_from", ())))
        for key, entry in tomllib.loads(text)["signs"].items()
    }


def _is_triggered(results: Results, indicator: HazardIndicator) -> Mask:
    if results.unit == PRESENCE:
        present = results.values > 0
        if results.texts is None:
            return present
        return present & ~build_mask(results.texts, lambda text: _has_only_odours(text, indicator.ignored_odours))
    # A non-detect never triggers `above`, whatever its detection limit. A result such as ">1" has no upper bound.
    triggered = np.zeros(len(results.values), dtype=bool)
    lower, upper = results.get_bounds()
    if indicator.above is not None:
        triggered |= (upper > indicator.above) & (results.qualifiers != Qualifier.BELOW)
    if indicator.below is not None:
        triggered |= (lower < indicator.below) & (results.qualifiers != Qualifier.ABOVE)
    return triggered


def _has_only_odours(text: str, odours: tuple[str, ...]) -> bool:
    remainder = make_label_key(text)
    for odour in odours:
        remainder = remainder.replace(make_label_key(odour), "")
    return remainder != make_label_key(text) and not _ODOUR_MODIFIERS.sub("", remainder)


def _describe_presence(results: Results, row: int) -> Finding:
    if results.texts is None:
        return make_finding("sign.present", analyte=results.key)
    return make_finding("sign.described", analyte=results.key, text=results.texts[row].strip()[:MAX_QUOTE_CHARACTERS])


def _describe_exceedance(results: Results, row: int, indicator: HazardIndicator) -> Finding:
    qualifier = results.qualifiers[row]
    value = float(results.values[row])
    if indicator.below is None or qualifier == Qualifier.ABOVE:
        too_high = True
    else:
        too_high = qualifier == Qualifier.EXACT and value >= indicator.below
    return make_finding(
        "sign.above" if too_high else "sign.below",
        analyte=results.key,
        qualifier=QUALIFIER_SYMBOLS[qualifier].strip("="),
        value=value,
        unit=results.unit,
        level=float((indicator.above if too_high else indicator.below) or 0),
    )
