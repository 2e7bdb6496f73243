"""Resolve the paths and options of a plan, for the command line and the API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from minewater.core.diagnostics import Finding, InputError
from minewater.core.storage import File
from minewater.io.parsing.normalization import make_label_key
from minewater.jobs.inputs import InputLoader, TableSource, reject_options
from minewater.jobs.plan import ReusePlan
from minewater.jobs.project_plan import PlanInputs, load_plan_inputs, load_stream_samples
from minewater.reuse.plan_inputs import Demand, Stream
from minewater.reuse.plan_tables import parse_flow, read_demands, read_streams, read_treatments


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """The options of `minewater plan`. Each of `flows` is (stream, flow), where the stream may be ""."""

    demands: File | None = None
    standards: Sequence[str] = ()
    streams: File | None = None
    flows: Sequence[tuple[str, str]] = ()
    treatments: File | None = None
    no_treatment: bool = False
    discharge: Sequence[str] = ()
    period: str | None = None


def run_plan_request(loader: InputLoader, file: TableSource, request: PlanRequest) -> ReusePlan:
    """Return the plan for `file`. A mine file supplies each input that `request` does not give."""
    if request.no_treatment and request.treatments:
        reject_options(["no_treatment", "treatments"], "plan.exclusive_options")
    project, snapshot = loader.open_data_project(file) or (None, None)
    inputs = load_plan_inputs(project, snapshot, snapshot.config.reuse) if project and snapshot else PlanInputs()
    if not (request.demands or request.standards or request.discharge or inputs.demands or inputs.discharge):
        raise InputError("plan.no_demands")
    notes: list[Finding] = []

    def read_table[T](table: File | None, read: Callable[[File], tuple[list[T], list[Finding]]]) -> list[T]:
        entries, table_notes = read(table) if table else ([], [])
        notes.extend(table_notes)
        return entries

    demands = read_table(request.demands, read_demands)
    if request.standards:
        names = [Path(name).stem if name.lower().endswith(".toml") else name for name in request.standards]
        demands.append(Demand(" + ".join(names), None, ";".join(request.standards), is_unnamed=True))
    if request.demands or request.standards:
        # A question about ratios alone needs no flows, which a stored discharge standard would require.
        inputs = replace(inputs, demands=demands, discharge=inputs.discharge if request.demands else "")
    if request.streams:
        inputs = replace(inputs, streams=read_table(request.streams, read_streams), only_listed=False)
    if request.treatments or request.no_treatment:
        inputs = replace(inputs, treatments=read_table(request.treatments, read_treatments))
    if request.demands or request.standards or request.discharge:
        inputs = replace(inputs, permits=loader.load_standards(file, ())[0])
    inputs = replace(
        inputs,
        streams=_add_flows(inputs.streams, request.flows),
        discharge=";".join(request.discharge) or inputs.discharge,
        period=request.period or inputs.period,
    )
    result = inputs.compute_plan(
        load_stream_samples(snapshot) if snapshot and inputs.streams else loader.load_quality_samples(file)
    )
    return replace(result, notes=(*notes, *result.notes), mine=Path(snapshot.name).stem if snapshot else result.mine)


def _add_flows(streams: Sequence[Stream], flows: Sequence[tuple[str, str]]) -> list[Stream]:
    """Return `streams` with `flows`, each of which replaces the flow of the stream with its name."""
    remaining = {make_label_key(stream.name): stream for stream in streams}
    changed = [
        replace(remaining.pop(make_label_key(name), Stream(name.strip())), flow=parse_flow(text))
        for name, text in flows
    ]
    return [*(stream for stream in streams if make_label_key(stream.name) in remaining), *changed]
