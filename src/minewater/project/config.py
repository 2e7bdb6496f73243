"""The project configuration: everything stored in a project apart from its analyses and history."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from minewater.brb.expert_rules import ExpertRule
from minewater.core.schema import stored_record
from minewater.core.storage import Upload
from minewater.identification.knowledge import Knowledge
from minewater.identification.labels import HazardFlags, is_hazardous_label, is_non_hazardous
from minewater.io.options import ReadOptions
from minewater.io.parsing.headings import is_unit_or_fraction
from minewater.io.parsing.normalization import make_label_key
from minewater.io.templates import SheetLayout
from minewater.monitoring.baseline_windows import BaselinePeriod
from minewater.project.analysis import DatasetKind
from minewater.project.database import compute_digest
from minewater.project.reuse_config import ReuseConfig

DROPPED = ""


@stored_record()
@dataclass(frozen=True)
class Attachment:
    """A file stored in the project. `digest` is the SHA-256 of its content."""

    name: str
    digest: str


def make_attachment(upload: Upload) -> Attachment:
    return Attachment(upload.name, compute_digest(upload.content))


@stored_record(dataset="book")
@dataclass(frozen=True)
class Spreadsheet:
    """The latest version of an imported file and its read options. `columns` are the columns that it filled.

    `layouts` are the conditions under which its corrections by position apply to another file.
    """

    dataset: DatasetKind
    file: Attachment
    options: ReadOptions
    headings: tuple[str, ...]
    simulated: bool = False
    columns: tuple[str, ...] = ()
    layouts: tuple[SheetLayout, ...] = ()

    @cached_property
    def unrecognized_headings(self) -> list[str]:
        """The headings that name no analyte, role or qualifier, for analyses without `unrecognized_cells`."""
        options = self.options
        return [
            heading
            for heading in self.headings
            if not (
                options.resolve_heading(heading).analyte
                or options.resolve_role(heading).name
                or is_unit_or_fraction(heading)
            )
        ]


@stored_record()
@dataclass(frozen=True)
class ScoreConfig:
    """The `target` and `inputs` of the score network. An empty `target` means the built-in score."""

    target: str = ""
    inputs: tuple[str, ...] = ()


@stored_record(hazard_overrides="ticks", response_actions="steps")
@dataclass(frozen=True)
class ProjectConfig:
    """Project settings. `labels` maps a label to its source, and `hazard_overrides` to its flag, both by normalised
    label.

    `knowledge` holds the rules, reference values and hazard indicators of a knowledge file, and `rules` the rules
    entered in the app. `model` is a saved model used instead of a ledger. `uses` is None until the user selects some.
    `score_model` is the score network that was trained with the settings `score`.
    """

    spreadsheets: dict[int, Spreadsheet] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    hazard_overrides: dict[str, bool] = field(default_factory=dict)
    knowledge: Knowledge = field(default_factory=Knowledge)
    rules: tuple[ExpertRule, ...] = ()
    inputs: tuple[str, ...] = ()
    method: str = "default"
    model: Attachment | None = None
    response_actions: Attachment | None = None
    baselines: tuple[BaselinePeriod, ...] = ()
    permits: tuple[Attachment, ...] = ()
    uses: tuple[str, ...] | None = None
    score: ScoreConfig | None = None
    score_model: Attachment | None = None
    reuse: ReuseConfig = field(default_factory=ReuseConfig)

    @property
    def all_rules(self) -> tuple[ExpertRule, ...]:
        return (*self.knowledge.rules, *self.rules)

    def has_imported(self, file: Upload) -> bool:
        """Return whether `file` matches an imported file by name (it may be edited) or content (it may be renamed)."""
        digest = compute_digest(file.content)
        return any(sheet.file.name == file.name or sheet.file.digest == digest for sheet in self.spreadsheets.values())

    def resolve_label(self, label: str) -> str:
        """Return the source that `label` maps to, or `DROPPED`."""
        return self.labels.get(make_label_key(label), label)

    def group_labels(self, labels: Iterable[str]) -> dict[str, list[str]]:
        """Return `labels` grouped by source, with dropped labels under `DROPPED`."""
        labels_by_source: dict[str, list[str]] = {}
        for label in sorted(set(labels) - {""}):
            labels_by_source.setdefault(self.resolve_label(label), []).append(label)
        return labels_by_source

    def is_hazardous(self, label: str) -> bool:
        """Return the hazard override of `label` or, with none, whether its name denotes a hazardous source."""
        return self.hazard_overrides.get(make_label_key(label), is_hazardous_label(label))

    def build_hazard_flags(self, labels_by_source: Mapping[str, Sequence[str]]) -> HazardFlags:
        """Return the hazard flags of the sources. A source is hazardous if any of its labels is."""
        by_name = []
        hazardous = []
        unclassified = []
        for source, labels in sorted(labels_by_source.items()):
            if source == DROPPED:
                continue
            names = (source, *labels)
            if any(map(is_hazardous_label, names)):
                by_name.append(source)
            if any(map(self.is_hazardous, names)):
                hazardous.append(source)
            elif make_label_key(source) not in self.hazard_overrides:
                unflagged = [label for label in labels if make_label_key(label) not in self.hazard_overrides]
                if (unflagged or not labels) and not is_non_hazardous(source, unflagged):
                    unclassified.append(source)
        return HazardFlags(tuple(hazardous) if self.hazard_overrides else None, tuple(by_name), tuple(unclassified))
