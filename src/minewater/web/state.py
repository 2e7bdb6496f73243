"""Process-wide caches. All persistent data is in the project files."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from markupsafe import Markup

from minewater.brb.methods import get_method
from minewater.core.diagnostics import Finding
from minewater.core.storage import Upload
from minewater.identification.ledger import Ledger
from minewater.identification.model import SourceModel, train_model
from minewater.io.options import ReadOptions
from minewater.jobs.ledger import ImportOutcome, RetrainingResult, retrain_model
from minewater.project.config import ScoreConfig
from minewater.project.directory import ProjectDirectory
from minewater.project.identification_records import IdentificationRecord
from minewater.project.snapshot import ProjectSnapshot
from minewater.project.store import ProjectFile
from minewater.project.training import ModelTrainer
from minewater.report.blocks import Block, Picture
from minewater.report.html import render_fragment
from minewater.web.security import AccessKeys
from minewater.web.tasks import Task, TaskRegistry


class BoundedCache[T](dict[str, T]):
    """A first-in, first-out cache of at most `MAX_SIZE` items."""

    MAX_SIZE = 16

    def add_item(self, key: str, item: T) -> None:
        self[key] = item
        for expired_key in list(self)[: -self.MAX_SIZE]:
            self.pop(expired_key, None)


@dataclass(frozen=True)
class Draft:
    """An uploaded table that is previewed before use.

    `purpose` is a dataset kind or "identify". If `identity` is None, the import creates the project `project_name`.
    `template_notes` say which stored corrections are in `options`. In a batch import, `queue` has the files that
    follow this one, and `outcomes` the results of those before it.
    """

    upload: Upload
    options: ReadOptions
    purpose: str
    project_name: str
    identity: str | None = None
    first_cells: dict[str, str] = field(default_factory=dict)
    rule_out: tuple[str, ...] = ()
    template_notes: tuple[Finding, ...] = ()
    queue: tuple[Upload, ...] = ()
    outcomes: tuple[ImportOutcome, ...] = ()


@dataclass(frozen=True)
class LazyFigure:
    """A figure that is rendered on its first request, so that no page waits for it."""

    picture: Picture

    @cached_property
    def svg(self) -> bytes:
        from minewater.report.figures.canvas import render_figure

        return render_figure(self.picture.draw, "svg")


@dataclass(frozen=True)
class RenderedFragment:
    """Blocks as HTML. The URLs of its `figures` are valid while the fragment is referenced."""

    html: Markup
    figures: tuple[LazyFigure, ...]


@dataclass
class ScoreTrainingRequest:
    """A project's latest request to train the score network. `submit` returns `task`, or restarts it if discarded."""

    config: ScoreConfig
    submit: Callable[[], Task[bool]]
    task: Task[bool]


class OpenProject:
    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.file = ProjectFile(path)
        self.learner = ModelTrainer(self.file)
        self.score_training: ScoreTrainingRequest | None = None


class AppState:
    """State shared by all requests. If `language` is None, each browser selects its own."""

    def __init__(self, directory: ProjectDirectory, keys: AccessKeys, language: str | None = None) -> None:
        self.directory = directory
        self.keys = keys
        self.language = language
        self.path_prefix = f"/{directory.load_url_token()}"
        self.tasks = TaskRegistry()
        self.drafts = BoundedCache[Draft]()
        self.batch_outcomes = BoundedCache[tuple[ImportOutcome, ...]]()
        self.unsaved_records = BoundedCache[tuple[IdentificationRecord, Upload | None]]()
        self.figures: WeakValueDictionary[str, LazyFigure] = WeakValueDictionary()
        self.form_lock = asyncio.Lock()
        self.last_submission: tuple[object, float, str] = (None, 0.0, "")  # fingerprint, monotonic time, redirect URL
        self._projects: dict[str, OpenProject] = {}
        self._projects_lock = threading.Lock()

    def open_project(self, name: str) -> OpenProject:
        path = self.directory.get_path(name)
        with self._projects_lock:
            return self._projects.setdefault(name, OpenProject(name, path))

    def delete_project(self, name: str) -> None:
        self.directory.delete_project(name)
        self._projects.pop(name, None)
        self.tasks.discard_tasks(Task.done)

    def wait_for_model(self, project: OpenProject, snapshot: ProjectSnapshot) -> RetrainingResult:
        """Block until the model of `snapshot` is trained, even if `project` has changed since."""
        return self.start_training(project, snapshot, is_awaited=True).result()

    def start_training(
        self, project: OpenProject, snapshot: ProjectSnapshot, is_awaited: bool = False
    ) -> Task[RetrainingResult]:
        """Return the task that trains the model of `snapshot`. Unless awaited, an outdated snapshot is skipped."""

        def run_training(task: Task[RetrainingResult]) -> RetrainingResult:
            def fit_model(ledger: Ledger, method: str) -> SourceModel:
                if not get_method(method).is_slow:
                    return train_model(ledger, method)
                model: SourceModel = task.run_in_subprocess(_train_in_worker, ledger, method)
                return model

            with project.learner.lock:
                if not task.is_awaited and project.file.read_snapshot().revision != snapshot.revision:
                    # `is_awaited` may be set concurrently until the task has left the registry.
                    self.tasks.discard_tasks(lambda other: other is task and not task.is_awaited)
                    if not task.is_awaited:
                        return RetrainingResult(None, None, ())
                return retrain_model(project.learner, snapshot, fit_model)

        return self.tasks.submit_task(("model", project.name, snapshot.revision), run_training, is_awaited)

    def render_fragment(self, blocks: Sequence[Block]) -> RenderedFragment:
        figures = []

        def register_figure(picture: Picture) -> str:
            token = secrets.token_hex(8)
            figures.append(LazyFigure(picture))
            self.figures[token] = figures[-1]
            return f"{self.path_prefix}/figure/{token}.svg"

        return RenderedFragment(render_fragment(blocks, register_figure), tuple(figures))


def _train_in_worker(ledger: Ledger, method: str, report_progress: object) -> SourceModel:
    return train_model(ledger, method)
