"""Plan the reuse from the streams, demands and treatments that a mine file stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from minewater.core.diagnostics import InputError
from minewater.core.storage import File
from minewater.jobs.plan import ReusePlan, list_stream_names, plan_reuse
from minewater.monitoring.periods import parse_period
from minewater.project.analysis import DatasetKind
from minewater.project.config_edits import get_permit_name
from minewater.project.reuse_config import ReuseConfig, StoredDemand, StoredStream, join_standards
from minewater.project.snapshot import ProjectSnapshot
from minewater.project.store import ProjectFile
from minewater.reuse.plan_inputs import Demand, Stream, Treatment
from minewater.reuse.trains import is_existing_plant
from minewater.samples.table import Samples


@dataclass(frozen=True)
class PlanInputs:
    """The arguments of `plan_reuse` other than the analyses. `period` is text for `parse_period`, or ""."""

    demands: Sequence[Demand] = ()
    streams: Sequence[Stream] = ()
    treatments: Sequence[Treatment] | None = None
    discharge: str = ""
    period: str = ""
    permits: Sequence[File] = ()
    only_listed: bool = False

    def compute_plan(self, samples: Samples) -> ReusePlan:
        period = parse_period(self.period) if self.period else None
        days = (period.start, period.end) if period else None
        return plan_reuse(
            samples, self.demands, self.streams, self.treatments, self.discharge, days, self.permits, self.only_listed
        )


def select_stream_dataset(snapshot: ProjectSnapshot) -> DatasetKind:
    """Return the dataset whose sites can be streams: the quality dataset or, if that is empty, the ledger."""
    return "quality" if snapshot.list_numbers("quality") else "ledger"


def load_stream_samples(snapshot: ProjectSnapshot) -> Samples:
    """Return the analyses of the streams. There may be none, as a stream's results can be entered instead."""
    dataset = select_stream_dataset(snapshot)
    return snapshot.get_samples(dataset) if snapshot.list_active_numbers(dataset) else snapshot.select_samples([])


def list_sites(snapshot: ProjectSnapshot) -> list[str]:
    """Return the names under which the project's analyses can be added as streams."""
    samples = load_stream_samples(snapshot)
    return list_stream_names(samples) if len(samples) else []


def load_plan_inputs(project: ProjectFile, snapshot: ProjectSnapshot, config: ReuseConfig) -> PlanInputs:
    """Return `config` as the planner's inputs, with the permits of `snapshot` that it refers to."""
    treatments = None if config.treatments is None else [treatment.to_treatment() for treatment in config.treatments]
    if not config.allows_treatment:
        treatments = list(filter(is_existing_plant, treatments or ()))
    permits = [permit for permit in snapshot.config.permits if get_permit_name(permit) in config.permit_names]
    return PlanInputs(
        demands=[demand.to_demand() for demand in config.demands],
        streams=[stream.to_stream() for stream in config.streams],
        treatments=treatments,
        discharge=join_standards(config.discharge),
        period=config.period,
        permits=list(map(project.read_attachment, permits)),
        only_listed=bool(config.streams),
    )


def plan_project(project: ProjectFile, snapshot: ProjectSnapshot, config: ReuseConfig) -> ReusePlan:
    """Return the plan for `config` on the analyses and permits of `snapshot`."""
    if not config.is_complete:
        raise InputError("reuse_form.nothing_stored", file=snapshot.name)
    result = load_plan_inputs(project, snapshot, config).compute_plan(load_stream_samples(snapshot))
    return replace(result, mine=PurePath(snapshot.name).stem)


def compute_project_ratios(
    project: ProjectFile, snapshot: ProjectSnapshot, stream_names: Sequence[str], demand: StoredDemand
) -> ReusePlan:
    """Return the blend ratios of `stream_names`, stored streams or sites, that meet the limits of `demand`."""
    config = snapshot.config.reuse
    stored = {stream.name: stream for stream in config.streams}
    streams = tuple(replace(stored.get(name, StoredStream(name)), flow=None) for name in stream_names)
    question = replace(
        config, streams=streams, demands=(replace(demand, flow=None),), discharge=(), allows_treatment=True
    )
    return plan_project(project, snapshot, question)
