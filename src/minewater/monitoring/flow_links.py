"""Link each rise in a face's flow to the boreholes drawn down at the same time, as evidence for their aquifers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from minewater.core.analytes import get_analyte
from minewater.core.arrays import Codes, Dates, Floats, Ints
from minewater.monitoring.aquifers import AquiferBasis
from minewater.monitoring.baseline_windows import Segment
from minewater.monitoring.drawdown import (
    Drawdowns,
    HeadReference,
    detect_drawdowns,
    find_flow_rises,
    fit_head_reference,
    infer_resolution,
)
from minewater.monitoring.gauges import HEAD_PER_UNIT, GaugeRecord, Gauges, to_days
from minewater.monitoring.ion_changes import AlarmLevel
from minewater.monitoring.series import Series
from minewater.samples.table import format_timestamp

type BoreholeStatus = Literal["drawdown", "not_read", "no_reference", "no_drawdown"]

# Scale divisions of a dial gauge (MPa) and of a tape (m).
_SCALE_STEPS = {"water_pressure": (0.05, 0.02, 0.01), "water_level": (0.5, 0.1), "water_depth": (0.5, 0.1)}
_STATUS_ORDER = ("drawdown", "not_read", "no_reference", "no_drawdown")
MIN_SUSPECT_RISE = 2.0  # m
MIN_REPORTED_DECLINE = 0.1  # as a fraction of the drawdown


@dataclass(frozen=True)
class BoreholeEvidence:
    """A borehole's latest reading since a rise in flow began. The field names are JSON keys.

    `before` and `value` are in `unit`. `drawdown` (m) excludes the `decline` (m) expected from the earlier trend.
    `is_confirmed` if the previous reading also showed the drawdown. `aquifers` is empty if they are not known.
    `suspect_value` is a later reading that was disregarded as a probable data-entry error.
    """

    site: str
    aquifers: tuple[str, ...]
    hazards: tuple[str, ...]
    basis: AquiferBasis | None
    analyte: str
    unit: str
    status: BoreholeStatus
    date: str | None = None
    before: float | None = None
    value: float | None = None
    drawdown: float | None = None
    decline: float | None = None
    is_confirmed: bool = False
    suspect_value: float | None = None

    @property
    def may_be_depth(self) -> bool:
        """Whether a positive water level rose as far as a drawdown would, as a depth under the wrong heading does."""
        is_positive_level = self.analyte == "water_level" and (self.before or 0) > 0
        return is_positive_level and (self.drawdown or 0) <= -MIN_SUSPECT_RISE


@dataclass(frozen=True)
class FlowEvidence:
    """A rise in the flow at `site` (m³/h), and its mine's boreholes, most relevant first. The fields are JSON keys."""

    site: str
    since: str
    before: float
    flow: float
    boreholes: tuple[BoreholeEvidence, ...]

    @property
    def drawdowns(self) -> tuple[BoreholeEvidence, ...]:
        return tuple(borehole for borehole in self.boreholes if borehole.status == "drawdown")

    @property
    def aquifers(self) -> tuple[str, ...]:
        """The aquifers with a drawdown: the hazardous ones first, and each group by decreasing drawdown."""
        return tuple(dict.fromkeys([*self.hazards, *(name for one in self.drawdowns for name in one.aquifers)]))

    @property
    def hazards(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for borehole in self.drawdowns for name in borehole.hazards))

    @property
    def level(self) -> AlarmLevel:
        """The least alarm that this evidence requires."""
        if not self.drawdowns:
            return AlarmLevel.NO_BASELINE
        return AlarmLevel.HAZARD if self.hazards else AlarmLevel.CHANGE


