"""Load water quality standards from TOML. Bundled standards and user files share one format."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from itertools import chain
from math import inf, isnan
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from minewater.core.analytes import PRESENCE, REUSE_INDICES, UNSPECIFIED_BASIS, get_analyte, load_analytes
from minewater.core.arrays import Floats
from minewater.core.diagnostics import LANGUAGES, InputError
from minewater.core.storage import File, FileFormat, Upload, load_file, parse_toml
from minewater.io.parsing.headings import ParsedHeading, parse_heading, resolve_analyte
from minewater.io.parsing.normalization import normalize_text
from minewater.io.parsing.units import PER_CHARGE_BASIS, get_canonical_unit, get_conversion

STANDARD_FILE_KIND = FileFormat("minewater standard", (dict,))  # format 2 only adds optional keys
US_USE_STANDARDS = ("epa", "40cfr434")
# In display order: discharge, uses at the mine, and then other uses.
USE_STANDARDS = (
    *("gb20426", "mee2020-63", "gb3838", "gb8978"),
    *("gb50383", "dust", "gb50359", "gbt18920", "gbt19923"),
    *("gb5084", "gb5749", *US_USE_STANDARDS),
)
DISCHARGE_STANDARDS = ("gb20426", "gb3838", "gb8978")  # these set no limit on salt
_OPTIONAL_USE_STANDARDS = ("gb8978",)  # GB 20426 replaces it for coal mines
GROUNDWATER_STANDARD = "gbt14848"
_MONTHLY_MEAN = re.compile(r"month(ly)?$|(month(ly)?|30.?day).(mean|av)|月平?均|30 ?[日天]平?均", re.IGNORECASE)
_SINGLE_SAMPLE = re.compile(r"daily|(?<![\d ])日均|^日均|日最[大高]|单次|瞬时", re.IGNORECASE)
_BOUND_KEYS = {"min", "max", "monthly_max"}
_MONTHLY_TITLE = {"en": "monthly mean", "zh": "月均值"}
_Numbers = Annotated[list[float], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
_Title = Annotated[dict[str, str], BeforeValidator(lambda value: {"en": value} if isinstance(value, str) else value)]


class _LimitEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    min: _Numbers = [-inf]
    max: _Numbers = [inf]
    monthly_max: _Numbers = [inf]
    unit: str = ""
    related: str = ""
    ratio_of: list[str] = []
    excludes: str = ""
    relaxed_min: _Numbers = [inf]
    relaxed_max: _Numbers = [-inf]
    min_saturation: _Numbers = [0.0]
    acid_only: bool = False
    remark: _Title = {}


def _to_limit_entry(value: Any) -> Any:
    return value if isinstance(value, dict) else {"max": value}


class StandardFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    name: _Title
    verification: _Title = {}
    omitted: _Title = {}
    default: list[str] = []
    includes: list[str] = []
    outfalls: list[str] = []
    levels: dict[str, _Title] = {}
    limits: dict[str, Annotated[_LimitEntry, BeforeValidator(_to_limit_entry)]]


@dataclass(frozen=True)
class LimitUnit:
    """The unit in which a standard states a limit. `value * factor + offset` is in the analyte's canonical unit.

    `basis` is set only if it differs from the analyte's default, as for nitrate as NO3.
    """

    name: str = ""
    basis: str = ""
    factor: float = 1.0
    offset: float = 0.0

    def convert_from_canonical(self, values: Floats) -> Floats:
        """Convert `values` from the analyte's canonical unit to this unit."""
        return (values - self.offset) / self.factor


@dataclass(frozen=True)
class Limit:
    """Inclusive bounds in the analyte's canonical unit. A `high` of 0 means "must not be detected".

    `related` is an analyte that is at least as large, and serves as a surrogate if this one is not measured. `ratio_of`
    makes the value the sum of those analytes, each divided by its own limit. `excludes` is "U" for a limit on gross
    alpha that excludes the activity of uranium. `unit` is the standard's unit, in which the limit and its results are
    displayed. `dissolved` is set for a limit on the dissolved fraction; otherwise the limit is on the total.

    For a limit that is disputed or depends on the site, `low` and `high` are the strictest bounds and `relaxed` the
    most lenient; a result between them cannot be judged. `acid_only` restricts the limit to water that is acid before
    treatment. Oxygen also meets its limit at `min_saturation` percent, unless that is 0. `remark` is keyed by language.
    """

    low: float
    high: float
    related: str = ""
    ratio_of: tuple[str, ...] = ()
    excludes: str = ""
    unit: LimitUnit = LimitUnit()
    dissolved: bool = False
    relaxed: tuple[float, float] | None = None
    acid_only: bool = False
    min_saturation: float = 0.0
    remark: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class StandardLevel:
    """One column of limits in a standard, such as a class or a crop.

    `verification` states the sources of the limits, and `omitted` what a partial standard lacks. Both can be empty.
    They and `title` are keyed by language. `outfalls` names the only sites that a permit covers, unless it is empty.
    """

    key: str
    title: Mapping[str, str]
    limits: Mapping[str, Limit]
    default: bool
    verification: Mapping[str, str] = field(default_factory=dict)
    omitted: Mapping[str, str] = field(default_factory=dict)
    outfalls: tuple[str, ...] = ()
    is_monthly_mean: bool = False


