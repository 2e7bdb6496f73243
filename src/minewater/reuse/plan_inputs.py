"""The inputs of a reuse plan: streams, demands and treatments. Flows are in m³/h, and results in canonical units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from minewater.core.diagnostics import InputError, make_finding
from minewater.io.parsing.normalization import make_label_key

MAX_COUNTS = {"streams": 200, "demands": 50, "treatments": 40, "ratios": 100}
MAX_FLOW = 1e6  # m³/h
MAX_COST = 1e6  # for each m³
MIN_RECOVERY = 0.05
MIN_REMOVAL = -10.0  # a negative removal is a rise, as of chloride from a coagulant
MAX_PH = 14.0


@dataclass(frozen=True)
class Stream:
    """A water supply. `name` is a site, sampling point or treatment plant in the analyses.

    A `flow` or `cost` (for each m³ taken) of None is read from the analyses. An optional stream, such as purchased
    water, is drawn only as needed and leaves no surplus; by default, a stream is optional if it has a cost. `results`
    are design values by analyte key, which replace the analyses.
    """

    name: str
    flow: float | None = None
    cost: float | None = None
    is_optional: bool | None = None
    results: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate_range(self.name, "flow", self.flow, 0, MAX_FLOW)
        _validate_range(self.name, "cost", self.cost, 0, MAX_COST)
        for key, value in self.results.items():
            _validate_range(self.name, key, value, 0, MAX_PH if key == "pH" else math.inf)


@dataclass(frozen=True)
class Demand:
    """A use. With a `flow` of None it receives no water, and the plan gives the blend ratios that meet its limits.

    `standard` names one or more standards or permits, separated by semicolons. `maxima` and `minima` are further limits
    by analyte key. The strictest limit applies. If every demand `is_daily`, reports show flows in m³/d. If it
    `is_unnamed`, `name` is only an identifier, and messages use the titles of its standards.
    """

    name: str
    flow: float | None
    standard: str = ""
    maxima: Mapping[str, float] = field(default_factory=dict)
    minima: Mapping[str, float] = field(default_factory=dict)
    is_daily: bool = False
    is_unnamed: bool = False

    def __post_init__(self) -> None:
        _validate_range(self.name, "flow", self.flow, 0, MAX_FLOW)
        for key, value in self.minima.items():
            _validate_range(self.name, key, value, -math.inf, self.maxima.get(key, math.inf))


@dataclass(frozen=True)
class Treatment:
    """A treatment step, or a train of the steps named in `steps`.

    `cost` is for each m³ of feed. `removals` are the fractions by which concentrations fall, but not below `floors`.
    What is removed goes to the concentrate if `recovery` is below 1, and otherwise to sludge. `product_ph` is a set
    point, and `feed_ph` the range in which the step is used. `pretreatment` names a step that must precede this one.
    Unless `allows_bypass`, limits on solids and pH are met by treatment and not by dilution. With `balances_sodium`,
    sodium follows from electroneutrality. `titles` and `sources` are by language.
    `is_typical` and `has_relative_cost` mark bundled removals and a bundled cost.
    """

    name: str
    cost: float = 0.0
    recovery: float = 1.0
    removals: Mapping[str, float] = field(default_factory=dict)
    floors: Mapping[str, float] = field(default_factory=dict)
    product_ph: float | None = None
    feed_ph: tuple[float, float] = (0.0, MAX_PH)
    pretreatment: str = ""
    allows_bypass: bool = True
    balances_sodium: bool = False
    steps: tuple[str, ...] = ()
    titles: Mapping[str, str] = field(default_factory=dict, compare=False)
    sources: Mapping[str, str] = field(default_factory=dict, compare=False)
    is_typical: bool = False
    has_relative_cost: bool = False

    def __post_init__(self) -> None:
        _validate_range(self.name, "cost", self.cost, 0, MAX_COST)
        _validate_range(self.name, "recovery", self.recovery, MIN_RECOVERY, 1)
        for ph in (self.product_ph, *self.feed_ph):
            _validate_range(self.name, "pH", ph, 0, MAX_PH)
        for key, removal in self.removals.items():
            _validate_range(self.name, key, removal, MIN_REMOVAL, 1)

    def get_title(self, language: str) -> str:
        return self.titles.get(language, self.name)


def validate_count(kind: str, count: int) -> None:
    """Raise `InputError` if `count` exceeds the limit for `kind`, a key of `MAX_COUNTS`."""
    if count > MAX_COUNTS[kind]:
        raise InputError("plan.too_many", kind=make_finding(f"plan.kind_{kind}"), count=count, limit=MAX_COUNTS[kind])


def validate_names(kind: str, entries: Sequence[Stream | Demand | Treatment]) -> None:
    """Raise `InputError` if there are too many `entries`, or a name is blank or repeated."""
    validate_count(kind, len(entries))
    keys: set[str] = set()
    for entry in entries:
        key = make_label_key(entry.name)
        if not key and (kind != "streams" or len(entries) > 1):
            raise InputError("plan.blank_name", kind=make_finding(f"plan.kind_{kind}"))
        if key in keys:
            raise InputError("plan.duplicate_name", kind=make_finding(f"plan.kind_{kind}"), name=entry.name)
        keys.add(key)


def _validate_range(name: str, quantity: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        is_analyte = quantity not in ("flow", "cost", "recovery")
        label = make_finding("plan.analyte", analyte=quantity) if is_analyte else make_finding(f"plan.field_{quantity}")
        raise InputError("plan.out_of_range", name=name, quantity=label, value=float(value), low=low, high=high)