@dataclass(frozen=True, eq=False)
class _Response:
    """A borehole's response to one rise in flow. `reference` and `test` are None if it has no earlier reading."""

    borehole: GaugeRecord
    reference: HeadReference | None
    test: Drawdowns | None

    def compute_levels(self, days: Floats) -> Codes:
        """Return the alarm level that the latest reading at each of `days` requires."""
        if self.test is None:
            return np.zeros(len(days), dtype=np.int8)
        counts = np.searchsorted(self.borehole.days[self.test.first :], days, "right")
        level = AlarmLevel.HAZARD if self.borehole.match.hazards else AlarmLevel.CHANGE
        return np.asarray(np.r_[False, self.test.is_drawn_down][counts] * level, dtype=np.int8)

    def describe_reading(self, day: float, onset_day: float) -> BoreholeEvidence | None:
        """Return the evidence of the latest reading on `day`, or None if the borehole has had no reading at all."""
        borehole, reference, test = self.borehole, self.reference, self.test
        index = int(np.searchsorted(borehole.days, day, "right")) - 1
        if index < 0:
            return None
        match = borehole.match
        unit = get_analyte(borehole.key).unit
        evidence = BoreholeEvidence(
            borehole.site, match.aquifers, match.hazards, match.basis, borehole.key, unit, "no_reference"
        )
        evidence = replace(evidence, date=_format_date(borehole.timestamps, index), value=float(borehole.values[index]))
        if reference is None or test is None:
            return evidence
        position = index - test.first
        if position >= 0 and test.is_suspect[position]:
            evidence = replace(evidence, suspect_value=evidence.value)
            index -= 1
            position -= 1
        is_drawn_down = position >= 0 and test.is_drawn_down[position]
        if not is_drawn_down:  # the last reading in the window is the one that counts
            position = int(np.r_[-1, np.flatnonzero(test.is_in_window[: position + 1])][-1])
            if position < 0 or borehole.days[test.first + position] < onset_day:
                return replace(evidence, status="not_read")
            index = test.first + position
        drawdown = float(test.values[position])
        decline = float(reference.level - borehole.heads[index] - drawdown)
        return replace(
            evidence,
            status="drawdown" if is_drawn_down else "no_drawdown",
            date=_format_date(borehole.timestamps, index),
            before=round(reference.level / HEAD_PER_UNIT[borehole.key], 3),
            value=float(borehole.values[index]),
            drawdown=round(drawdown, 2),
            decline=round(decline, 2) if decline > MIN_REPORTED_DECLINE * abs(drawdown) else 0.0,
            is_confirmed=bool(is_drawn_down and position > 0 and test.is_drawn_down[position - 1]),
        )


@dataclass(frozen=True, eq=False)
class Episode:
    """A rise in flow from `baseline`, over the readings `indices` of `face`, with each borehole's response."""

    face: GaugeRecord
    indices: range
    baseline: float
    responses: tuple[_Response, ...]

    @property
    def onset_day(self) -> float:
        return float(self.face.days[self.indices[0]])

    def compute_levels(self, days: Floats) -> Codes:
        return np.asarray(np.max([response.compute_levels(days) for response in self.responses], axis=0))

    def find_flow_index(self, day: float) -> int:
        """Return the index of the latest flow of this episode on `day`."""
        return int(np.clip(np.searchsorted(self.face.days, day, "right") - 1, self.indices[0], self.indices[-1]))

    def describe_evidence(self, day: float, flow_index: int) -> FlowEvidence:
        readings = filter(None, (response.describe_reading(day, self.onset_day) for response in self.responses))
        by_site: dict[str, BoreholeEvidence] = {}  # a borehole may report both its level and its pressure
        for reading in sorted(readings, key=_compute_sort_key):
            by_site.setdefault(reading.site, reading)
        since = _format_date(self.face.timestamps, self.indices[0])
        flow = float(self.face.values[flow_index])
        return FlowEvidence(self.face.site, since, round(self.baseline, 3), flow, tuple(by_site.values()))


def _compute_sort_key(borehole: BoreholeEvidence) -> tuple[int, bool, float, str]:
    return _STATUS_ORDER.index(borehole.status), not borehole.hazards, -(borehole.drawdown or 0), borehole.site


def _format_date(timestamps: Dates, index: int) -> str:
    return format_timestamp(timestamps[index].item()) or ""


@dataclass(frozen=True, eq=False)
class FlowLinks:
    """The least alarm level that flow and head require at each row, and the episodes behind it.

    `face_episodes` has, by row, each active episode of its site with the index of its latest flow. `borehole_episodes`
    has, by row, the episodes to which the drawdown in that row is linked.
    """

    gauges: Gauges
    days: Floats
    levels: Codes
    face_episodes: dict[int, list[tuple[Episode, int]]]
    borehole_episodes: dict[int, list[Episode]]

    def get_face_evidence(self, row: int, include_later: bool = False) -> FlowEvidence | None:
        """Return the most severe evidence on the flow at `row`. `include_later` adds later borehole readings."""
        days = (self.days[row], np.inf) if include_later else (self.days[row],)
        episodes = self.face_episodes.get(row, ())
        candidates = [episode.describe_evidence(day, index) for day in days for episode, index in episodes]
        return max(
            (evidence for evidence in reversed(candidates) if evidence.boreholes),
            key=lambda evidence: evidence.level,
            default=None,
        )

    def has_later_flow(self, row: int) -> bool:
        """Return whether every face that the drawdown at `row` is linked to has been read since."""
        return all(episode.face.days[-1] >= self.days[row] for episode in self.borehole_episodes.get(row, ()))

    def list_borehole_evidence(self, row: int, site: str) -> list[FlowEvidence]:
        """Return the rise at each face that the drawdown at `row` of `site` is linked to, with that borehole alone."""
        by_face = {}
        for episode in self.borehole_episodes.get(row, ()):
            own_responses = tuple(response for response in episode.responses if response.borehole.site == site)
            day = self.days[row]
            evidence = replace(episode, responses=own_responses).describe_evidence(day, episode.find_flow_index(day))
            if evidence.drawdowns:  # a later reading on the same date may have superseded this one
                by_face[evidence.site] = evidence
        return list(by_face.values())


