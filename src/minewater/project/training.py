"""Prepare a project's ledger, train its model, and cache the model in the project file by fingerprint."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version

from minewater.brb.expert_rules import ExpertRule
from minewater.core.diagnostics import InputError, make_finding
from minewater.core.storage import Upload
from minewater.identification.knowledge import Knowledge
from minewater.identification.labels import HazardFlags
from minewater.identification.ledger import Ledger, prepare_ledger
from minewater.identification.model import MODEL_FILE_KIND, SourceModel, load_model, train_model
from minewater.io.parsing.normalization import make_label_key
from minewater.project import database as db
from minewater.project.config import DROPPED
from minewater.project.history import ModelMetrics
from minewater.project.serialization import to_json
from minewater.project.snapshot import ProjectSnapshot
from minewater.project.store import ProjectFile
from minewater.samples.metadata import LOCATION_ROLES

TrainFunction = Callable[[Ledger, str], SourceModel]


def build_ledger(
    snapshot: ProjectSnapshot, inputs: Sequence[str] = (), extra: Knowledge | None = None, use_location: bool = True
) -> Ledger:
    """Return the project's ledger, prepared for training.

    `inputs` and `extra` extend the configuration for this call.
    """
    extra = drop_applied_mappings(extra or Knowledge(), snapshot)
    config = snapshot.config
    samples = snapshot.get_samples("ledger")
    if not use_location:
        samples = samples.without_place()
    notes = []
    if missing_inputs := [key for key in config.inputs if key not in samples.results]:
        notes.append(make_finding("mine.inputs_lost", analytes=missing_inputs))
    available_inputs = [key for key in config.inputs if key not in missing_inputs]
    ledger = prepare_ledger(samples, [*available_inputs, *inputs], replace(extra, hazardous=None))

    # Skip a rule, without failing, while a source that it names has no usable sample.
    rules = [rule for rule in config.all_rules if not list_absent_sources(rule, ledger.sources)]
    if len(rules) < len(config.all_rules):
        absent = {name for rule in config.all_rules for name in list_absent_sources(rule, ledger.sources)}
        notes.append(make_finding("mine.rules_waiting", sources=sorted(absent)))
    knowledge = replace(
        ledger.knowledge,
        rules=(*rules, *(rule for rule in ledger.knowledge.rules if rule not in rules)),
        references=config.knowledge.references | extra.references,
        indicator_overrides=config.knowledge.indicator_overrides | extra.indicator_overrides,
    )
    hazard_flags = _build_hazard_flags(snapshot, extra, ledger.sources)
    return replace(ledger, knowledge=knowledge, hazard_flags=hazard_flags, notes=(*ledger.notes, *notes))


def list_absent_sources(rule: ExpertRule, trained_sources: Sequence[str]) -> list[str]:
    """Return the sources of `rule` that are not in `trained_sources`. The rule is in force only if there are none."""
    return [name for name in rule.then if name not in trained_sources]


def drop_applied_mappings(knowledge: Knowledge, snapshot: ProjectSnapshot) -> Knowledge:
    """Return `knowledge` without the label merges and drops that the project has already applied."""
    resolve_label = snapshot.config.resolve_label
    merge = {
        name: tuple(label for label in labels if resolve_label(label) not in (name, DROPPED))
        for name, labels in knowledge.merge.items()
    }
    ignore = tuple(label for label in knowledge.ignore if resolve_label(label) != DROPPED)
    return replace(knowledge, merge=merge, ignore=ignore)


def _build_hazard_flags(snapshot: ProjectSnapshot, extra: Knowledge, sources: Sequence[str]) -> HazardFlags:
    names = extra.map_labels(set(snapshot.get_samples("ledger").sources.tolist()))
    labels_by_source: dict[str, list[str]] = {source: [] for source in sources}
    for source, name in names.items():
        if name in labels_by_source:
            labels_by_source[name] += [source, *snapshot.labels_by_source.get(source, ())]
    hazard_flags = snapshot.build_hazard_flags(labels_by_source).with_listed(extra.hazardous, sources)
    if extra.hazardous:
        return hazard_flags.with_misspellings(item for item in snapshot.misspellings if item.label in sources)
    return hazard_flags


@dataclass(frozen=True, eq=False)
class ProjectModel:
    """A model and its serialised `content`, which may have outdated hazard flags. A saved model has no `ledger`."""

    model: SourceModel
    content: bytes
    ledger: Ledger | None


class ModelTrainer:
    """Trains one model at a time, and caches the latest in memory and in the project file."""

    def __init__(self, project: ProjectFile) -> None:
        self.project = project
        self.lock = threading.RLock()
        self._cached: tuple[str, SourceModel, bytes] | None = None

    def get_model(self, snapshot: ProjectSnapshot, train: TrainFunction = train_model) -> ProjectModel:
        """Return the model for `snapshot`: its saved model, a cached model, or a new one from `train`."""
        if saved_model := snapshot.saved_model:
            upload = self.project.read_attachment(saved_model)
            return ProjectModel(apply_hazard_flags(load_model(upload), snapshot), upload.content, None)
        ledger = build_ledger(snapshot)
        fingerprint = compute_fingerprint(ledger, snapshot.config.method)
        with self.lock:
            if self._cached is None or self._cached[0] != fingerprint:
                self._cached = (
                    fingerprint,
                    *(
                        self._read_model(fingerprint)
                        or self._store_model(fingerprint, train(ledger, snapshot.config.method))
                    ),
                )
            _, model, content = self._cached
        return ProjectModel(replace(model, hazard_flags=ledger.hazard_flags), content, ledger)

    def load_cached_model(self, ledger: Ledger, method: str) -> SourceModel | None:
        """Return the model in the file if it was trained on `ledger` with `method`, or None. Nothing is written."""
        cached = self._read_model(compute_fingerprint(ledger, method))
        return None if cached is None else replace(cached[0], hazard_flags=ledger.hazard_flags)

    def _read_model(self, fingerprint: str) -> tuple[SourceModel, bytes] | None:
        with self.project.open_transaction() as database:
            row = database.execute("SELECT content FROM model WHERE fingerprint = ?", [fingerprint]).fetchone()
            if row is None:
                return None
            content = db.decompress_blob(row[0])
        return load_model(Upload(self.project.path.name, content)), content

    def _store_model(self, fingerprint: str, model: SourceModel) -> tuple[SourceModel, bytes]:
        content = model.to_json()
        self._try_write(
            ("DELETE FROM model", []), ("INSERT INTO model VALUES (?, ?)", [fingerprint, db.compress_blob(content)])
        )
        return model, content

    def save_metrics(self, snapshot: ProjectSnapshot, metrics: ModelMetrics) -> None:
        update = "UPDATE changes SET standing = ? WHERE revision = ?"
        self._try_write((update, [to_json(metrics), snapshot.revision]))

    def _try_write(self, *statements: tuple[str, list[object]]) -> None:
        """Execute `statements`, ignoring failure.

        The data can be recomputed, so a full disk must not block a result.
        """
        with suppress(InputError), self.project.open_transaction(writing=True) as database:
            for statement, values in statements:
                database.execute(statement, values)


def apply_hazard_flags(model: SourceModel, snapshot: ProjectSnapshot) -> SourceModel:
    """Return a stored `model` with the hazard flags of `snapshot`."""
    if snapshot.list_numbers("ledger"):
        labels_by_source = {source: snapshot.labels_by_source.get(source, []) for source in model.sources}
        return replace(model, hazard_flags=snapshot.build_hazard_flags(labels_by_source))
    if not snapshot.config.hazard_overrides:
        return model
    hazardous = [
        name
        for name in model.sources
        if snapshot.config.hazard_overrides.get(make_label_key(name), name in model.hazardous)
    ]
    unclassified = [name for name in model.unclassified if make_label_key(name) not in snapshot.config.hazard_overrides]
    return replace(model, hazard_flags=HazardFlags(tuple(hazardous), model.hazard_flags.inferred, tuple(unclassified)))


def compute_fingerprint(ledger: Ledger, method: str) -> str:
    """Return the SHA-256 of all training inputs. Hazard flags are applied after training, so they are excluded."""
    samples = ledger.samples
    labels = [
        texts.tolist()
        for texts in (samples.ids, samples.sites, samples.dates, *map(samples.particular, LOCATION_ROLES))
    ]
    settings = [version("minewater"), MODEL_FILE_KIND.version, method, ledger.inputs, samples.name, samples.simulated]
    digest = hashlib.sha256(repr([settings, to_json(ledger.knowledge), ledger.compute_fingerprint(), labels]).encode())
    for key, results in samples.results.items():
        digest.update(key.encode() + results.values.tobytes() + results.qualifiers.tobytes())
    return digest.hexdigest()
