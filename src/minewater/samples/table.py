"""`Samples`, the column-oriented table of analyses that every reader returns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from minewater.core.analytes import MAJOR_IONS, get_basis_factor, load_analytes
from minewater.core.arguments import make_type_error, validate_bool
from minewater.core.arrays import STRING_DTYPE, Codes, Dates, Floats, Ints, Mask, Strings, factorize_strings
from minewater.core.diagnostics import SIMULATED_DATA_CODE, Finding
from minewater.samples.metadata import COORDINATE_ROLES, LOCATION_ROLES, OCCASION_ROLES, REMARK, append_labels

_ION_KEYS = (*MAJOR_IONS, "Na", "K")
if TYPE_CHECKING:
    import pandas as pd
# A type alias is evaluated lazily, so `inspect.signature` works without importing pandas.
type DataFrame = pd.DataFrame
_MAX_REPR_ANALYTES = 10
_COMPONENTS_BY_KEY = {"Na+K": ("Na", "K"), "HCO3": ("alkalinity",), "Fe": ("Fe2+", "Fe3+")}
# A result such as ">100" is strictly above its limit.
_RELATIVE_EPSILON = 1e-9
_ABSOLUTE_EPSILON = 1e-300
_ION_BY_NITROGEN_KEY = {"NO3-N": "NO3", "NOx-N": "NO3", "NO2-N": "NO2", "NH4-N": "NH4"}


class Qualifier(IntEnum):
    """The status of a result. `BELOW` is left-censored (a non-detect), and `ABOVE` is right-censored."""

    MISSING = 0
    EXACT = 1
    BELOW = 2
    ABOVE = 3
    UNREADABLE = 4


QUALIFIER_SYMBOLS = ("", "=", "<", ">", "?")  # indexed by Qualifier


def _build_frame(samples: Samples, qualifiers: bool) -> DataFrame:
    import pandas as pd

    labels = {"sample": samples.ids, "source": samples.sources, "site": samples.sites}
    columns: dict[str, object] = {name: texts.tolist() for name, texts in labels.items() if (texts != "").any()}
    if samples.has_dates:
        columns["date"] = samples.dates
    for role in (*OCCASION_ROLES, *LOCATION_ROLES, REMARK):
        if role in samples.particulars:
            columns[role] = samples.coordinate(role) if role in COORDINATE_ROLES else samples.particulars[role].tolist()
    for results in samples.results.values():
        if results.texts is not None and ((results.qualifiers != Qualifier.MISSING) & (results.values != 0)).any():
            columns[results.key] = results.texts.tolist()  # preserve the odour description
        elif qualifiers:
            columns |= _build_qualifier_columns(results)
        else:
            columns |= _build_estimate_columns(results)
    frame = pd.DataFrame(columns)
    frame.attrs["units"] = {key: results.unit for key, results in samples.results.items()}
    frame.attrs["open_basis"] = [key for key, results in samples.results.items() if results.open_basis.any()]
    return frame


def _build_qualifier_columns(results: Results) -> dict[str, object]:
    return {results.key: results.values, f"{results.key} qualifier": np.array(QUALIFIER_SYMBOLS)[results.qualifiers]}


def _build_estimate_columns(results: Results) -> dict[str, object]:
    is_above = results.qualifiers == Qualifier.ABOVE
    is_censored = is_above | (results.qualifiers == Qualifier.BELOW)
    estimates = results.estimate()
    if results.key in _ION_KEYS:
        estimates[is_above] = np.nan  # as in every calculation on the ions
    if not (results.qualifiers > Qualifier.EXACT).any():
        return {results.key: estimates}
    if results.key in load_analytes() and load_analytes()[results.key].is_signed:
        return _build_qualifier_columns(results)  # half-limit substitution is invalid for a signed quantity
    limits = np.where(is_censored, results.values, np.nan)
    return _build_qualifier_columns(results) | {results.key: estimates, f"{results.key} detection limit": limits}


@dataclass(frozen=True, eq=False)
class Results:
    """The results of one analyte in every sample. A non-detect's value is its limit, or NaN if none was reported.

    `open_basis` marks nitrogen species reported without a basis, whose values are interpreted as N. `texts` holds the
    cells of a descriptive result, such as odour. `alternative` holds a second, different result for the same sample, if
    there is one.
    """

    key: str
    unit: str
    values: Floats
    qualifiers: Codes
    open_basis: Mask
    texts: Strings | None = None
    alternative: Results | None = None

    def __repr__(self) -> str:
        return f"<Results: {self.key} ({self.unit}), measured in {self.is_measured.sum():,} of {len(self.values):,}>"

    def __getitem__(self, rows: slice | Ints | Mask) -> Results:
        texts = None if self.texts is None else self.texts[rows]
        alternative = None if self.alternative is None else self.alternative[rows]
        arrays = self.values[rows], self.qualifiers[rows], self.open_basis[rows]
        return Results(self.key, self.unit, *arrays, texts, alternative)

    def has_qualifier(self, qualifier: Qualifier) -> Mask:
        """Return a mask of the results with `qualifier`."""
        return np.asarray(self.qualifiers == qualifier.value)  # NumPy would widen the codes to compare with an enum

    @property
    def is_measured(self) -> Mask:
        return ~(self.has_qualifier(Qualifier.MISSING) | self.has_qualifier(Qualifier.UNREADABLE))

    def estimate(self, share_of_limit: float = 0.5) -> Floats:
        """Return `values` with each non-detect replaced by `share_of_limit` times its limit (0 if it has none)."""
        return np.where(self.has_qualifier(Qualifier.BELOW), np.nan_to_num(self.values) * share_of_limit, self.values)

    def get_bounds(self) -> tuple[Floats, Floats]:
        """Return the lower and upper bound of each result, or NaN where it was not measured."""
        low = self.values.copy()
        high = self.values.copy()
        if self.open_basis.any():
            low[self.open_basis] *= get_basis_factor(_ION_BY_NITROGEN_KEY[self.key], "N")
        is_below = self.has_qualifier(Qualifier.BELOW)
        is_above = self.has_qualifier(Qualifier.ABOVE)
        is_unreadable = self.has_qualifier(Qualifier.UNREADABLE)
        low[is_above] += np.abs(low[is_above]) * _RELATIVE_EPSILON + _ABSOLUTE_EPSILON
        high[is_below & np.isnan(high)] = 0
        low[is_below | is_unreadable] = 0
        high[is_above | is_unreadable] = np.inf
        return low, high


@dataclass(frozen=True)
class ColumnMapping:
    """The interpretation of one heading. `meaning` is an analyte key, a role such as "source", or "" if unrecognised.

    `unit` is the reported unit, or else the assumed one. `parts` are the header cells that make up `heading`.
    """

    heading: str
    meaning: str
    unit: str = ""
    parts: tuple[str, ...] = ()


@dataclass(frozen=True)
class SkippedCells:
    """The `count` cells that were skipped for one `reason`. `cells` lists their ranges, such as C2:D9."""

    reason: str
    count: int
    cells: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Samples:
    """Water analyses in file order, as returned by `read_samples`.

    Missing text is "", and a missing date is NaT. `samples[rows]` takes a slice, row indices or a boolean mask.

    Attributes
    ----------
    name : str
        The file name.
    ids, sources, sites : ndarray of str
        The labels of each sample.
    dates : ndarray of datetime64
        The sampling dates.
    results : dict
        By analyte: its `unit` (mg/L for concentrations), `values` and `qualifiers`.
    fractions : dict
        The (total, dissolved) results of each analyte that has both, and of a metal measured only as dissolved.
    columns : tuple
        How each heading was interpreted.
    notes : tuple of Finding
        The assumptions made, and each cell that could not be parsed.
    set_aside : tuple
        The skipped cells, grouped by reason.
    places : ndarray of str or None
        The address in the file at which each sample begins.
    particulars : dict
        Optional metadata as text, by role: mine, district, panel, coordinates, stage, round and remark.
    unread : dict
        The cells that could not be parsed, by analyte or under "date".
    unread_columns : dict
        The cells under each unrecognised heading. "?" stands for a cell whose text was not retained.
    entry_order : ndarray or None
        For samples from several tables, as in a mine file: each sample's table number and its position in that table.
    other_sites : tuple of Samples
        After a selection of sites, the omitted rows, whose flows and water levels still count toward alarms.
    qualified_ids : ndarray of str
        Each id, followed by any treatment stage and sampling round.
    names : ndarray of str
        Each qualified id, followed by its address in the file if it is not unique.
    has_sources, has_sites, has_dates : bool
        Whether any sample has one.
    date_unit : str
        The date resolution: "Y" if the file gives only years, "M" if only months, and otherwise "D".
    simulated : bool
        Whether the file declares its data simulated.

    Examples
    --------
    >>> import minewater as mw
    >>> samples = mw.simulated_samples("inrush")
    >>> samples[:2].ids.tolist()
    ['SIM-N1', 'SIM-N2']
    """

    name: str
    ids: Strings
    sources: Strings
    sites: Strings
    dates: Dates
    results: Mapping[str, Results]
    fractions: Mapping[str, tuple[Results, Results]] = field(default_factory=dict)
    columns: tuple[ColumnMapping, ...] = ()
    notes: tuple[Finding, ...] = ()
    set_aside: tuple[SkippedCells, ...] = ()
    places: Strings | None = None
    particulars: Mapping[str, Strings] = field(default_factory=dict)
    unread: Mapping[str, Strings] = field(default_factory=dict)
    unread_columns: Mapping[str, Strings] = field(default_factory=dict)
    entry_order: Ints | None = None
    other_sites: tuple[Samples, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} in {self.name}"]
        if self.simulated:
            parts.append("simulated")
        for role, texts in (("sources", self.sources), ("sites", self.sites)):
            if unique_labels := set(texts.tolist()) - {""}:
                parts.append(f"{role}: {len(unique_labels):,}")
        if self.has_dates:
            days = self.dates[~np.isnat(self.dates)].astype("datetime64[D]")
            parts.append(f"{days.min()} to {days.max()}")
        keys = list(self.results)
        if len(keys) > _MAX_REPR_ANALYTES:
            keys[_MAX_REPR_ANALYTES:] = [f"and {len(keys) - _MAX_REPR_ANALYTES} more"]
        parts += [", ".join(keys), f"notes: {len(self.notes)}"]
        return f"<Samples: {'; '.join(parts)}>"

    def __getitem__(self, rows: slice | Ints | Mask) -> Samples:
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise make_type_error("rows", rows, "python.rows")
        results = {key: column[rows] for key, column in self.results.items()}
        fractions = {key: (total[rows], dissolved[rows]) for key, (total, dissolved) in self.fractions.items()}
        return replace(
            self,
            ids=self.ids[rows],
            sources=self.sources[rows],
            sites=self.sites[rows],
            dates=self.dates[rows],
            results=results,
            fractions=fractions,
            places=None if self.places is None else self.places[rows],
            particulars={role: texts[rows] for role, texts in self.particulars.items()},
            unread={key: texts[rows] for key, texts in self.unread.items()},
            unread_columns={heading: texts[rows] for heading, texts in self.unread_columns.items()},
            entry_order=None if self.entry_order is None else self.entry_order[rows],
        )

    @cached_property
    def qualified_ids(self) -> Strings:
        """Each id, followed by any treatment stage and sampling round."""
        return append_labels(append_labels(self.ids, self.particular("stage")), self.particular("round"))

    @cached_property
    def names(self) -> Strings:
        """Each qualified id, followed by its address in the file if it is not unique."""
        ids = self.qualified_ids
        _, id_indices = factorize_strings(ids)
        is_duplicate = np.bincount(id_indices)[id_indices] > 1
        if self.places is None or not is_duplicate.any():
            return ids
        return np.where(is_duplicate, ids + " (" + self.places + ")", ids)

    def particular(self, role: str) -> Strings:
        """Return one metadata column as text.

        Parameters
        ----------
        role : str
            "mine", "district", "panel", "stage" (inlet or outlet), "round", "remark" or a coordinate.

        Returns
        -------
        ndarray of str
            "" where the value is missing.

        Examples
        --------
        >>> import minewater as mw
        >>> mw.simulated_samples("inrush").particular("mine").tolist()
        ['', '', '']
        """
        return self.particulars.get(role, self._empty_texts)

    @cached_property
    def _empty_texts(self) -> Strings:
        return np.zeros(len(self), STRING_DTYPE)

    def coordinate(self, role: str) -> Floats:
        """Return one coordinate of each sample.

        Parameters
        ----------
        role : {"x", "y", "longitude", "latitude"}
            Longitude and latitude are in degrees, and x and y in the file's unit.

        Returns
        -------
        ndarray
            NaN where the coordinate is missing.

        Examples
        --------
        >>> import minewater as mw
        >>> print(mw.simulated_samples("inrush").coordinate("x"))
        [nan nan nan]
        """
        texts = self.particular(role)
        return np.asarray(np.where(texts == "", "nan", texts).astype(float))

    def without_place(self) -> Samples:
        """Return a copy without the mine, district, panel and coordinates.

        Returns
        -------
        Samples

        Examples
        --------
        >>> import minewater as mw
        >>> mw.simulated_samples("inrush").without_place().particulars
        {}
        """
        return replace(
            self, particulars={role: texts for role, texts in self.particulars.items() if role not in LOCATION_ROLES}
        )

    def title(self, row: int) -> str:
        """Return a sample's display title: its id, any stage and round, its site and its date.

        Parameters
        ----------
        row : int
            The sample's zero-based index.

        Returns
        -------
        str

        Examples
        --------
        >>> import minewater as mw
        >>> mw.simulated_samples("monitoring").title(0)
        'SIM-T1 · F3102 · 2025-03-01'
        """
        site = "" if self.sites[row] == self.ids[row] else self.sites[row]
        labels = (self.qualified_ids[row], site, *self.date_texts(slice(row, row + 1)))
        return " · ".join(dict.fromkeys(filter(None, labels)))

    def date_texts(self, rows: slice = slice(None)) -> list[str | None]:
        """Return the dates in ISO 8601 format, with the time of day where the file gave one.

        Parameters
        ----------
        rows : slice
            The samples to include. By default, all.

        Returns
        -------
        list of str or None

        Examples
        --------
        >>> import minewater as mw
        >>> mw.simulated_samples("monitoring").date_texts(slice(2))
        ['2025-03-01', '2025-03-15']
        """
        timestamps = self.dates[rows].astype("datetime64[s]").tolist()
        texts = {timestamp: format_timestamp(timestamp) for timestamp in set(timestamps)}
        return [texts[timestamp] for timestamp in timestamps]

    @cached_property
    def has_sources(self) -> bool:
        return bool((self.sources != "").any())

    @cached_property
    def has_sites(self) -> bool:
        return bool((self.sites != "").any())

    @cached_property
    def has_dates(self) -> bool:
        return not np.isnat(self.dates).all()

    @cached_property
    def date_unit(self) -> str:
        """The date resolution: "Y" if the file gives only years, "M" if only months, and otherwise "D"."""
        dates = self.dates[~np.isnat(self.dates)]
        return next((unit for unit in "YM" if (dates.astype(f"datetime64[{unit}]") == dates).all()), "D")

    @property
    def simulated(self) -> bool:
        return any(note.code == SIMULATED_DATA_CODE for note in self.notes)

    def estimate(self, key: str, share_of_limit: float = 0.5) -> Floats:
        """Return one value of an analyte for each sample, with a substitute for each non-detect.

        Parameters
        ----------
        key : str
            An analyte, such as "SO4".
        share_of_limit : float
            The fraction of its detection limit that replaces a non-detect, from 0 to 1.

        Returns
        -------
        ndarray
            In the analyte's unit, which is mg/L for concentrations. NaN where it was not measured.

        Examples
        --------
        >>> import minewater as mw
        >>> mw.simulated_samples("inrush").estimate("SO4").shape
        (3,)
        """
        return self.results[key].estimate(share_of_limit) if key in self.results else np.full(len(self), np.nan)

    def analytes_beside(self, used: Collection[str]) -> list[str]:
        """Return the keys of the analytes that are neither in `used` nor a component of one in `used`.

        Parameters
        ----------
        used : list of str
            Analyte keys, such as "Na+K", whose components are Na and K.

        Returns
        -------
        list of str

        Examples
        --------
        >>> import minewater as mw
        >>> mw.simulated_samples("inrush").analytes_beside(["Na+K", "Ca", "Mg"])
        ['Cl', 'SO4', 'HCO3']
        """
        components = [component for key in used for component in _COMPONENTS_BY_KEY.get(key, ())]
        return [key for key in self.results if key not in used and key not in components]

    def to_frame(self, qualifiers: bool = False) -> DataFrame:
        """Return a row for each sample: `sample`, its other labels, then the analytes.

        The other labels are `source`, `site`, `date`, `stage`, `round`, the location and `remark`, if present.

        A non-detect is replaced by half its limit, and a major ion such as ">500" by NaN. An analyte with any
        such result is followed by its qualifier ("<", ">" or "?" for unreadable) and its detection limit, so that
        reading the frame restores the same samples.

        Parameters
        ----------
        qualifiers : bool
            If true, censored results keep their limits instead, and every analyte is followed by its qualifier.

        Returns
        -------
        DataFrame
            Concentrations are in mg/L. `attrs["units"]` has the unit of each analyte.

        Examples
        --------
        >>> import minewater as mw
        >>> mw.simulated_samples("inrush").to_frame().columns.tolist()
        ['sample', 'Na+K', 'Ca', 'Mg', 'Cl', 'SO4', 'HCO3']
        """
        return _build_frame(self, validate_bool(qualifiers, "qualifiers"))


def format_timestamp(timestamp: datetime | None) -> str | None:
    """Return `timestamp` in ISO 8601 format, omitting zero seconds and a time of midnight."""
    if timestamp is None:
        return None
    if timestamp.second:
        return timestamp.isoformat(" ")
    return timestamp.isoformat(" ", "minutes").removesuffix(" 00:00")
