"""Select the candidates of a long prediction set that a conclusion counts instead of naming."""

from minewater.identification.classification import SourceVerdict

MAX_NAMED_ALTERNATIVES = 3  # non-hazardous candidates, apart from the most likely source


def find_minor_candidates(verdict: SourceVerdict) -> list[str]:
    """Return the candidates of `verdict` that are counted instead of named, in descending order of belief.

    A hazardous source and the most likely source, with or without the location, are never minor. With more than
    `MAX_NAMED_ALTERNATIVES` other candidates, all are minor except the strongest few that the evidence supports.
    """
    always_named = {verdict.source, verdict.by_chemistry, *verdict.hazards}
    alternatives = [name for name in verdict.candidates if name not in always_named]
    if len(alternatives) <= MAX_NAMED_ALTERNATIVES:
        return []
    supported = [name for name in alternatives if verdict.candidates[name] != "too_few_sites"]
    return [name for name in alternatives if name not in supported[:MAX_NAMED_ALTERNATIVES]]
