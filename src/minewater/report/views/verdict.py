"""Format a `SourceVerdict`: hazard indicators and hazardous sources first, then the most likely source."""

from collections.abc import Sequence

from minewater.core.diagnostics import MAX_LISTED_ITEMS, Translator
from minewater.identification.classification import Classifications, Hazard, SourceVerdict
from minewater.identification.minor_candidates import find_minor_candidates
from minewater.identification.model import SourceModel
from minewater.identification.uncertainty.hazard_indicators import resolve_indicators
from minewater.report.blocks import HAZARD_LEVEL_STYLES, Block, Cell, Text

MAX_HAZARD_COLUMNS = 3
_CAUSES_WITHOUT_ODDS = ("alarm", "sign", "no_verdict")  # these override the ions
_IMPUTED_CODE = "sample.estimated"
_INDICATOR_INTERPRETATIONS = dict.fromkeys(("sulfide", "Fe", "pH", "acidity", "odour"), "sign.of_goaf")
_INDICATOR_INTERPRETATIONS["temperature"] = "sign.of_depth"


def build_verdict_blocks(
    verdict: SourceVerdict, model: SourceModel, confidence: float, translator: Translator
) -> list[Block]:
    """Return the conclusion on one sample. The memo prints the blocks of style "aside" behind its first page."""
    if verdict.is_gauge:
        return [Text(translator("flow.gauge_reading"))]
    blocks: list[Block] = []
    if verdict.signs:
        blocks.append(Text(format_hazard_indicators(verdict, translator), "bad"))
    hazards = _build_hazard_blocks(verdict, translator)
    levels = [hazard.level for hazard in verdict.hazards.values()]
    lead_count = len(hazards)  # number of hazard blocks that precede the source
    if verdict.unclassified:
        code = "verdict.likeliest_unclassified" if verdict.source in verdict.unclassified else "verdict.unclassified"
        blocks.append(Text(translator(code, source=verdict.source, sources=verdict.unclassified), "bad"))
        lead_count -= levels.count("unlikely")
    elif model.unclassified:
        blocks.append(Text(translator("verdict.unclassified_in_mixture", sources=model.unclassified), "warn"))
    if verdict.source is None:
        lead_count = levels.count("indicated")
        source = Text(format_abstention(verdict, translator), "bad")
    else:
        source = Text(_format_source(verdict, confidence, translator), "lead")
    blocks += [*hazards[:lead_count], source, *hazards[lead_count:]]
    # The sentence on the most likely source names an imputed ion.
    if cautions := [caution for caution in verdict.cautions if verdict.source is None or caution.code != _IMPUTED_CODE]:
        blocks.append(Text(translator.join_sentences(*map(translator.format_finding, cautions)), "warn"))
    if verdict.ruled_out:
        blocks.append(Text(translator("verdict.ruled_out", sources=verdict.ruled_out)))
    blocks += _build_record_blocks(verdict, translator)
    notes = [translator.format_finding(verdict.place)] if verdict.place else []
    if verdict.source is not None and (minor_candidates := find_minor_candidates(verdict)):
        notes.insert(0, translator("verdict.minor_candidates", sources=minor_candidates))
    if verdict.unused:
        notes.append(_format_unused_analytes(verdict, model, translator))
    if notes:
        blocks.append(Text(translator.join_sentences(*notes), "aside"))
    return blocks


def _format_unused_analytes(verdict: SourceVerdict, model: SourceModel, translator: Translator) -> str:
    sentences = [translator("verdict.unused", analytes=verdict.unused)]
    inconclusive_keys = [
        caution.values["analyte"] for caution in verdict.cautions if caution.code == "sample.coarse_limit"
    ]
    indicators = resolve_indicators(model.indicator_overrides)
    checked_keys = [key for key in verdict.unused if key in indicators and key not in inconclusive_keys]
    if checked_keys and not verdict.unclassified:
        sentences.append(translator("verdict.no_indicator_in", analytes=checked_keys))
    return translator.join_sentences(*sentences)


