"""Determine which aquifer a borehole observes: from its source cells, else from the ledger, else from its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from minewater.identification.labels import is_hazardous_label, is_non_hazardous
from minewater.identification.model import SourceModel
from minewater.io.parsing.normalization import make_label_key, normalize_text

type AquiferBasis = Literal["source", "ledger", "name"]

# Stratigraphic units by their usual spellings, so that 寒灰 matches a ledger's ∈. 寒1孔 and 奥观2 are borehole names.
_UNIT_PATTERNS = {
    "ordovician": r"ordovician|\bord\b|[奥奧澳][陶淘灰观\d]|太奥|峰峰组|马家沟|(?<![a-z0-9])o([123](?![0-9])|灰)",
    "cambrian": r"(?<!pre)(?<!pre-)cambrian|(?<!前)寒[武灰观\d]|张夏|崮山组|[∈єꞓ]",
    "taiyuan": r"taiyuan|太[原灰奥观\d]|(?<![a-z0-9])c3(?![0-9])",
    "sandstone": r"sandstone|砂岩",
    "quaternary": r"quaternary|alluvi|第四系|松散层|冲积层",
}
_HAZARDOUS_UNIT_NAMES = {
    "ordovician": ("Ordovician limestone", "奥灰水"),
    "cambrian": ("Cambrian limestone", "寒灰水"),
    "goaf": ("Goaf water", "老空水"),
}
_CHINESE = re.compile(r"[\u3400-\u9fff]")
_GENERIC_SUFFIX = re.compile(r"(含水层水?|水| water| aquifer)$")
MIN_NAME_LENGTH = 2  # characters; the source P is not named by the borehole P1


@dataclass(frozen=True)
class AquiferMatch:
    """A borehole's `aquifers`, of which `hazards` are hazardous. `basis` is None if they are unknown."""

    aquifers: tuple[str, ...] = ()
    hazards: tuple[str, ...] = ()
    basis: AquiferBasis | None = None


class AquiferResolver:
    """Matches boreholes to the sources of `model`. An aquifer that the ledger lacks is still recognised by name."""

    def __init__(self, model: SourceModel) -> None:
        self.model = model
        self._sources_by_site: dict[str, set[str]] = {}
        for site, index in zip(model.ledger.sites, model.calibration.classes.tolist(), strict=True):
            self._sources_by_site.setdefault(site, set()).add(model.sources[index])

    def resolve_aquifers(self, site: str, mine: str, labels: Sequence[str]) -> AquiferMatch:
        """Return the aquifers of the borehole `site` in `mine`. `labels` are the texts in its source cells."""
        name = site.removeprefix(f"{mine} ")
        basis: AquiferBasis
        if aquifers := [aquifer for label in labels for aquifer in self._match_label(label)]:
            basis = "source"
        elif aquifers := self._find_ledger_sources(name, mine):
            basis = "ledger"
        elif aquifers := self._match_name(name):
            basis = "name"
        else:
            return AquiferMatch()
        aquifers = list(dict.fromkeys(aquifers))
        return AquiferMatch(tuple(aquifers), tuple(filter(self._is_hazardous, aquifers)), basis)

    def _is_hazardous(self, aquifer: str) -> bool:
        if aquifer in self.model.sources:
            return aquifer in self.model.hazardous
        return self.model.hazard_flags.listed != () and is_hazardous_label(aquifer)

    def _match_label(self, label: str) -> list[str]:
        """Return the sources that `label` names, else any aquifer that it names and the ledger lacks."""
        equal_sources = [source for source in self.model.sources if _make_stem(source) == _make_stem(label)]
        if matches := equal_sources or self._match_units(label):
            return matches
        if is_hazardous_label(label):
            return self._name_hazardous_units(label)
        return [label] if is_non_hazardous(label) else []

    def _match_units(self, text: str) -> list[str]:
        """Return the ledger's sources in the units that `text` names, or [] if a hazardous unit has none."""
        units = _find_units(text)
        matches = [source for source in self.model.sources if _find_units(source) & units]
        return matches if is_hazardous_label(text) <= any(map(is_hazardous_label, matches)) else []

    def _find_ledger_sources(self, name: str, mine: str) -> list[str]:
        """Return the ledger's sources for the site `name`. A ledger of several mines prefixes each site."""
        keys = {make_label_key(name), make_label_key(mine + name)}
        sites = [site for site in self._sources_by_site if make_label_key(site) in keys]
        if not sites and not mine:
            prefixed = [site for site in self._sources_by_site if site.endswith(f" {name}")]
            sites = prefixed if len(prefixed) == 1 else []
        return sorted({source for site in sites for source in self._sources_by_site[site]})

    def _match_name(self, name: str) -> list[str]:
        text = normalize_text(name).casefold()
        named = [
            source
            for source in self.model.sources
            if len(stem := _make_stem(source)) >= MIN_NAME_LENGTH
            and re.search(rf"(?<![a-z]){re.escape(stem)}(?![a-z{'0-9' * stem[-1].isdigit()}])", text)
        ]
        aquifers = [*named, *self._match_units(name)] if is_hazardous_label(name) else named or self._match_units(name)
        if not any(map(is_hazardous_label, aquifers)):  # a hazardous unit that the ledger lacks
            aquifers += self._name_hazardous_units(name)
        return aquifers

    def _name_hazardous_units(self, text: str) -> list[str]:
        """Return one standard name for each hazardous unit in `text`, so that its spellings are one aquifer."""
        is_chinese = any(map(_CHINESE.search, (text, *self.model.sources)))
        return [names[is_chinese] for unit, names in _HAZARDOUS_UNIT_NAMES.items() if unit in _find_units(text)]


def _make_stem(label: str) -> str:
    return _GENERIC_SUFFIX.sub("", normalize_text(label).casefold())


def _find_units(text: str) -> set[str]:
    """Return the keys of `_UNIT_PATTERNS` that `text` names, or "goaf" for any other hazardous water."""
    text = normalize_text(text).casefold().replace("_", " ")
    units = {unit for unit, pattern in _UNIT_PATTERNS.items() if re.search(pattern, text)}
    return units | {"goaf"} if is_hazardous_label(text) and not units & {"ordovician", "cambrian"} else units
