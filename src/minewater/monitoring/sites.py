"""Determine the site and sampling point of each sample, and find similar site names, which are never merged.

A sampling point is a site at one treatment stage. Every series, baseline and trend belongs to one sampling point.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from minewater.core.arrays import STRING_DTYPE, Ints, Strings, build_mask, factorize_strings
from minewater.core.diagnostics import MAX_LISTED_ITEMS, Finding, InputError, make_finding
from minewater.io.merge import get_sheet_names, is_document_table, is_non_site_sheet
from minewater.io.parsing.normalization import PARSE_CACHE_SIZE, make_label_key, make_name_key, standardize_labels
from minewater.io.parsing.vocabulary import classify_label
from minewater.samples.metadata import OCCASION_ROLES, append_labels
from minewater.samples.readings import attach_other_sites
from minewater.samples.table import Samples

_ROW_NUMBER = re.compile(r"\d{0,2}")
_NUMBERED_LABEL = re.compile(r"(?P<label>\D+?)[-_#]*(?P<number>\d+)#?")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MIN_TYPO_LENGTH = 3  # characters
MIN_SUFFIX_LENGTH = 4  # characters, as for a working face that is named by its number alone
MAX_COMPARED_NAMES = 200  # each is compared with every other site name
_GENERIC_SITE_WORDS = re.compile(
    r"\((复测|复查|加密|平行|retest|dup).{0,8}\)|[综回]?采?工作面|采?面|钻?孔|监测|井|号"
    r"|working|face|well|bore(hole)?|no\b|[\W_]"
)


def select_site(samples: Samples, name: str, ids: Sequence[str] = ()) -> Samples:
    """Return the samples of the site or sampling point `name`.

    If no sample has a site, assign `name` to those in `ids`, or else to all.
    """
    if not name.strip():
        raise InputError("error.blank_site")
    sites, _ = find_sites(samples)
    if (sites == "").all():
        labelled = replace(samples, sites=np.full(len(samples), name.strip(), STRING_DTYPE))
        is_named = np.isin(samples.ids, ids) | np.isin(samples.qualified_ids, ids)
        return labelled[is_named] if is_named.any() else labelled
    points, _ = find_sampling_points(samples)
    is_selected = np.zeros(len(samples), dtype=bool)
    for names in (sites, points):
        is_selected |= build_mask(names, lambda other: make_label_key(other) == make_label_key(name))
    if not is_selected.any():
        raise InputError(
            "error.no_site", name=name, sites=list(filter(None, factorize_strings(points)[0]))[:MAX_LISTED_ITEMS]
        )
    samples = replace(samples, sites=sites)
    return attach_other_sites(samples[is_selected], samples[~is_selected])


def find_sampling_points(samples: Samples) -> tuple[Strings, list[Finding]]:
    """Return each sample's site followed by its stage, or "" if it has no site; and notes.

    The stage is appended even if the site has no other, so that a name does not change when more samples are added.
    """
    sites, notes = find_sites(samples)
    stages = find_stages(samples)
    if (stages == "").all():
        return sites, notes
    return standardize_labels(append_labels(sites, stages))[0], notes


def find_stages(samples: Samples) -> Strings:
    """Return each sample's treatment stage or "". An id of the form "site stage" supplies a missing one."""
    stages = samples.particular("stage").copy()
    is_joined = (stages == "") & (samples.sites != "") & np.strings.startswith(samples.ids, samples.sites + " ")
    suffixes = np.strings.replace(samples.ids[is_joined], samples.sites[is_joined], "", 1)
    stages[is_joined] = [split_joined_id(suffix)[1].get("stage", "") for suffix in suffixes.tolist()]
    return stages


def split_joined_id(joined_id: str) -> tuple[str, dict[str, str]]:
    """Return an id such as "A 进口-1" without the words that name a stage or round, and those labels by role."""
    words: dict[str, list[str]] = {"id": [], "stage": [], "round": []}
    for word in joined_id.split():
        role = classify_label(word)
        if role == "stage" and (match := _NUMBERED_LABEL.fullmatch(word)):
            words["stage"].append(match["label"])
            words["round"].append(match["number"])
        else:
            words[role if role in OCCASION_ROLES else "id"].append(word)
    return " ".join(words["id"]), {role: " ".join(words[role]) for role in OCCASION_ROLES if words[role]}