def format_hazard_indicators(verdict: SourceVerdict, translator: Translator) -> str:
    if not verdict.signs:
        return ""
    clauses = translator.join_clauses(map(translator.format_finding, verdict.signs))
    interpretations = [
        _INDICATOR_INTERPRETATIONS.get(indicator.values["analyte"])
        for indicator in verdict.signs
        if indicator.code != "sign.unreadable"
    ]
    return translator.join_sentences(
        translator("verdict.signs", signs=clauses),
        *(translator(code) for code in dict.fromkeys(interpretations) if code),
        translator("verdict.indicators_exclude_none" if verdict.hazards else "verdict.indicators_without_hazards"),
    )


def format_abstention(verdict: SourceVerdict, translator: Translator) -> str:
    """Return the reasons why no source was identified, or "" if one was."""
    if not verdict.no_verdict:
        return ""
    return translator.join_sentences(translator("verdict.none"), *map(translator.format_finding, verdict.no_verdict))


def _build_hazard_blocks(verdict: SourceVerdict, translator: Translator) -> list[Block]:
    blocks: list[Block] = []
    for name, hazard in verdict.hazards.items():
        cause = verdict.candidates.get(name, "excluded")
        odds = "" if cause in _CAUSES_WITHOUT_ODDS else _format_evidence(hazard, translator)
        reason = translator(f"verdict.hazard_{cause}", share=hazard.share_high)
        level = translator(f"verdict.{hazard.level}")
        text = translator("verdict.hazard", source=name, level=level, reason=translator.join_sentences(odds, reason))
        blocks.append(Text(text, HAZARD_LEVEL_STYLES[hazard.level]))
    return blocks


def _format_evidence(hazard: Hazard, translator: Translator) -> str:
    if hazard.likelihood_ratio is None:
        return ""
    return translator(f"evidence.{hazard.direction}", odds=format_odds(hazard.likelihood_ratio, translator))


def format_odds(ratio: float, translator: Translator) -> str:
    """Return a likelihood ratio as odds for or against, to two significant figures."""
    odds = f"{float(f'{max(ratio, 1 / ratio):.2g}'):g}"
    if odds == "1":
        return "1:1"
    return translator("evidence.odds_for" if ratio > 1 else "evidence.odds_against", odds=odds)


def _build_record_blocks(verdict: SourceVerdict, translator: Translator) -> list[Block]:
    """Return, for each hazardous source, the record of its level on held-out sites and what the ledger lacks."""
    blocks: list[Block] = []
    for name, hazard in verdict.hazards.items():
        sentences = []
        if hazard.record:
            level = translator(f"verdict.{hazard.level}")
            sentences.append(translator("evidence.record", source=name, level=level, **vars(hazard.record)))
        if hazard.limit:
            sentences.append(translator.format_finding(hazard.limit))
        if sentences:
            blocks.append(Text(translator.join_sentences(*sentences), "aside"))
    return blocks


def _format_source(verdict: SourceVerdict, confidence: float, translator: Translator) -> str:
    minor_candidates = find_minor_candidates(verdict)
    non_hazardous = {
        name: cause for name, cause in verdict.candidates.items() if name not in (*verdict.hazards, *minor_candidates)
    }
    mixture_causes = {"alarm", "in_blend", "may_be_main"} & set(verdict.candidates.values())
    if verdict.signs and verdict.source not in verdict.hazards:
        code = "verdict.likeliest_despite_signs"
    else:
        code = "verdict.likeliest_unmixed" if mixture_causes else "verdict.likeliest"
    sentences = [translator(code, source=verdict.source)]
    sentences += [translator.format_finding(caution) for caution in verdict.cautions if caution.code == _IMPUTED_CODE]
    if verdict.by_chemistry != verdict.source:
        sentences.append(translator("verdict.location_changed", source=verdict.by_chemistry))
    for causes in (("belief", "sign"), ("too_few_sites",)):
        if names := [name for name in non_hazardous if non_hazardous[name] in causes]:
            sentences.append(translator(f"verdict.others_{causes[0]}", sources=names))
    if minor_candidates:
        sentences.append(translator("verdict.minor_count", count=len(minor_candidates)))
    if len(verdict.candidates) == 1 and not (verdict.signs or verdict.ruled_out or verdict.unclassified):
        sentences.append(translator("verdict.single_candidate", confidence=confidence))
    return translator.join_sentences(*sentences)