@cache
def load_bundled_standard(name: str) -> tuple[StandardLevel, ...]:
    return read_standard(_read_bundled_file(name))


@cache
def get_standard_title(name: str) -> Mapping[str, str]:
    """Return the title of the bundled standard `name`, keyed by language."""
    return parse_toml(_read_bundled_file(name), STANDARD_FILE_KIND, StandardFile).name


def _read_bundled_file(name: str) -> Upload:
    return Upload(f"{name}.toml", files(__package__).joinpath("standards", f"{name}.toml").read_bytes())


def is_bundled_level(level: StandardLevel) -> bool:
    name = level.key.partition(":")[0]
    return name in (*USE_STANDARDS, GROUNDWATER_STANDARD) and level in load_bundled_standard(name)


def get_default_uses(language: str) -> tuple[str, ...]:
    """Return the use standards that are screened by default. US standards are omitted if `language` is "zh"."""
    excluded = (*_OPTIONAL_USE_STANDARDS, *(US_USE_STANDARDS if language == "zh" else ()))
    return tuple(name for name in USE_STANDARDS if name not in excluded)


def resolve_level_choices(choices: Sequence[File]) -> list[StandardLevel]:
    """Return the distinct levels that `choices` name, in order."""
    levels = [level for choice in choices for level in resolve_level_choice(choice)]
    return [level for index, level in enumerate(levels) if level not in levels[:index]]


@cache
def load_use_choices() -> dict[str, tuple[StandardLevel, ...]]:
    """Return the levels of each selectable use: a standard's default levels by its name, and any other by its key."""
    choices = {}
    for name in USE_STANDARDS:
        levels = load_bundled_standard(name)
        choices[name] = tuple(level for level in levels if level.default)
        choices |= {level.key: (level,) for level in levels if not level.default}
    return choices


def resolve_uses(uses: Sequence[str]) -> list[StandardLevel]:
    """Return the levels of `uses`, which are keys of `load_use_choices`."""
    choices = load_use_choices()
    for name in uses:
        if name not in choices:
            raise InputError("error.choice", name="uses", given=name, choices=list(choices))
    return [level for name in dict.fromkeys(uses) for level in choices[name]]


def resolve_level_choice(choice: File) -> tuple[StandardLevel, ...]:
    """Return the levels of a bundled standard ("gb5084"), one of its levels ("gb5084:paddy"), or a TOML file."""
    if not isinstance(choice, str) or choice.partition(":")[0] not in (*USE_STANDARDS, GROUNDWATER_STANDARD):
        if isinstance(choice, str) and not choice.lower().endswith(".toml"):
            raise InputError("error.choice", name="standard", given=choice, choices=[*USE_STANDARDS, "FILE.toml"])
        return read_standard(choice)
    levels = load_bundled_standard(choice.partition(":")[0])
    if selected := tuple(level for level in levels if level.key == choice):
        return selected
    if ":" in choice:
        raise InputError("error.choice", name="standard", given=choice, choices=[level.key for level in levels])
    return levels


