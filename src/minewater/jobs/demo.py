"""Run the main jobs on the simulated mine, or save it as a project file."""

from dataclasses import dataclass, replace

from minewater.core.diagnostics import make_finding
from minewater.core.storage import Upload
from minewater.io.reader import read_samples
from minewater.jobs.grade import Grading, grade_samples
from minewater.jobs.identify import Identification, identify_samples, open_ledger, train_from_ledger
from minewater.jobs.ledger import import_spreadsheet
from minewater.jobs.plan import ReusePlan, plan_reuse
from minewater.jobs.reuse_simulation import DISCHARGE_STANDARDS
from minewater.jobs.score import ScoreTraining, train_scores
from minewater.jobs.simulation import ROUTINE_INDICATORS, SimulatedMine
from minewater.jobs.watch import MonitoringResult, detect_changes
from minewater.project.analysis import DatasetKind
from minewater.project.directory import ProjectDirectory
from minewater.project.reuse_config import ReuseConfig, StoredDemand, StoredStream
from minewater.project.snapshot import Change, ProjectSnapshot
from minewater.project.store import ProjectFile
from minewater.quality.standard import get_default_uses
from minewater.reuse.plan_cells import HOURS_PER_DAY
from minewater.reuse.plan_tables import read_demands, read_streams


@dataclass(frozen=True, eq=False)
class DemoResult:
    identification: Identification
    monitoring: MonitoringResult
    grading: Grading
    scoring: ScoreTraining
    reuse: ReusePlan


def run_demo(mine: SimulatedMine, language: str) -> DemoResult:
    training = train_from_ledger(open_ledger(read_samples(mine.ledger)))
    quality = read_samples(mine.quality)
    return DemoResult(
        identify_samples(read_samples(mine.inrush), training),
        detect_changes(read_samples(mine.monitoring), training),
        grade_samples(quality, uses=get_default_uses(language)),
        train_scores(quality, inputs=ROUTINE_INDICATORS),
        plan_reuse(read_samples(mine.streams), read_demands(mine.demands)[0], discharge=";".join(DISCHARGE_STANDARDS)),
    )


def create_demo_project(directory: ProjectDirectory, name: str, mine: SimulatedMine) -> str:
    """Create a project file in `directory` from the simulated `mine`, and return the project's name."""
    uploads: dict[DatasetKind, Upload] = {"ledger": mine.ledger, "monitoring": mine.monitoring, "quality": mine.quality}
    project_name = directory.create_project(name, lambda snapshot: Change(make_finding("change.none")))
    for dataset, upload in uploads.items():
        import_spreadsheet(ProjectFile(directory.get_path(project_name)), upload, dataset)
    ProjectFile(directory.get_path(project_name)).apply_change(lambda snapshot: _add_reuse_inputs(snapshot, mine))
    return project_name


def _add_reuse_inputs(snapshot: ProjectSnapshot, mine: SimulatedMine) -> Change:
    """Return the change that stores the simulated streams and demands, as if they were entered in the forms."""

    def to_daily_flow(flow: float | None) -> float | None:
        return flow and round(flow * HOURS_PER_DAY)

    streams = tuple(
        StoredStream(
            stream.name,
            to_daily_flow(stream.flow),
            "m³/d",
            results={key: f"{value:g}" for key, value in stream.results.items()},
        )
        for stream in read_streams(mine.streams)[0]
    )
    demands = tuple(
        StoredDemand(demand.name, to_daily_flow(demand.flow), "m³/d", (demand.standard,))
        for demand in read_demands(mine.demands)[0]
    )
    config = replace(snapshot.config, reuse=ReuseConfig(streams, demands, discharge=DISCHARGE_STANDARDS))
    return Change(make_finding("change.simulated_reuse"), config=config)
