"""Where mine water comes from, and what it is good for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from minewater.core.diagnostics import Finding, InputError

if TYPE_CHECKING:
    from minewater.api.analyses import check, describe, grade
    from minewater.api.experiments import evaluate, study
    from minewater.api.monitoring_report import quarterly
    from minewater.api.phreeqc import export_phreeqc
    from minewater.api.result import Result
    from minewater.api.reuse_plan import plan
    from minewater.api.scores import score
    from minewater.api.simulated import simulated_samples
    from minewater.api.sources import identify, mix, watch
    from minewater.brb.estimators import BeliefRuleClassifier, BeliefRuleRegressor
    from minewater.brb.evidence import combine_evidence
    from minewater.identification.estimators import MixingModel, SourceClassifier
    from minewater.io.reader import read_samples
    from minewater.network.estimator import QualityRegressor
    from minewater.samples.table import Samples

__version__ = "0.2.0"
__all__ = [
    "BeliefRuleClassifier",
    "BeliefRuleRegressor",
    "Finding",
    "InputError",
    "MixingModel",
    "QualityRegressor",
    "Result",
    "Samples",
    "SourceClassifier",
    "check",
    "combine_evidence",
    "describe",
    "evaluate",
    "export_phreeqc",
    "grade",
    "identify",
    "mix",
    "plan",
    "quarterly",
    "read_samples",
    "score",
    "simulated_samples",
    "study",
    "watch",
]

# Loaded on first use, so that commands do not import scikit-learn. No submodule may share one of these names.
_MODULE_BY_NAME = {
    "BeliefRuleClassifier": "brb.estimators",
    "BeliefRuleRegressor": "brb.estimators",
    "MixingModel": "identification.estimators",
    "QualityRegressor": "network.estimator",
    "Result": "api.result",
    "Samples": "samples.table",
    "SourceClassifier": "identification.estimators",
    "check": "api.analyses",
    "combine_evidence": "brb.evidence",
    "describe": "api.analyses",
    "export_phreeqc": "api.phreeqc",
    "evaluate": "api.experiments",
    "grade": "api.analyses",
    "identify": "api.sources",
    "mix": "api.sources",
    "plan": "api.reuse_plan",
    "quarterly": "api.monitoring_report",
    "read_samples": "io.reader",
    "score": "api.scores",
    "simulated_samples": "api.simulated",
    "study": "api.experiments",
    "watch": "api.sources",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'minewater' has no attribute {name!r}")
    return getattr(import_module(f"minewater.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
