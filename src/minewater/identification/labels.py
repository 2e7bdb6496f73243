"""Map ledger labels to sources, and infer the hazardous sources from their names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from minewater.core.arrays import factorize_strings
from minewater.core.diagnostics import Finding, make_finding
from minewater.core.schema import stored_record
from minewater.identification.knowledge import Knowledge, resolve_source_names
from minewater.io.parsing.misspellings import Misspelling
from minewater.io.parsing.normalization import normalize_text
from minewater.samples.table import Samples

_WORKINGS = re.compile(
    r"goaf|goaves|\bgobs?\b|\b(old|abandoned|flooded|closed|former) ?(mine ?)?(working|works?\b|mine|pit|roadway)"
    r"|mined ?out|worked ?out|lao ?(kong|yao)|cai ?kong"
    r"|老空|空区积水|老[窑窯]|[采採]空|老塘|古空|老巷|小[窑窯]|老窿|老硐|古[窑窯]|老[采採]区|老区积水|旧巷|废巷|闭坑"
    r"|(废弃|关闭|封闭|报废)(巷道|矿井|煤矿|[采採]区|工作面)"
)
# ∈ and O2 are the stratigraphic symbols of the two systems; the four formations are their north China limestones.
_DEEP_SYSTEM = re.compile(
    r"\bord(ov\w*)?\b|ordovician|(?<!pre)(?<!pre )(cambrian|\bcamb?r?\b)|\b(ao|han) ?hui"
    r"|[奥奧澳][陶淘灰]|(?<!前)寒武|寒灰|太奥|峰峰组|马家沟|张夏|崮山组"
    r"|[∈єꞓ]|(?<![a-z0-9])(o[123][a-z]?(?![a-z0-9])|o灰)"
)
_LIMESTONE = re.compile(r"limestone|dolomite|karst|carbonate|灰|白云岩|岩溶")
_OTHER_ROCK = re.compile(r"sandstone|shale|mudstone|砂岩|页岩|泥岩")
# Non-hazardous waters: neither from mine workings nor from limestone.
_NON_HAZARDOUS = re.compile(
    r"quaternary|tertiary|neogene|cenozoic|alluvi|unconsolidated|gravel|\bsand\b|conglomerate|permian|jurassic"
    r"|cretaceous|surface|\b(river|lake|rain)(water)?\b|precipitation|\broof\b|^q\d?[上中下]?$"
    r"|第[三四]系|[新古]近系|新生界|松散|冲积|孔隙|砾|二叠|侏罗|白垩|地表|[河湖雨]水|降水|顶板|[一二三四]含"
)
# The thin Carboniferous limestones between the seams, which north China numbers L1, L2 and so on.
_THIN_LIMESTONE = re.compile(r"taiyuan|carboniferous|太原|太灰|石炭|[一二三四五六七八九十]灰|(?<![a-z])l\d")
_LABEL_SEPARATOR = re.compile(r"[+/&,;、与和及或]|\b(?:and|or|with)\b")
_WORD_BOUNDARY = re.compile(r"[_.-]+|(?<=[a-z])(?=[A-Z])")
_SPACE_IN_CHINESE = re.compile(r" (?=[\u3400-\u9fff])")
_NEGATION = re.compile(r"(non|not)\b|非")


@stored_record(inferred="by_name")
@dataclass(frozen=True)
class HazardFlags:
    """Which sources are hazardous: `listed` by the user or, if that is None, `inferred` from their names.

    `unclassified` are the sources whose status neither the user nor the name determines.
    """

    listed: tuple[str, ...] | None
    inferred: tuple[str, ...]
    unclassified: tuple[str, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        return self.inferred if self.listed is None else self.listed

    def with_listed(self, names: Sequence[str] | None, sources: Sequence[str]) -> HazardFlags:
        """Return a copy with `names` added to `listed`. An empty list flags none, and None changes nothing."""
        if names is None:
            return self
        if not names:
            return replace(self, listed=(), unclassified=())
        listed = {*(self.listed or ()), *resolve_source_names(sources, names, "hazardous")}
        return replace(self, listed=tuple(sorted(listed)), unclassified=())

    def with_misspellings(self, misspellings: Iterable[Misspelling]) -> HazardFlags:
        """Return a copy in which each suspected misspelling of a hazardous source is hazardous too."""
        labels = set(select_misspelt_labels(misspellings, self.sources))
        flags = replace(self, unclassified=tuple(name for name in self.unclassified if name not in labels))
        hazardous = tuple(sorted({*self.sources, *labels}))
        return replace(flags, inferred=hazardous) if self.listed is None else replace(flags, listed=hazardous)

    def list_notes(self) -> list[Finding]:
        """Return notes on the sources that are unclassified, flagged by name, or unlisted despite a hazardous name."""
        notes = [make_finding("ledger.unclassified", sources=list(self.unclassified))] if self.unclassified else []
        if self.listed is None and self.inferred:
            notes.append(make_finding("ledger.hazardous_by_name", sources=list(self.inferred)))
        if unlisted := [name for name in self.inferred if name not in self.sources]:
            notes.append(make_finding("ledger.hazardous_unlisted", sources=unlisted))
        return notes


def select_misspelt_labels(misspellings: Iterable[Misspelling], sources: Sequence[str]) -> list[str]:
    """Return the labels of the `misspellings` that resemble any of `sources`."""
    return [misspelling.label for misspelling in misspellings if set(misspelling.similar_labels) & set(sources)]


def apply_label_mapping(samples: Samples, knowledge: Knowledge) -> Samples:
    """Return `samples` with merged labels renamed and ignored labels blank."""
    labels, label_indices = factorize_strings(samples.sources)
    names = knowledge.map_labels(labels)
    return replace(samples, sources=np.array([names[label] for label in labels], samples.sources.dtype)[label_indices])


def flag_hazardous_sources(sources: Sequence[str], knowledge: Knowledge) -> HazardFlags:
    """Return the hazard flags of `sources`. A merged source is inferred hazardous if any of its labels is."""
    inferred = [name for name in sources if any(map(is_hazardous_label, _list_source_labels(name, knowledge)))]
    unclassified = [
        name for name in sources if name not in inferred and not is_non_hazardous(name, knowledge.merge.get(name, ()))
    ]
    hazard_flags = HazardFlags(None, tuple(sorted(inferred)), tuple(sorted(unclassified)))
    return hazard_flags.with_listed(knowledge.hazardous, sources)


def _list_source_labels(source: str, knowledge: Knowledge) -> tuple[str, ...]:
    return (source, *knowledge.merge.get(source, ()))


def is_hazardous_label(label: str) -> bool:
    """Return whether `label` names goaf water, old workings, or Ordovician or Cambrian limestone."""
    text = _normalize_label(label)
    if _NEGATION.match(text):
        return False
    if _WORKINGS.search(text):
        return True
    if not _DEEP_SYSTEM.search(text):
        return False
    return bool(_LIMESTONE.search(text)) or not _OTHER_ROCK.search(text)


def is_non_hazardous(source: str, labels: Sequence[str] = ()) -> bool:
    """Return whether the name `source`, or else each of its merged `labels`, names only non-hazardous waters."""
    if labels and all(map(is_non_hazardous, labels)):
        return True
    text = _normalize_label(source)
    parts = [part.strip() for part in _LABEL_SEPARATOR.split(text)]
    return not _NEGATION.match(text) and all(map(_is_non_hazardous_name, parts))


def _is_non_hazardous_name(text: str) -> bool:
    if _THIN_LIMESTONE.search(text):
        return True
    return bool(_NON_HAZARDOUS.search(text) or _OTHER_ROCK.search(text)) and not _LIMESTONE.search(text)


def _normalize_label(label: str) -> str:
    """Return `label` in lower case, with the words of gob_water, GobWater and Ord.limestone separated by spaces."""
    return _SPACE_IN_CHINESE.sub("", " ".join(_WORD_BOUNDARY.sub(" ", normalize_text(label)).lower().split()))