def link_flow_to_heads(
    gauges: Gauges, all_series: Sequence[Series], segments: Sequence[Segment], row_count: int
) -> FlowLinks:
    """Return the links between the flows and boreholes of `gauges`. A new segment accepts the flow at its start."""
    links = FlowLinks(gauges, np.full(row_count, np.nan), np.zeros(row_count, dtype=np.int8), {}, {})
    if not gauges.flows or not gauges.boreholes:
        return links
    for series in all_series:
        links.days[series.rows] = to_days(series.timestamps)
    segment_of_row = np.full(row_count + 1, -1)  # the last entry serves row -1
    for index, segment in enumerate(segments):
        segment_of_row[segment.rows] = index
    for face in gauges.flows:
        boreholes = gauges.list_boreholes(face)
        segment_indices = segment_of_row[face.rows]
        for indices in np.split(np.arange(len(face.rows)), np.flatnonzero(np.diff(segment_indices)) + 1):
            segment_index = segment_indices[indices[0]]
            segment = segments[segment_index] if segment_index >= 0 else Segment(np.zeros(0, dtype=np.int64))
            for episode in _find_episodes(face, indices, segment, boreholes) if boreholes else ():
                end = episode.indices.stop if episode.indices.stop <= indices[-1] else None
                _add_face_rows(links, episode, segment.rows, end)
                _add_borehole_rows(links, episode)
    return links


def _find_episodes(
    face: GaugeRecord, indices: Ints, segment: Segment, boreholes: Sequence[GaugeRecord]
) -> Iterator[Episode]:
    """Yield an episode for each rise among the readings `indices` of `face`, which share `segment`."""
    days = face.days[indices]
    fixed_count = int(np.isin(face.rows[indices], segment.rows[: segment.fixed_count]).sum())
    for rise in find_flow_rises(days, face.values[indices], fixed_count):
        references = [fit_head_reference(one.days, one.heads, days[rise.start], days[rise.onset]) for one in boreholes]
        tested_count = len({one.site for one, reference in zip(boreholes, references, strict=True) if reference})
        responses = []
        for borehole, reference in zip(boreholes, references, strict=True):
            test = None
            if reference:
                steps = infer_resolution(borehole.values, _SCALE_STEPS[borehole.key])
                resolution = steps * abs(HEAD_PER_UNIT[borehole.key])
                test = detect_drawdowns(
                    borehole.days, borehole.heads, reference, days[rise.peaks], tested_count, resolution
                )
            responses.append(_Response(borehole, reference, test))
        offset = int(indices[0])
        yield Episode(face, range(offset + rise.onset, offset + rise.end), rise.baseline, tuple(responses))


def _add_face_rows(links: FlowLinks, episode: Episode, segment_rows: Ints, end: int | None) -> None:
    """Record `episode` at each of `segment_rows` from its onset until the flow reading `end`, if there is one."""
    if not len(segment_rows):
        return
    flow_rows = episode.face.rows
    first = int((segment_rows == flow_rows[episode.indices[0]]).argmax())
    rows = segment_rows[first : None if end is None else int((segment_rows == flow_rows[end]).argmax())]
    links.levels[rows] = np.maximum(links.levels[rows], episode.compute_levels(links.days[rows]))
    flow_indices = episode.indices[0] - 1 + np.isin(rows, flow_rows).cumsum()
    for row, flow_index in zip(rows.tolist(), flow_indices.tolist(), strict=True):
        links.face_episodes.setdefault(row, []).append((episode, flow_index))


def _add_borehole_rows(links: FlowLinks, episode: Episode) -> None:
    """Record `episode` at each drawn-down reading while it lasts.

    Such a reading is a change. It is itself the hazard alarm if the face's latest flow was read too early to be one.
    """
    face = episode.face
    end_day = face.days[episode.indices.stop] if episode.indices.stop < len(face.days) else np.inf
    for response in episode.responses:
        borehole, test = response.borehole, response.test
        if test is None or borehole.site == face.site:
            continue
        days, rows = borehole.days[test.first :], borehole.rows[test.first :]
        is_linked = test.is_drawn_down & (days >= episode.onset_day) & (days < end_day) & (rows >= 0)
        for row in rows[is_linked].tolist():
            links.borehole_episodes.setdefault(row, []).append(episode)
        if (is_new := is_linked & test.is_in_window).any():
            flow_days = face.days[np.searchsorted(face.days, days[is_new], "right") - 1]
            is_first_hazard = (episode.compute_levels(flow_days) < AlarmLevel.HAZARD) & bool(borehole.match.hazards)
            levels = np.where(is_first_hazard, AlarmLevel.HAZARD, AlarmLevel.CHANGE)
            links.levels[rows[is_new]] = np.maximum(links.levels[rows[is_new]], levels)
