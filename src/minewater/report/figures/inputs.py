"""Validate the arguments of the figure functions, and convert them to samples, models and job results."""

import os
from typing import TYPE_CHECKING, Protocol, TypeGuard

from minewater.core.arguments import make_type_error
from minewater.core.diagnostics import InputError
from minewater.core.storage import is_project_file
from minewater.identification.model import SourceModel, load_model
from minewater.io.options import ReadOptions
from minewater.io.reader import read_dataframe, read_samples
from minewater.quality.scoring import ScoreModel
from minewater.samples.table import Samples

if TYPE_CHECKING:
    import pandas as pd

    from minewater.identification.estimators import SourceClassifier

MODEL_SUFFIX = ".json"


class ResultOf[Details](Protocol):
    """Structural type of `minewater.Result`, which this layer may not import."""

    @property
    def details(self) -> Details: ...


type FilePath = str | os.PathLike[str]
type SamplesLike = Samples | FilePath | pd.DataFrame | ResultOf[object]
type ModelLike = SourceModel | SourceClassifier | FilePath | ResultOf[object]
type LedgerLike = SamplesLike | ModelLike | None


def to_job_result[T](value: object, expected_type: type[T], function_name: str) -> T:
    """Return `value`, or its `details`, as `expected_type`. The error cites `function_name` as its producer."""
    details = get_details(value)
    if not isinstance(details, expected_type):
        raise make_type_error("result", details, "python.a_result", function=function_name)
    return details


def to_samples(value: object, name: str = "samples") -> Samples:
    if isinstance(value, str | os.PathLike):
        return _load_project_ledger(value) if is_project_file(value) else read_samples(value)
    samples = value if isinstance(value, Samples) else _get_result_field(value, "samples")
    if isinstance(samples, Samples):
        if len(samples) == 0:
            raise InputError("python.empty", name=name)
        return samples
    import pandas as pd  # slow import that the command line does not need

    if not isinstance(value, pd.DataFrame):
        raise make_type_error(name, value, "python.a_table")
    return read_dataframe(value, ReadOptions(), f"DataFrame “{name}”")


def to_ledger(value: object) -> Samples | SourceModel | None:
    if value is None:
        return None
    is_model_file = isinstance(value, str | os.PathLike) and os.fspath(value).lower().endswith(MODEL_SUFFIX)
    if is_model_file or isinstance(value, SourceModel) or _is_classifier(value):
        return to_source_model(value)
    return to_samples(value, "ledger")


def to_source_model(value: object) -> SourceModel:
    if isinstance(value, SourceModel):
        return value
    if isinstance(value, str | os.PathLike):
        return load_model(value)
    model = value.model_ if _is_classifier(value) else _get_result_field(value, "model")
    if not isinstance(model, SourceModel):
        raise make_type_error("model", value, "python.a_model")
    return model


def to_score_model(value: object) -> ScoreModel:
    if isinstance(value, str | os.PathLike):
        from minewater.jobs.score import open_score_model

        return open_score_model(value).model
    model = value if isinstance(value, ScoreModel) else _get_result_field(value, "model")
    if not isinstance(model, ScoreModel):
        raise make_type_error("model", value, "python.a_score_model")
    return model


def get_details(value: object) -> object:
    # Read `__dict__`, as getattr would return a DataFrame column named "details".
    return getattr(value, "__dict__", {}).get("details", value)


def _get_result_field(result: object, name: str) -> object:
    return getattr(get_details(result), "__dict__", {}).get(name)


def _is_classifier(value: object) -> TypeGuard[SourceClassifier]:
    """Return whether `value` is a `SourceClassifier`, without importing scikit-learn."""
    return hasattr(type(value), "model_")


def _load_project_ledger(path: FilePath) -> Samples:
    from minewater.project.store import ProjectFile

    return ProjectFile(path).read_snapshot().get_samples("ledger")