def read_standard(file: File) -> tuple[StandardLevel, ...]:
    """Parse and validate the standard `file`, and return its levels with limits in canonical units."""
    upload = load_file(file)
    document = parse_toml(upload, STANDARD_FILE_KIND, StandardFile)
    stem = upload.name.removesuffix(".toml")
    levels = document.levels or {"": {}}
    if not document.limits or set(document.default) - set(levels):
        raise InputError("error.standard_entry", file=upload.name, key="default" if document.limits else "limits")
    tables: list[dict[str, Limit]] = [{} for _ in levels]
    monthly_tables: list[dict[str, Limit]] = [{} for _ in levels]
    included_tables = _load_included_limits(document.includes, len(levels), upload.name)
    for name, entry in document.limits.items():
        error_context = {"file": upload.name, "key": f"limits.{name}"}
        heading = parse_limit_name(name)
        if heading.analyte is None:
            raise InputError("error.standard_analyte", **error_context)
        key = heading.analyte.key
        unit = resolve_limit_unit(heading, entry.unit)
        if unit is None:
            raise InputError("error.standard_unit", **error_context)
        bound_lists = (
            entry.min,
            entry.max,
            entry.relaxed_min,
            entry.relaxed_max,
            entry.min_saturation,
            entry.monthly_max,
        )
        if set(map(len, bound_lists)) - {1, len(levels)} or any(key in table for table in (*tables, *monthly_tables)):
            raise InputError("error.standard_entry", **error_context)
        related = resolve_analyte(entry.related).key if entry.related else ""
        members = tuple(resolve_analyte(member).key for member in entry.ratio_of)
        excludes = resolve_analyte(entry.excludes).key if entry.excludes else ""
        if excludes and (key, excludes) != ("gross_alpha", "U"):
            raise InputError("error.standard_entry", file=upload.name, key=f"limits.{name}.excludes")
        for index, table in enumerate(tables):
            low = _convert_bound(entry.min, index, unit)
            high = _convert_bound(entry.max, index, unit)
            monthly_high = _convert_bound(entry.monthly_max, index, unit)
            if not low <= min(high, monthly_high) or isnan(monthly_high) or not entry.model_fields_set & _BOUND_KEYS:
                raise InputError("error.standard_entry", **error_context)
            if (-inf < low < 0 or min(high, monthly_high) < 0) and not get_analyte(key).is_signed:
                raise InputError("error.negative", **error_context)
            relaxed = _resolve_relaxed_bounds(entry, index, unit, error_context)
            min_saturation = _convert_bound(entry.min_saturation, index, LimitUnit())
            if not 0 <= min_saturation <= 100 or (min_saturation and (key != "DO" or low == -inf)):
                raise InputError("error.standard_entry", file=upload.name, key=f"limits.{name}.min_saturation")
            if monthly_high != inf:
                is_dissolved = heading.fraction == "dissolved"
                monthly_tables[index][key] = Limit(-inf, monthly_high, unit=unit, dissolved=is_dissolved)
            if (low, high) != (-inf, inf):
                table[key] = Limit(
                    low,
                    high,
                    related,
                    members,
                    excludes,
                    unit,
                    dissolved=heading.fraction == "dissolved",
                    relaxed=relaxed,
                    acid_only=entry.acid_only,
                    min_saturation=min_saturation,
                    remark=_fill_languages(entry.remark),
                )
    tables = [{**table, **included, **table} for table, included in zip(tables, included_tables, strict=True)]
    for table in tables:
        if invalid_keys := [key for key, limit in table.items() if not set(limit.ratio_of) <= set(table)]:
            raise InputError("error.standard_entry", file=upload.name, key=f"limits.{invalid_keys[0]}.ratio_of")
    standard_levels = [
        StandardLevel(
            f"{stem}:{key}".rstrip(":"),
            _format_level_title(document.name, level_title),
            table,
            key in document.default or not document.default,
            _fill_languages(document.verification),
            _fill_languages(document.omitted),
            tuple(dict.fromkeys(filter(None, map(str.strip, document.outfalls)))),
            _names_monthly_mean([key, *level_title.values()] if key else list(document.name.values())),
        )
        for (key, level_title), table in zip(levels.items(), tables, strict=True)
    ]
    return tuple(chain.from_iterable(map(_add_monthly_level, standard_levels, monthly_tables, strict=True)))


def _names_monthly_mean(titles: Sequence[str]) -> bool:
    """Return whether the `titles` of a level say that its limits apply to a monthly mean, and not to single days."""
    return any(map(_MONTHLY_MEAN.search, titles)) and not any(map(_SINGLE_SAMPLE.search, titles))


def _add_monthly_level(level: StandardLevel, monthly_limits: Mapping[str, Limit]) -> list[StandardLevel]:
    """Return `level`, followed by a level of its `monthly_limits` if there are any."""
    if not monthly_limits:
        return [level]
    title = _format_level_title(level.title, _MONTHLY_TITLE)
    monthly = replace(level, key=f"{level.key}:monthly", title=title, limits=monthly_limits, is_monthly_mean=True)
    return [replace(level, is_monthly_mean=False), monthly] if level.limits else [monthly]


