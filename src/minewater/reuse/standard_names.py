"""Find the standards that a user's text names: by key, title, number or the usual name of the use."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from minewater.core.diagnostics import InputError
from minewater.core.storage import File
from minewater.io.parsing.normalization import normalize_text
from minewater.quality.standard import (
    GROUNDWATER_STANDARD,
    USE_STANDARDS,
    StandardLevel,
    get_standard_title,
    load_bundled_standard,
    read_standard,
)

MAX_NAME_LENGTH = 500  # characters
_BUNDLED_STANDARDS = (*USE_STANDARDS, GROUNDWATER_STANDARD)
_NO_STANDARD = re.compile(r"none|no ?limits?|n/?a|无|无要求|不限|[-/]*")
_FILE_SUFFIX = re.compile(r"\.[a-z]{3,4}$", re.IGNORECASE)
_KEYWORDS = {
    "gb20426": "煤炭工业(污染物)?排放|coal industry",
    "mee2020-63": "环环评|63 ?号|外排含盐量",
    "gb3838": "地表水|surface water",
    "gb8978": "污水综合|integrated wastewater",
    "gb50383": "井下(消防|洒水)|消防[、,]?洒水|underground (fire|spray)",
    "dust": "[防降除]尘|dust",
    "gb50359": "[选洗]煤|洗选|coal (washing|preparation)",
    "gbt18920": "杂用|绿化|道路(清扫|洒水|浇洒)|冲厕|洗车|车辆冲洗|greening|toilet|road sweeping",
    "gbt19923": "工业用水|工艺用水|industrial (re)?use|process water",
    "gb5084": "农[田业灌]|(?<!绿化)灌溉|irrigation",
    "gb5749": "饮用水(?!水?源)|drinking(?!.water source)",
    "epa": r"\bepa\b",
    "gbt14848": "地下水质量|groundwater quality",
}
_LEVEL_WORDS = {
    "dryland": "旱作",
    "paddy": "水作",
    "vegetables": "蔬菜",
    "raw": "生食",
    "flushing": "洗车",
    "source": "水源地",
}
_NUMBER = re.compile(
    r"(?<![\d.])(?:(?P<prefix>[a-z]{2})[a-z/ ]{0,4})?(?P<number>\d{4,5})(?:-(?P<year>(?:19|20)?\d\d))?(?!\d)"
)
_CLASS = re.compile(r"(?<![a-z\d])([ivx]+|\d|[一二三四五六]) ?[类级]|(?:class|grade) ?([ivx]+|\d)\b|[ :(]([ivx]+)\)?$")
_CONJUNCTION = re.compile(r"[+,、和及与&]| and ")
_CLASS_NAMES = (("i", "1", "一"), ("ii", "2", "二"), ("iii", "3", "三"), ("iv", "4", "四"), ("v", "5", "五"))


def resolve_standard_names(text: str, permits: Sequence[StandardLevel] = ()) -> list[StandardLevel]:
    """Return the levels that `text` names, separated by semicolons. A standard with no level named has its default."""
    levels = []
    for name in map(str.strip, re.split("[;；\n]", text)):
        if len(name) > MAX_NAME_LENGTH:
            raise InputError("plan.unknown_standard", name=name[:40], choices=_suggest_standards("", permits))
        if not _NO_STANDARD.fullmatch(normalize_text(name).lower()):
            levels += _resolve_name(name, permits)
    return [level for index, level in enumerate(levels) if level not in levels[:index]]


def normalize_standard_choice(choice: File) -> list[File]:
    """Return `choice` as keys for `resolve_level_choice`. A key or a file is returned unchanged.

    A standard that is named without a level gives its bare key, so "GB 3838" means the same as "gb3838".
    """
    if not isinstance(choice, str) or _FILE_SUFFIX.search(choice) or choice.partition(":")[0] in _BUNDLED_STANDARDS:
        return [choice]
    text = normalize_text(choice).lower()
    keys: list[File] = []
    for level in resolve_standard_names(choice):
        standard, _, level_name = level.key.lower().partition(":")
        words = [f":{level_name}", *_list_level_words(standard, level)]
        has_class = _CLASS.search(text) and any(level_name in names for names in _CLASS_NAMES)
        keys.append(level.key if not level.default or has_class or any(word in text for word in words) else standard)
    return keys or [choice]


def infer_standards(use_name: str) -> list[StandardLevel]:
    """Return the default standards for a use with a usual name, such as 井下消防洒水."""
    text = normalize_text(use_name).lower()
    return [_select_level(standard, text, use_name) for standard in _match_keywords(text)]


def _make_key(text: str) -> str:
    return re.sub(r"[\W_]", "", normalize_text(text).lower())


def _resolve_name(name: str, permits: Sequence[StandardLevel]) -> list[StandardLevel]:
    key = _make_key(name.removesuffix(".toml"))
    if levels := [level for level in permits if key in map(_make_key, (level.key, *level.title.values()))]:
        # A level's monthly limits are a level of their own, and apply with it.
        named = next((level for level in levels if level.key == name), levels[0])
        return [level for level in permits if level is named or level.key == f"{named.key}:monthly"]
    if levels := [level for level in permits if key == _make_key(level.key.partition(":")[0]) and level.default]:
        return levels
    if name.lower().endswith(".toml"):
        return [level for level in read_standard(name) if level.default]
    text = normalize_text(name).lower()
    if (standard := text.partition(":")[0]) in _BUNDLED_STANDARDS:
        exact = [level for level in load_bundled_standard(standard) if level.key.lower() == text]
        return exact or [_select_level(standard, text.removeprefix(standard), name, is_level_required=":" in text)]
    numbered = _match_numbers(text, name, permits)
    standards = numbered or _match_keywords(text)
    for standard in numbered or _BUNDLED_STANDARDS:
        for level in load_bundled_standard(standard):
            if key in map(_make_key, (level.key, *level.title.values())):
                return [level]
    if len(standards) > 1 or set(_match_keywords(text)) - set(standards):
        # In a list, each class belongs to the standard before it.
        parts = list(filter(str.strip, _CONJUNCTION.split(text)))
        if len(parts) > 1 and all(_match_numbers(part, name, permits) or _match_keywords(part) for part in parts):
            return [level for part in parts for level in _resolve_name(part.strip(), permits)]
    if standards:
        return [_select_level(standard, text, name) for standard in standards]
    raise InputError("plan.unknown_standard", name=name, choices=_suggest_standards(key, permits))


def _match_keywords(text: str) -> list[str]:
    return [standard for standard, pattern in _KEYWORDS.items() if re.search(pattern, text)]


def _match_numbers(text: str, name: str, permits: Sequence[StandardLevel]) -> list[str]:
    """Return the standards whose numbers are in `text`. Any other standard or edition raises `InputError`."""
    standards = ["mee2020-63"] if re.search(r"2020\W{0,2}63|63 ?号", text) else []
    for match in _NUMBER.finditer(text):
        standard = next((key for key in _BUNDLED_STANDARDS if re.fullmatch(f"gbt?{match['number']}", key)), None)
        if standard is None and match["prefix"] in ("gb", "db", "mt", "hj"):
            raise InputError("plan.unknown_standard", name=name, choices=_suggest_standards(match[0], permits))
        if standard:
            titles = " ".join(level.title["en"] for level in load_bundled_standard(standard))
            if match["year"] and not re.search(rf"[-(]\d{{0,2}}{match['year']}\b", titles):
                raise InputError("plan.other_edition", name=name, standard=standard)
            standards.append(standard)
    return standards


def _select_level(standard: str, text: str, name: str, is_level_required: bool = False) -> StandardLevel:
    levels = load_bundled_standard(standard)
    if match := _CLASS.search(text):
        class_name = match[match.lastindex or 0]
        names = next((names for names in _CLASS_NAMES if class_name in names), ())
        if named := [level for level in levels if level.key.partition(":")[2].lower() in names]:
            return named[0]
        is_level_required |= any(level.key.endswith((":I", ":1")) for level in levels)
    elif len(levels) > 1:
        lengths = [
            max((len(word) for word in _list_level_words(standard, level) if word in text), default=0)
            for level in levels
        ]
        if max(lengths):
            return levels[lengths.index(max(lengths))]
    if is_level_required:
        raise InputError("plan.unknown_standard", name=name, choices=[level.key for level in levels])
    return next(level for level in levels if level.default)


def _list_level_words(standard: str, level: StandardLevel) -> list[str]:
    key = level.key.partition(":")[2].lower()
    words = [key] if len(key) > len("iii") else []
    words += [_LEVEL_WORDS[key]] if key in _LEVEL_WORDS else []
    for language, title in level.title.items():
        level_title = normalize_text(title.removeprefix(get_standard_title(standard)[language])).lower().strip("() ")
        words += [level_title, *re.split("[,、] ?|作物|生产线", level_title)]
    return [word for word in words if len(word) > 1]


def _suggest_standards(key: str, permits: Sequence[StandardLevel]) -> list[str]:
    names = [*(level.key for level in permits), *_BUNDLED_STANDARDS]
    return list(dict.fromkeys([*get_close_matches(_make_key(key).partition("-")[0], names, cutoff=0.5), *names]))
