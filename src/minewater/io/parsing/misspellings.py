"""Find the source labels that are probably misspellings of another label. Nothing is merged.

Distinct aquifers often differ by one character (L2 and L8, 二灰 and 三灰, 太灰 and 奥灰), so a difference in a number,
a position or a known term is never a misspelling.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from minewater.core.diagnostics import Finding, make_finding
from minewater.io.parsing.normalization import PARSE_CACHE_SIZE, normalize_text

MAX_COMPARED_LABELS = 60  # the most frequent labels, with which every label is compared
MAX_RARE_COUNT = 2
MAX_RARE_RATIO = 0.25  # a label with more than `MAX_RARE_COUNT` rows is rare up to this ratio of the other's rows
MIN_WORD_LENGTH = 4
LONG_WORD_LENGTH = 8  # a word of this length may have two errors, and need not be rare
MAX_WORD_LENGTH = 30

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TOKEN = re.compile(r"[^\W\d_\u3400-\u9fff]+|\d+|[^\s_.,()。-]")
_CHINESE_CHARACTER = re.compile(r"[\u3400-\u9fff]")
_GENERIC_SUFFIXES = ("水", "water", "waters")
# Characters that number, locate or negate an aquifer.
_DESIGNATORS = frozenset("一二三四五六七八九十甲乙丙丁戊己庚辛上中下顶底东西南北左右内外深浅前后新旧大小非")
_KNOWN_TERM = re.compile(
    r"[奥寒太徐本草长茅栖一二三四五六七八九十]灰|[一二三四五]含|[大小野伏山]青"
    r"|奥陶|寒武|太原|山西|石炭|二叠|三叠|侏罗|白垩|[新古]近|[砂灰泥页砾]岩|[孔裂]隙"
    r"|[老采古]空|[老古][窑塘巷窿硐]|地[表面下热]|生[产活]|[煤砂砾土岩]层|[河湖海雨雪泉井池塘库污废]水"
    r"|\b(?:[ivx]+|pala?eo[cg]ene|s[ai]lt|[ft]ill|w[ae]ll|[ls]and|ro(?:of|ck)|co[ao]l)\b"
)


@dataclass(frozen=True)
class Misspelling:
    """A `label` in `row_count` rows, and the `similar_labels` that it may be a misspelling of, most frequent first."""

    label: str
    row_count: int
    similar_labels: tuple[str, ...]

    def to_finding(self) -> Finding:
        return make_finding(
            "fault.misspelt_source", label=self.label, count=self.row_count, sources=list(self.similar_labels)
        )


def find_misspellings(row_labels: Iterable[str]) -> list[Misspelling]:
    """Return the suspected misspellings among `row_labels`, which has the label of each row, or "" for none."""
    counts = Counter(sorted(filter(None, row_labels)))
    frequent_labels = counts.most_common(MAX_COMPARED_LABELS)
    misspellings = []
    for label, count in counts.items():
        similar_labels = tuple(
            other
            for other, other_count in frequent_labels
            if other != label
            and count <= other_count
            and _is_misspelling(label, other, is_rare=count <= max(MAX_RARE_COUNT, MAX_RARE_RATIO * other_count))
        )
        if similar_labels:
            misspellings.append(Misspelling(label, count, similar_labels))
    return misspellings


def _is_misspelling(label: str, other: str, is_rare: bool) -> bool:
    """Return whether `label` differs from `other` only in punctuation, a generic suffix, or one typing error."""
    tokens, is_known = _tokenize_label(label)
    other_tokens, _ = _tokenize_label(other)
    if len(tokens) != len(other_tokens) or _strip_suffix(tokens) != tokens:  # or else the suffix may be the error
        tokens, other_tokens = _strip_suffix(tokens), _strip_suffix(other_tokens)
    if tokens == other_tokens:
        return bool(tokens)
    start = _count_common_prefix(tokens, other_tokens)
    suffix_length = _count_common_prefix(tokens[start:][::-1], other_tokens[start:][::-1])
    typed, expected = (sequence[start : len(sequence) - suffix_length] for sequence in (tokens, other_tokens))
    is_substitution = len(typed) == len(expected) == 1
    if is_substitution and is_known[start]:
        return False
    if not all(map(_CHINESE_CHARACTER.match, typed + expected)):
        return is_substitution and _is_misspelt_word(typed[0], expected[0], is_rare)
    if not is_rare or _DESIGNATORS.issuperset(typed + expected):
        return False
    if len(typed) == len(expected) == 2:
        return typed == expected[::-1]
    return (is_substitution or len(typed + expected) == 1) and start + suffix_length > 0


@lru_cache(PARSE_CACHE_SIZE)
def _tokenize_label(label: str) -> tuple[tuple[str, ...], tuple[bool, ...]]:
    """Return the words, numbers and Chinese characters of `label`, and whether each is part of a known term."""
    text = _CAMEL_CASE_BOUNDARY.sub(" ", normalize_text(label)).casefold()
    known_indices = {index for term in _KNOWN_TERM.finditer(text) for index in range(*term.span())}
    matches = list(_TOKEN.finditer(text))
    return tuple(match[0] for match in matches), tuple(match.start() in known_indices for match in matches)


def _strip_suffix(tokens: tuple[str, ...]) -> tuple[str, ...]:
    return tokens[:-1] if tokens and tokens[-1] in _GENERIC_SUFFIXES else tokens


def _count_common_prefix(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(first), len(second)))


def _is_misspelt_word(typed: str, expected: str, is_rare: bool) -> bool:
    if not (typed + expected).isalpha() or not MIN_WORD_LENGTH <= len(expected) <= MAX_WORD_LENGTH:
        return False
    is_long = len(expected) >= LONG_WORD_LENGTH
    # Two edits at the start of a word can be a prefix, as in "unconfined".
    max_distance = 2 if is_long and typed[0] == expected[0] else 1
    if not (is_rare or is_long) or abs(len(typed) - len(expected)) > max_distance:
        return False
    return _compute_edit_distance(typed, expected) <= max_distance


def _compute_edit_distance(first: str, second: str) -> int:
    """Return the optimal string alignment distance: insertions, deletions, substitutions and adjacent swaps."""
    rows = [list(range(len(second) + 1))]
    for i, left in enumerate(first, 1):
        row = [i]
        for j, right in enumerate(second, 1):
            distance = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (left != right))
            if i > 1 and j > 1 and (first[i - 2], left) == (right, second[j - 2]):
                distance = min(distance, rows[-2][j - 2] + 1)
            row.append(distance)
        rows.append(row)
    return rows[-1][-1]