def _load_included_limits(includes: Sequence[str], level_count: int, file_name: str) -> list[Mapping[str, Limit]]:
    """Return, for each level, the limits of the bundled level that `includes` names. One name applies to all."""
    if len(includes) not in (0, 1, level_count):
        raise InputError("error.standard_entry", file=file_name, key="includes")
    tables: list[Mapping[str, Limit]] = []
    for name in includes or [""]:
        is_bundled = name.partition(":")[0] in (*USE_STANDARDS, GROUNDWATER_STANDARD)
        levels = resolve_level_choice(name) if is_bundled else ()
        if name and len(levels) != 1:
            raise InputError("error.standard_entry", file=file_name, key="includes")
        tables.append(levels[0].limits if levels else {})
    return tables * (level_count // len(tables))


def _resolve_relaxed_bounds(
    entry: _LimitEntry, level_index: int, unit: LimitUnit, error_context: Mapping[str, str]
) -> tuple[float, float] | None:
    """Return the most lenient bounds of one level, or None if they equal its limit."""
    low, high = (_convert_bound(bounds, level_index, unit) for bounds in (entry.min, entry.max))
    relaxed_low, relaxed_high = low, high
    if "relaxed_min" in entry.model_fields_set:
        relaxed_low = _convert_bound(entry.relaxed_min, level_index, unit)
    if "relaxed_max" in entry.model_fields_set:
        relaxed_high = _convert_bound(entry.relaxed_max, level_index, unit)
    if not (relaxed_low <= low and high <= relaxed_high):
        raise InputError("error.standard_entry", **error_context)
    return None if (relaxed_low, relaxed_high) == (low, high) else (relaxed_low, relaxed_high)


def _convert_bound(bounds: Sequence[float], level_index: int, unit: LimitUnit) -> float:
    """Return one level's bound in the canonical unit, to 13 significant digits. A single bound applies to all."""
    bound = bounds[level_index] if len(bounds) > 1 else bounds[0]
    return float(f"{bound * unit.factor + unit.offset:.13g}")


def parse_limit_name(name: str) -> ParsedHeading:
    """Parse the `name` of a limit, which is an analyte key, a reuse index or any recognised column heading."""
    if name in load_analytes():
        return ParsedHeading(load_analytes()[name])
    # "钠吸附比(SAR)" names one index twice.
    parts = {_make_name_key(part) for part in re.split(r"[()]", normalize_text(name))} - {""}
    for index in REUSE_INDICES.values():
        if parts and parts <= {_make_name_key(alias) for alias in (index.key, index.en, index.zh, *index.aliases)}:
            return ParsedHeading(index)
    return parse_heading(name)


def _make_name_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def resolve_limit_unit(heading: ParsedHeading, unit_text: str) -> LimitUnit | None:
    """Return the unit of a limit, or None if it is invalid for the analyte or a nitrogen species has no basis."""
    analyte = heading.analyte
    parsed_unit = parse_heading(unit_text)
    basis = parsed_unit.basis or heading.basis or heading.implied_basis
    if analyte is None or not parsed_unit.is_recognized or basis == UNSPECIFIED_BASIS:
        return None
    unit = parsed_unit.unit or heading.unit or get_canonical_unit(analyte)
    if unit is not None and analyte.key in REUSE_INDICES:
        return LimitUnit() if unit.family == "none" else None
    if unit is None:  # as for pH
        return LimitUnit(analyte.unit.replace(PRESENCE, ""))
    scale = get_conversion(analyte, unit, basis)
    if scale is None or unit.family == "percent":
        return None
    name = analyte.unit if unit == get_canonical_unit(analyte) else str(unit)
    # Only a mass concentration depends on the species that it is expressed as.
    if unit.family != "mass" or basis in (PER_CHARGE_BASIS, analyte.basis, analyte.key):
        basis = ""
    return LimitUnit(name, basis, *scale)


def _fill_languages(texts: Mapping[str, str]) -> dict[str, str]:
    """Return `texts` with the first text in place of each missing language, or {} if there is none."""
    return {language: _get_title(texts, language) for language in LANGUAGES} if any(texts.values()) else {}


def _get_title(titles: Mapping[str, str], language: str) -> str:
    return titles.get(language) or next(iter(titles.values()), "")


def _format_level_title(name: Mapping[str, str], level: Mapping[str, str]) -> dict[str, str]:
    templates = {"en": "{} ({})", "zh": "{}（{}）"}
    return {
        lang: template.format(_get_title(name, lang), _get_title(level, lang)) if level else _get_title(name, lang)
        for lang, template in templates.items()
    }
