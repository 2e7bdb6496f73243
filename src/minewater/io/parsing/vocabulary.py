"""Classify headings and labels by `vocabulary.toml`, and qualifiers, sample types and fractions by `codes.toml`."""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from minewater.io.parsing.normalization import PARSE_CACHE_SIZE, normalize_text, tokenize_text

UNKNOWN_CODE = "unknown"
MAX_CODE_LENGTH = 200
_QUALIFIER_PRECEDENCE = (UNKNOWN_CODE, "rejected", "unquantified", "above", "below", "plain")
_REMARK = re.compile(r"[:=;。]|^\W+$|^[*†‡注]|^(notes?|source)\b|以下空白|\S+( \S+){3}|.{30}", re.IGNORECASE)
MAX_LABEL_LENGTH = 200


@cache
def _load_code_patterns() -> dict[str, dict[str, re.Pattern[str]]]:
    document = tomllib.loads(files(__package__).joinpath("codes.toml").read_text(encoding="utf-8"))
    return {
        category: {meaning: re.compile("|".join(patterns)) for meaning, patterns in meanings.items()}
        for category, meanings in document.items()
    }


@lru_cache(maxsize=4096)
def classify_code(category: str, text: str) -> str:
    """Return the first meaning in `category` of `codes.toml` that matches `text`, or `UNKNOWN_CODE`."""
    code = normalize_text(text[:MAX_CODE_LENGTH]).lower()
    return next(
        (meaning for meaning, pattern in _load_code_patterns()[category].items() if pattern.fullmatch(code)),
        UNKNOWN_CODE,
    )


def classify_qualifier(text: str) -> str:
    """Return the meaning of a laboratory qualifier.

    Of combined codes such as "U;H" or "JB", the most severe applies.
    """
    if (full_meaning := classify_code("qualifier", text)) != UNKNOWN_CODE:
        return full_meaning
    codes = re.split(r"[;,/ ]+", normalize_text(text[:MAX_CODE_LENGTH]))
    if re.fullmatch("[UJBDH]{2,3}", codes[0]) and len(codes) == 1:
        codes = list(codes[0])
    meanings = {classify_code("qualifier", code) for code in codes}
    if {"above", "below"} <= meanings:
        return UNKNOWN_CODE
    return next(meaning for meaning in _QUALIFIER_PRECEDENCE if meaning in meanings)


class Role(NamedTuple):
    """The purpose of a column or row; `name` is "" for none.

    Among headings with one role, the lowest `rank` is used.
    """

    name: str
    rank: int


NO_ROLE = Role("", 0)


@cache
def _load_vocabulary() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))


@cache
def _load_role_patterns(section: str) -> tuple[re.Pattern[str], list[Role]]:
    entries = [
        (role, rank, regex)
        for role, regexes in _load_vocabulary()[section].items()
        for rank, regex in enumerate(regexes)
    ]
    pattern = "|".join(f"(?P<e{index}>{regex})" for index, (_, _, regex) in enumerate(entries))
    return re.compile(pattern), [Role(role, rank) for role, rank, _ in entries]


def _lookup_role(section: str, text: str) -> Role:
    pattern, roles = _load_role_patterns(section)
    normalized = normalize_text(text[:MAX_LABEL_LENGTH])
    without_brackets = re.sub(r"[(\[].*?[)\]]", "", normalized)
    bilingual = re.fullmatch(
        r"([\u3400-\u9fff]{2,})[ /]*([A-Za-z .]{2,})|([A-Za-z .]{2,})/? ?([\u3400-\u9fff]{2,})", without_brackets
    )
    for variant in dict.fromkeys(
        (normalized, without_brackets, *filter(None, bilingual.groups() if bilingual else ()))
    ):
        if match := pattern.fullmatch("".join(word for word in tokenize_text(variant) if word != "/")):
            return roles[int(str(match.lastgroup)[1:])]
    return NO_ROLE


@lru_cache(maxsize=PARSE_CACHE_SIZE)
def get_column_role(text: str) -> Role:
    """Return the role of the heading `text`, or `NO_ROLE`."""
    if (role := _lookup_role("columns", text)).name:
        return role
    # A corner cell divided by a diagonal titles both the analytes below it and the labels beside it.
    roles = [_lookup_role("columns", part) for part in re.split(r"\s{2,}|[\n\\]", text[:MAX_LABEL_LENGTH].strip())]
    is_corner = len(roles) > 1 and "analyte" in dict(roles)
    return min(filter(lambda role: role.name, roles), key=lambda role: role.name == "analyte") if is_corner else NO_ROLE


def get_row_role(label: str) -> str:
    """Return the role of a row whose `label` is not a sample id, such as "unit" or "other"; otherwise ""."""
    role = get_column_role(label).name
    return role if role in ("unit", "detection_limit") else _lookup_role("rows", label).name


def is_non_sample_sheet(name: str) -> bool:
    """Return whether the sheet `name` indicates quality-control samples or guideline values."""
    return bool(_lookup_role("sheets", name).name)


def is_stage(text: str) -> bool:
    """Return whether `text` names a sampling location, a treatment stage or a season."""
    return bool(classify_label(text))


def classify_label(text: str) -> str:
    """Return "stage", "round" or "site" if `text` is such a label, and otherwise ""."""
    return _lookup_role("labels", text).name


def is_remark(text: str) -> bool:
    """Return whether `text` looks like a sentence rather than a sample id."""
    return bool(_REMARK.search(normalize_text(text[:MAX_LABEL_LENGTH])))