def find_sites(samples: Samples) -> tuple[Strings, list[Finding]]:
    """Return each sample's site or "", and notes. With no site column, use repeated ids, or else sheet names."""
    if samples.has_sites:
        named_after_site = (samples.sites == "") & build_mask(samples.ids, set(samples.sites.tolist()).__contains__)
        return np.where(named_after_site, samples.ids, samples.sites), []
    ids, _ = standardize_labels(samples.ids)
    _, id_of_row = factorize_strings(ids)
    # Row numbers repeat wherever a new table starts, so they are not site names.
    is_repeated = (np.bincount(id_of_row)[id_of_row] > 1) & ~build_mask(ids, _ROW_NUMBER.fullmatch)
    if 2 * is_repeated.sum() > len(samples):
        return ids, [make_finding("series.sites_from_ids")]
    if samples.places is not None:
        sheets = get_sheet_names(samples.places)
        names, sheet_of_row = factorize_strings(sheets)
        if 1 < len(names) < len(samples) and _are_site_sheets(samples, names, sheet_of_row):
            return sheets, [make_finding("series.sites_from_sheets")]
    return samples.sites, []


def _are_site_sheets(samples: Samples, names: Sequence[str], sheet_of_row: Ints) -> bool:
    """Return whether the sheets `names` divide `samples` by site, and not by page, period or group of analytes."""
    is_workbook = samples.name.lower().endswith(_WORKBOOK_SUFFIXES)  # whose sheet T3 may be named for a well
    if any(map(is_non_site_sheet, names)) or (not is_workbook and any(map(is_document_table, names))):
        return False
    has_analyte = np.zeros((len(names), len(samples.results)), dtype=bool)
    for column, results in enumerate(samples.results.values()):
        has_analyte[sheet_of_row[results.is_measured], column] = True
    analyte_counts = has_analyte.sum(1)
    shared_counts = (has_analyte & has_analyte[analyte_counts.argmax()]).sum(1)
    has_other_analytes = 2 * shared_counts < analyte_counts
    return bool(2 * has_other_analytes.sum() < len(names))


def find_similar_name(name: str, others: Sequence[str]) -> str | None:
    """Return a name in `others` that differs from `name` only by a generic word, a typo or a prefix, or None."""
    stem = _strip_generic_words(name)
    stems = {other: _strip_generic_words(other) for other in others if other != name}
    exact_matches = [other for other, other_stem in stems.items() if other_stem == stem]
    typo_matches = [other for other, other_stem in stems.items() if _is_typo(stem, other_stem)]
    suffix_matches = [
        other for other, other_stem in stems.items() if len(stem) >= MIN_SUFFIX_LENGTH and other_stem.endswith(stem)
    ]
    return next(iter(exact_matches + typo_matches + suffix_matches), None) if stem else None


def add_similar_names(names: set[str], sites: Strings) -> set[str]:
    """Return `names` plus the similar names in `sites`, as earlier samples may be stored under either."""
    others = [site for site in factorize_strings(sites)[0] if site and site not in names]
    similar_names = {find_similar_name(name, others) for name in sorted(names)[:MAX_COMPARED_NAMES]}
    return names | set(filter(None, similar_names))


def group_similar_names(names: list[str]) -> list[str]:
    """Return the groups of `names` that differ only in a generic word such as 工作面, each joined by " / "."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(_strip_generic_words(name), []).append(name)
    return [" / ".join(group) for stem, group in spellings.items() if stem and len(group) > 1]


@lru_cache(maxsize=PARSE_CACHE_SIZE)
def _strip_generic_words(name: str) -> str:
    return _GENERIC_SITE_WORDS.sub("", make_name_key(name))


def _is_typo(first: str, second: str) -> bool:
    """Return whether the Damerau-Levenshtein distance is at most 1, for names of `MIN_TYPO_LENGTH` or more."""
    shorter, longer = sorted((first, second), key=len)
    if len(shorter) < MIN_TYPO_LENGTH or len(longer) - len(shorter) > 1:
        return False
    mismatch = next((index for index, letter in enumerate(shorter) if letter != longer[index]), len(shorter))
    if len(shorter) < len(longer):
        return shorter[mismatch:] == longer[mismatch + 1 :]
    is_transposed = (
        shorter[mismatch : mismatch + 2] == longer[mismatch : mismatch + 2][::-1]
        and shorter[mismatch + 2 :] == longer[mismatch + 2 :]
    )
    return is_transposed or shorter[mismatch + 1 :] == longer[mismatch + 1 :]
