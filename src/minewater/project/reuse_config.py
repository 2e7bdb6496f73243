"""The stored inputs of a project's reuse plan. They are separate from the planner's types, which are not a format."""

from dataclasses import asdict, dataclass, field, replace
from typing import Literal, get_args

from minewater.core.schema import stored_record
from minewater.io.parsing.normalization import make_label_key
from minewater.reuse.plan_cells import HOURS_PER_DAY
from minewater.reuse.plan_inputs import Demand, Stream, Treatment

FlowUnit = Literal["m³/h", "m³/d"]
FLOW_UNITS: tuple[FlowUnit, ...] = get_args(FlowUnit)
HOURS_BY_FLOW_UNIT = {"m³/h": 1, "m³/d": HOURS_PER_DAY}
PERMIT_PREFIX = "permit:"  # before the name of a permit, which could equal the key of a bundled standard


def join_standards(standards: tuple[str, ...]) -> str:
    """Return `standards` as the planner's semicolon-separated text. It ignores punctuation in a permit's name."""
    return ";".join(name.removeprefix(PERMIT_PREFIX).replace(";", " ").replace("；", " ") for name in standards)


@stored_record()
@dataclass(frozen=True)
class StoredStream:
    """A supply: the site `name` in the analyses, or the entered `results`, which are cells by analyte key.

    A `flow` (in `flow_unit`), `cost` or `is_optional` of None is taken from the analyses.
    """

    name: str
    flow: float | None = None
    flow_unit: FlowUnit = "m³/h"
    cost: float | None = None
    is_optional: bool | None = None
    results: dict[str, str] = field(default_factory=dict)

    def to_stream(self) -> Stream:
        flow = None if self.flow is None else self.flow / HOURS_BY_FLOW_UNIT[self.flow_unit]
        design_values = {key: float(cell.removeprefix("<")) for key, cell in self.results.items()}
        return Stream(self.name, flow, self.cost, self.is_optional, design_values)


@stored_record()
@dataclass(frozen=True)
class StoredDemand:
    """A use. `standards` are keys of levels, and `maxima` and `minima` are its own limits, in canonical units."""

    name: str
    flow: float | None
    flow_unit: FlowUnit = "m³/h"
    standards: tuple[str, ...] = ()
    maxima: dict[str, float] = field(default_factory=dict)
    minima: dict[str, float] = field(default_factory=dict)

    def to_demand(self) -> Demand:
        flow = None if self.flow is None else self.flow / HOURS_BY_FLOW_UNIT[self.flow_unit]
        return Demand(
            self.name, flow, join_standards(self.standards), self.maxima, self.minima, self.flow_unit == "m³/d"
        )


@stored_record()
@dataclass(frozen=True)
class StoredTreatment:
    """A row of the treatment table. See `Treatment` for the fields."""

    name: str
    cost: float
    recovery: float
    removals: dict[str, float]
    floors: dict[str, float]
    product_ph: float | None
    feed_ph: tuple[float, float]
    pretreatment: str
    allows_bypass: bool
    balances_sodium: bool
    steps: tuple[str, ...]
    titles: dict[str, str]
    sources: dict[str, str]
    is_typical: bool
    has_relative_cost: bool

    @staticmethod
    def from_treatment(treatment: Treatment) -> StoredTreatment:
        return StoredTreatment(**asdict(treatment))

    def has_name(self, name: str) -> bool:
        """Return whether `name` is this treatment's name in any language."""
        return make_label_key(name) in map(make_label_key, (self.name, *self.titles.values()))

    def get_title(self, language: str) -> str:
        return self.titles.get(language, self.name)

    def to_treatment(self) -> Treatment:
        return Treatment(**asdict(self))


@stored_record()
@dataclass(frozen=True)
class ReuseConfig:
    """The inputs of a plan. `treatments` is None for the bundled table, and `period` is "" for all analyses."""

    streams: tuple[StoredStream, ...] = ()
    demands: tuple[StoredDemand, ...] = ()
    treatments: tuple[StoredTreatment, ...] | None = None
    allows_treatment: bool = True
    discharge: tuple[str, ...] = ()
    period: str = ""

    @property
    def is_complete(self) -> bool:
        return bool(self.streams and (self.demands or self.discharge))

    @property
    def permit_names(self) -> set[str]:
        """The names of the permits that a demand or the discharge refers to."""
        standards = [*self.discharge, *(name for demand in self.demands for name in demand.standards)]
        return {name.removeprefix(PERMIT_PREFIX) for name in standards if name.startswith(PERMIT_PREFIX)}

    def rename_permit(self, old_name: str, new_name: str) -> ReuseConfig:
        def rename_all(standards: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(PERMIT_PREFIX + new_name if name == PERMIT_PREFIX + old_name else name for name in standards)

        demands = tuple(replace(demand, standards=rename_all(demand.standards)) for demand in self.demands)
        return replace(self, demands=demands, discharge=rename_all(self.discharge))