def build_hazard_header(model: SourceModel, translator: Translator) -> list[str]:
    """Return one column title per hazardous source, or a single title above `MAX_HAZARD_COLUMNS` sources."""
    if len(model.hazardous) > MAX_HAZARD_COLUMNS:
        return [translator("verdict.hazards")]
    return [translator("word.hazardous", source=name) for name in model.hazardous]


def make_hazard_cells(verdict: SourceVerdict, model: SourceModel, translator: Translator) -> list[Cell]:
    """Return the cells of `verdict` for the columns of `build_hazard_header`."""
    if verdict.is_gauge:
        return [Cell("–") for _ in build_hazard_header(model, translator)]
    cells = {
        name: Cell(
            _format_hazard_cell(hazard, verdict.candidates.get(name), translator),
            style=HAZARD_LEVEL_STYLES[hazard.level],
        )
        for name, hazard in verdict.hazards.items()
    }
    if len(model.hazardous) <= MAX_HAZARD_COLUMNS:
        return [cells[name] for name in model.hazardous]
    most_severe, *_ = cells.values()
    return [
        Cell(
            join_source_clauses({name: cell.text for name, cell in cells.items()}, translator), style=most_severe.style
        )
    ]


def _format_hazard_cell(hazard: Hazard, cause: str | None, translator: Translator) -> str:
    level = translator(f"verdict.{hazard.level}")
    if cause == "alarm":
        return translator("evidence.level_with_odds", level=level, odds=translator("cause.alarm"))
    if hazard.level == "unlikely" or cause in _CAUSES_WITHOUT_ODDS or hazard.likelihood_ratio is None:
        return format_hazard_level(hazard, translator)
    return translator("evidence.level_with_odds", level=level, odds=format_odds(hazard.likelihood_ratio, translator))


def format_hazard_level(hazard: Hazard, translator: Translator) -> str:
    level = translator(f"verdict.{hazard.level}")
    return level if hazard.share_high == 1 else translator("verdict.up_to", level=level, share=hazard.share_high)


def join_source_clauses(texts: dict[str, str], translator: Translator) -> str:
    return translator.join_clauses(translator("verdict.named", source=name, text=text) for name, text in texts.items())


def build_warning_count_blocks(verdicts: Classifications, translator: Translator) -> list[Block]:
    """Return, for each kind of warning in `verdicts`, the number and ids of the affected samples."""
    blocks: list[Block] = []
    indicated = verdicts.has_hazard_level("indicated")
    only_possible = verdicts.has_hazard_level("possible") & ~indicated & ~verdicts.is_abstained
    for code, mask, style in (
        ("verdict.tally_signs", verdicts.has_indicators, "bad"),
        ("verdict.tally_unclassified", verdicts.has_unclassified, "bad"),
        ("verdict.tally_indicated", indicated, "bad"),
        ("verdict.tally_withheld", verdicts.is_abstained, "bad"),
        ("verdict.tally_possible", only_possible, "warn"),
    ):
        # One analysis for each source defines end members, but gives no verdict to count.
        is_counted = code == "verdict.tally_signs" or not verdicts.model.has_single_samples
        if (mask := mask & ~verdicts.abstention.is_gauge).any() and is_counted:
            sample_ids: Sequence[str] = verdicts.samples.qualified_ids[mask][:MAX_LISTED_ITEMS].tolist()
            counts = {"count": int(mask.sum()), "total": len(verdicts)}
            blocks.append(
                Text(translator(code, samples=sample_ids, sources=verdicts.model.unclassified, **counts), style)
            )
    return blocks
