"""Diagnostics as message codes with values, and their translation (i18n) from the files in `catalogue/`.

A catalogue entry is a format string. Lists are joined and truncated, `{n:sample|samples}` selects the plural form,
`{x:pct}` is a percentage, and analyte and feature fields are translated. Text in ⟦ ⟧ appears only on the command line,
and text in ⟪ ⟫ only in the web app. Documents omit both.
"""

import math
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from string import Formatter
from typing import Any

from minewater.core.analytes import MAJOR_IONS, PERCENT, PRESENCE, get_analyte

MAX_LISTED_ITEMS = 1_000  # cells or samples listed in one finding
SIMULATED_DATA_CODE = "read.simulated"  # code of the note that every result from simulated data carries
LANGUAGES = ("en", "zh")
DEFAULT_MAX_ITEMS = 8
MIN_ROUNDED_TO_100_PERCENT = 0.995
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_TERMINAL_ONLY = re.compile("⟦(.*?)⟧")
_APP_ONLY = re.compile("⟪(.*?)⟫")
_COMMAND_OR_OPTION = re.compile(r'`minewater [^`]*`|--column "(\w+)=(\w+)"|--([a-z][a-z-]*)')
_KEYWORD_BY_OPTION = {"column": "columns=", "no_place": "use_place=False", "no_hazardous": "hazardous=[]"}
_SCRIPT_BOUNDARY = re.compile("[\u3400-\u9fff][A-Za-z0-9δ]|[A-Za-z0-9%][\u3400-\u9fff]")


@dataclass(frozen=True)
class Finding:
    """A note, warning or validation issue, as data. `str` returns its message in English.

    Parameters
    ----------
    code : str
        The message code, such as "ledger.unused".
    values : dict
        The values of the message's placeholders: names, counts and numbers.

    Examples
    --------
    >>> import minewater as mw
    >>> print(mw.Finding("python.empty", {"name": "data"}))
    data holds no samples.
    """

    code: str
    values: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return KeywordTranslator().format_finding(self)

    def __repr__(self) -> str:
        return f"<{self.code}: {self}>"


def make_finding(code: str, /, **values: Any) -> Finding:
    return Finding(code, values)


class InputError(ValueError):
    """Invalid input. A `ValueError` whose message states the cause and how to correct it.

    Parameters
    ----------
    code : str
        The message code.
    **values
        The values of the message's placeholders.

    Attributes
    ----------
    finding : Finding
        The message code and its values.

    Examples
    --------
    >>> import minewater as mw
    >>> try:
    ...     mw.grade("absent.csv")
    ... except mw.InputError as error:
    ...     print(error.finding.code)
    error.no_file
    """

    def __init__(self, code: str, /, **values: Any) -> None:
        super().__init__(code)
        self.finding = Finding(code, values)

    def __str__(self) -> str:
        return str(self.finding)


@cache
def load_catalogue(name: str) -> dict[str, dict[str, str]]:
    """Return the entries of `catalogue/<name>.toml`, by key and then by language."""
    return tomllib.loads(files(__package__).joinpath("catalogue", f"{name}.toml").read_text(encoding="utf-8"))


def to_printable(text: str) -> str:
    """Replace control characters with spaces, as they could inject terminal escapes or make XML invalid."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def format_number(value: float | None, digits: int = 3) -> str:
    """Format `value` with at least `digits` significant digits, or as a dash if it is None or NaN.

    Magnitudes from 1e-7 to below 1e9 have no exponent.
    """
    if value is None or math.isnan(value):
        return "–"
    if value == 0 or not 1e-7 <= abs(value) < 1e9:
        return f"{value + 0:.{digits}g}"
    text = f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a whole percentage. A value below 1 that would round to 100% gives ">99%"."""
    if fraction is None or math.isnan(fraction):
        return "–"
    return ">99%" if MIN_ROUNDED_TO_100_PERCENT <= fraction < 1 else f"{100 * fraction:.0f}%"


def _join_with_script_spacing(parts: Iterable[str]) -> str:
    """Join `parts`, with a space at each boundary where a Chinese character meets a Latin one."""
    text = ""
    for part in parts:
        if _SCRIPT_BOUNDARY.fullmatch(text[-1:] + part[:1]):
            text += " "
        text += part
    return text


class UntruncatedList(list[str]):
    """Names that are listed up to the global limit, ignoring the limit in the message's format spec."""


def with_untruncated_lists(finding: Finding) -> Finding:
    """Return a copy of `finding` that lists all its samples, cells, sources and rows."""
    lists = {key: finding.values.get(key) for key in ("samples", "cells", "sources", "rows")}
    return Finding(
        finding.code,
        {**finding.values, **{key: UntruncatedList(names) for key, names in lists.items() if isinstance(names, list)}},
    )


