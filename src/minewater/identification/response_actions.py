"""Select the recommended response actions for a classification, from the bundled file or the user's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files

from minewater.core.diagnostics import InputError
from minewater.core.schema import stored_record
from minewater.core.storage import File, FileFormat, Upload, load_file, parse_toml
from minewater.identification.classification import SourceVerdict
from minewater.identification.knowledge import resolve_source_names
from minewater.identification.uncertainty.hazard_levels import HAZARD_LEVELS
from minewater.io.parsing.normalization import make_label_key

ACTIONS_FILE_KIND = FileFormat("minewater next steps")


@stored_record()
@dataclass(frozen=True)
class SourceActions:
    """The actions for one hazardous source. A level that is None uses the general actions."""

    indicated: tuple[str, ...] | None = None
    possible: tuple[str, ...] | None = None
    unlikely: tuple[str, ...] | None = None


@stored_record(indicators="signs")
@dataclass(frozen=True)
class ResponseActions:
    """The actions for each hazard level, for hazard indicators, and for abstention."""

    indicated: tuple[str, ...]
    possible: tuple[str, ...]
    unlikely: tuple[str, ...]
    indicators: tuple[str, ...] = ()
    no_verdict: tuple[str, ...] = ()
    sources: dict[str, SourceActions] = field(default_factory=dict)

    def resolve_sources(self, hazardous: tuple[str, ...]) -> ResponseActions:
        """Return a copy with `sources` spelled as in `hazardous`. Any other source raises `InputError`."""
        if unknown_sources := [
            name for name in self.sources if make_label_key(name) not in map(make_label_key, hazardous)
        ]:
            raise InputError("error.steps_source", name=unknown_sources[0], sources=list(hazardous))
        names = resolve_source_names(hazardous, self.sources, "sources")
        return replace(self, sources=dict(zip(names, self.sources.values(), strict=True)))


@dataclass(frozen=True)
class Recommendation:
    """The actions for `sources`. `trigger` is a hazard level, "signs", "unclassified" or "no_verdict"."""

    trigger: str
    sources: tuple[str, ...]
    actions: tuple[str, ...]


def read_actions(file: File) -> ResponseActions:
    return parse_toml(load_file(file), ACTIONS_FILE_KIND, ResponseActions)


def load_bundled_actions_file(language: str) -> Upload:
    return Upload("next-steps.toml", files(__package__).joinpath(f"steps.{language}.toml").read_bytes())


@cache
def load_bundled_actions(language: str) -> ResponseActions:
    return read_actions(load_bundled_actions_file(language))


def select_recommendations(
    actions: ResponseActions, verdict: SourceVerdict, alarm_sources: Sequence[str] = ()
) -> list[Recommendation]:
    """Return the recommendations for `verdict`, most severe first.

    A hazard alarm can name an aquifer that the ledger lacks, and for which `verdict` therefore has no level. Any such
    member of `alarm_sources` gets the actions for an indicated source. A gauge reading gets only those of its alarm.
    Unclassified candidates get the actions for a possible hazard instead of those for an unlikely one.
    """
    recommendations = [Recommendation("signs", (), actions.indicators)] if verdict.signs else []
    levels = {name: hazard.level for name, hazard in verdict.hazards.items()}
    for name in alarm_sources:
        levels.setdefault(name, "indicated")
    for level in ("indicated",) if verdict.is_gauge else HAZARD_LEVELS:
        if level == "unlikely" and verdict.unclassified:
            recommendations.append(Recommendation("unclassified", verdict.unclassified, actions.possible))
        else:
            sources = [name for name in levels if levels[name] == level]
            recommendations += select_level_recommendations(actions, level, sources)
    if verdict.no_verdict:
        recommendations.append(Recommendation("no_verdict", (), actions.no_verdict))
    return [recommendation for recommendation in recommendations if recommendation.actions]


def select_level_recommendations(actions: ResponseActions, level: str, sources: Sequence[str]) -> list[Recommendation]:
    """Return the actions for `sources` at the hazard `level`, with the sources that share them grouped."""
    sources_by_actions: dict[tuple[str, ...], list[str]] = {}
    for name in sources:
        override = getattr(actions.sources.get(name, SourceActions()), level)
        sources_by_actions.setdefault(getattr(actions, level) if override is None else override, []).append(name)
    return [Recommendation(level, tuple(names), texts) for texts, names in sources_by_actions.items()]