class Translator(Formatter):
    """Formatter of catalogue messages in one language. Call it with a message code and the placeholder values."""

    def __init__(self, language: str = "en", on_terminal: bool = True, in_app: bool = False) -> None:
        if str(language) not in LANGUAGES:
            raise InputError("error.choice", name="lang", given=str(language), choices=list(LANGUAGES))
        self.language = language
        self.on_terminal = on_terminal
        self.in_app = in_app

    def __call__(self, code: str, /, **values: Any) -> str:
        name, key = code.split(".", 1)
        for field_name in values.keys() & {"analyte", "related", "feature", "analytes", "features"}:
            translate = self.format_feature if field_name.startswith("feature") else self.format_analyte
            value = values[field_name]
            values[field_name] = list(map(translate, value)) if field_name.endswith("s") else translate(value)
        parts = []
        entry = _TERMINAL_ONLY.sub(r"\1" if self.on_terminal else "", load_catalogue(name)[key][self.language])
        entry = _APP_ONLY.sub(r"\1" if self.in_app else "", entry)
        for literal, placeholder, spec, _ in self.parse(entry):
            if placeholder == "unit" and not values[placeholder]:
                literal = literal.removesuffix(" ")  # unitless value, such as pH
            parts += [literal, self.format_field(values[placeholder], spec or "") if placeholder else ""]
        return _join_with_script_spacing(parts) if self.language == "zh" else "".join(parts)

    def format_finding(self, finding: Finding) -> str:
        return self(finding.code, **finding.values)

    def format_field(self, value: Any, format_spec: str) -> str:
        if "|" in format_spec:
            singular, plural = format_spec.split("|")
            return f"{value:,} {singular if value == 1 else plural}"
        if format_spec == "pct":
            return format_percent(value)
        if isinstance(value, Finding):
            return self.format_finding(value)
        if isinstance(value, Mapping):
            return self.select_translation(value)
        if isinstance(value, UntruncatedList):
            return self.join_items(value, MAX_LISTED_ITEMS)
        if isinstance(value, list | tuple):
            value = [self.format_finding(item) if isinstance(item, Finding) else item for item in value]
            return self.join_items(value, None if format_spec == "all" else int(format_spec or DEFAULT_MAX_ITEMS))
        if not format_spec and isinstance(value, float):
            return format_number(value)
        return format(value, format_spec or ("," if type(value) is int else ""))

    def join_items(self, items: Iterable[str], max_items: int | None = None) -> str:
        """Join `items` with commas. Items after the first `max_items` are replaced by their count."""
        names: Sequence[str] = list(items)
        text = ("、" if self.language == "zh" else ", ").join(names[:max_items]) or "–"
        if max_items is None or len(names) <= max_items:
            return text
        return self(
            "word.and_many" if len(names) >= MAX_LISTED_ITEMS else "word.and_more",
            items=text,
            count=len(names) - max_items,
        )

    def join_sentences(self, *parts: str) -> str:
        return ("" if self.language == "zh" else " ").join(filter(None, parts))

    def join_clauses(self, parts: Iterable[str]) -> str:
        return ("；" if self.language == "zh" else "; ").join(parts)

    def select_translation(self, translations: Mapping[str, str]) -> str:
        return translations[self.language]

    def format_analyte(self, key: str) -> str:
        definition = get_analyte(key)
        if self.language == "zh":
            return definition.zh
        return key if key[:1].isupper() and "_" not in key else definition.en

    def format_feature(self, key: str) -> str:
        if key in ("", "salinity"):
            return self(f"word.{key or 'utility'}")
        return key if key in MAJOR_IONS or key.endswith(PERCENT) else self.format_analyte(key)

    def format_unit(self, key: str) -> str:
        return get_analyte(key).unit.replace(PRESENCE, "")

    def format_class(self, best: int, worst: int | None = None) -> str:
        """Format class codes 1 to 5 as a water-quality class such as III, or a range such as II–IV."""
        names = ("–", *"ⅠⅡⅢⅣⅤ") if self.language == "zh" else ("–", "I", "II", "III", "IV", "V")
        return names[best] if worst in (None, best) else f"{names[best]}–{names[worst or best]}"


class KeywordTranslator(Translator):
    """Translator for the Python API, which names keyword arguments where the catalogue names command-line options."""

    def __call__(self, code: str, /, **values: Any) -> str:
        if "options" in values:
            values["options"] = [_format_keyword(name) for name in values["options"]]
        if values.get("key") in ("--only", "rule-out"):  # other keys are those of a user's TOML file
            values["key"] = values["key"].lstrip("-").replace("-", "_")
        if code == "error.not_with":
            values["other"] = re.sub(r"^--(\w+) (.+)", r'\1="\2"', values["other"])
        return super().__call__(code, **values)

    def parse(self, format_string: Any) -> Any:
        """Replace options in the literal text only, so that the user's values are quoted unchanged."""
        fields = super().parse(format_string)
        return [(_COMMAND_OR_OPTION.sub(_replace_option, literal), *rest) for literal, *rest in fields]


def _replace_option(match: re.Match[str]) -> str:
    heading, meaning, option = match.groups()
    if heading:
        return f'columns={{"{heading}": "{meaning}"}}'
    return _format_keyword(option.replace("-", "_")) if option else match[0]  # a quoted shell command stays


def _format_keyword(option: str) -> str:
    return _KEYWORD_BY_OPTION.get(option, f"{option}=")
