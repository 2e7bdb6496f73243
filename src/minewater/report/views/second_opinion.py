"""View of Fisher's discriminant: its opinion on each sample, its accuracy, its functions and its canonical plot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from minewater.core.arrays import Floats
from minewater.core.diagnostics import Translator, format_number
from minewater.identification.second_opinion import LedgerDiscriminant
from minewater.jobs.identify import Identification
from minewater.report.blocks import (
    Block,
    Bullets,
    Heading,
    Picture,
    Rows,
    Sheet,
    Table,
    Text,
    make_fixed_cell,
    make_number_cell,
    make_percent_cell,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COEFFICIENT_DIGITS = 5
SCORE_DECIMALS = 4
MAX_PRINTED_SCORES = 3
PLOT_WIDTH_CM = 13


def build_opinion_blocks(result: Identification, row: int, translator: Translator) -> list[Block]:
    """Return a paragraph with the opinion on `row`, styled as a warning if it differs from the verdict."""
    verdict = result.verdicts[row]
    if verdict.is_gauge or result.fisher.discriminant is None:
        return []
    if (opinion := result.fisher[row]) is None:
        return [Text(translator("fisher.too_few_inputs" if verdict.source else "fisher.withheld"), "aside")]
    if opinion.agrees:
        sentences = [translator("fisher.agrees", source=opinion.source)]
    else:
        code = "fisher.is_candidate" if opinion.source in verdict.candidates else "fisher.is_excluded"
        sentences = [
            translator("fisher.disagrees", source=opinion.source, verdict=verdict.source),
            translator(code, source=opinion.source),
        ]
        if opinion.source in verdict.hazards:
            sentences.append(translator("fisher.is_hazardous"))
    if opinion.missing_inputs:
        sentences.append(translator("fisher.refitted", features=opinion.missing_inputs))
    else:
        scores = [f"Y{number} = {score:z.2f}" for number, score in enumerate(opinion.scores[:MAX_PRINTED_SCORES], 1)]
        sentences.append(translator("fisher.scores", scores=scores))
    return [Text(translator.join_sentences(*sentences), "" if opinion.agrees else "warn")]


def build_agreement_blocks(result: Identification, translator: Translator) -> list[Block]:
    """Return a paragraph that counts and names the disagreements with the verdict, or [] for a single sample."""
    opinions = result.fisher
    if len(result.samples) == 1 or not (total := int(opinions.has_opinion.sum())):
        return []
    rows = np.flatnonzero(opinions.disagrees).tolist()
    if not rows:
        return [Text(translator("fisher.all_agree", total=total))]
    # Only the first samples are named, so those assigned to a hazardous source come first.
    rows.sort(key=lambda row: not result.model.is_hazardous[opinions.predicted[row]])
    samples = [f"{result.samples.names[row]} → {result.model.sources[opinions.predicted[row]]}" for row in rows]
    return [Text(translator("fisher.some_disagree", count=len(rows), total=total, samples=samples), "warn")]


def format_discriminant_accuracy(result: Identification, translator: Translator) -> str:
    if (discriminant := result.fisher.discriminant) is None:
        return translator("fisher.unavailable")
    return translator(
        "fisher.accuracy",
        accuracy=discriminant.accuracy,
        rules=result.model.calibration.accuracy,
        resubstitution=discriminant.resubstitution_accuracy,
    )


def build_discriminant_section(
    result: Identification, translator: Translator, with_functions: bool = True
) -> list[Block]:
    """Return a section with the agreement over a batch, the accuracy and, if `with_functions`, the functions."""
    if result.verdicts.abstention.is_gauge.all():
        return []
    return [
        Heading(translator("fisher.heading")),
        *build_agreement_blocks(result, translator),
        Text(format_discriminant_accuracy(result, translator)),
        *(_build_function_blocks(result, translator) if with_functions else []),
    ]


def build_function_appendix(result: Identification, translator: Translator) -> list[Block]:
    """Return the functions and the canonical plot under a heading, or [] if no sample has an opinion."""
    if not result.fisher.has_opinion.any():
        return []
    return [Heading(translator("fisher.appendix"), starts_page=True), *_build_function_blocks(result, translator)]


def _build_function_blocks(result: Identification, translator: Translator) -> list[Block]:
    """Return the canonical functions as equations, their eigenvalues, the classification functions and the plot."""
    if (discriminant := result.fisher.discriminant) is None:
        return []

    def draw_figure() -> Axes:
        from minewater.report.figures.discriminant import canonical_scores

        return canonical_scores(result, lang=translator.language)

    functions = discriminant.functions
    names = [translator.format_feature(key) for key in discriminant.inputs]
    variables = [
        f"X{number} = {name}" + (f" ({unit})" if unit else "")
        for number, (name, unit) in enumerate(zip(names, discriminant.units, strict=True), 1)
    ]
    sentences = [translator("fisher.functions_are", variables=variables)]
    if functions.rank < len(names):
        sentences.append(translator("fisher.singular", rank=functions.rank, count=len(names)))
    equations = [
        _format_equation(f"Y{index + 1}", functions.coefficients[:, index], constant)
        for index, constant in enumerate(functions.constants)
    ]
    return [
        Text(translator.join_sentences(*sentences)),
        Bullets(equations),
        _build_eigenvalue_table(discriminant, translator),
        Text(translator("fisher.classification_is")),
        _build_classification_table(discriminant, names, translator),
        Picture(draw_figure, translator("fisher.figure"), PLOT_WIDTH_CM),
    ]


def _format_equation(name: str, coefficients: Floats, constant: float) -> str:
    terms = [(value, f"X{number}") for number, value in enumerate(coefficients.tolist(), 1)] + [(constant, "")]
    # A no-break space keeps each sign on the line of its term.
    text = " ".join(
        f"{'−' if value < 0 else '+'}\xa0{format_number(abs(value), COEFFICIENT_DIGITS)}{variable}"
        for value, variable in terms
    )
    return f"{name} = {'−' if coefficients[0] < 0 else ''}{text[2:]}"


def _build_eigenvalue_table(discriminant: LedgerDiscriminant, translator: Translator) -> Table:
    functions = discriminant.functions
    fractions = functions.variance_fractions
    columns = zip(
        functions.eigenvalues, fractions, fractions.cumsum().round(12), functions.canonical_correlations, strict=True
    )
    rows: Rows = [
        [
            f"Y{number}",
            make_fixed_cell(eigenvalue, 3),
            make_percent_cell(fraction),
            make_percent_cell(cumulative),
            make_fixed_cell(correlation, 3),
        ]
        for number, (eigenvalue, fraction, cumulative, correlation) in enumerate(columns, 1)
    ]
    header = ("function", "eigenvalue", "variance_fraction", "cumulative", "canonical_correlation")
    return Table([translator(f"fisher.{key}") for key in header], rows)


def _build_classification_table(discriminant: LedgerDiscriminant, names: list[str], translator: Translator) -> Table:
    rows: Rows = [
        [
            record["source"],
            *(
                make_number_cell(value, COEFFICIENT_DIGITS)
                for value in (*record["coefficients"].values(), record["constant"])
            ),
        ]
        for record in _list_classification_records(discriminant)
    ]
    return Table([translator("word.source"), *names, translator("fisher.constant")], rows)


def _list_canonical_records(discriminant: LedgerDiscriminant) -> list[dict[str, Any]]:
    functions = discriminant.functions
    return [
        {
            "function": f"Y{index + 1}",
            "coefficients": dict(zip(discriminant.inputs, functions.coefficients[:, index].tolist(), strict=True)),
            "constant": float(functions.constants[index]),
            "eigenvalue": float(functions.eigenvalues[index]),
            "variance_fraction": float(functions.variance_fractions[index]),
            "canonical_correlation": float(functions.canonical_correlations[index]),
        }
        for index in range(len(functions.eigenvalues))
    ]


def _list_classification_records(discriminant: LedgerDiscriminant) -> list[dict[str, Any]]:
    functions = discriminant.functions
    coefficients, constants = functions.classification_coefficients, functions.classification_constants
    sources = discriminant.model.sources
    return [
        {
            "source": sources[index],
            "coefficients": dict(zip(discriminant.inputs, coefficients[:, index].tolist(), strict=True)),
            "constant": float(constants[index]),
            "prior": float(functions.priors[index]),
            "centroid": functions.centroids[index].tolist(),
        }
        for index in sorted(range(len(sources)), key=sources.__getitem__)
    ]


def build_discriminant_record(result: Identification) -> dict[str, Any] | None:
    if (discriminant := result.fisher.discriminant) is None:
        return None
    return {
        "units": dict(zip(discriminant.inputs, discriminant.units, strict=True)),
        "accuracy": discriminant.accuracy,
        "accuracy_interval": discriminant.accuracy_interval,
        "resubstitution_accuracy": discriminant.resubstitution_accuracy,
        "rank": discriminant.functions.rank,
        "canonical_functions": _list_canonical_records(discriminant),
        "classification_functions": _list_classification_records(discriminant),
    }


def build_opinion_record(result: Identification, row: int) -> dict[str, Any] | None:
    if (opinion := result.fisher[row]) is None:
        return None
    return vars(opinion) | {"scores": [round(score, SCORE_DECIMALS) for score in opinion.scores]}


def build_opinion_columns(result: Identification, rows: slice) -> dict[str, list[Any]]:
    opinions = result.fisher
    sources = np.array([*result.model.sources, None], dtype=object)  # the last is indexed by NO_SOURCE
    agrees = np.where(opinions.has_opinion, (~opinions.disagrees).astype(object), None)  # type: ignore[call-overload]
    return {"fisher_source": sources[opinions.predicted[rows]].tolist(), "fisher_agrees": agrees[rows].tolist()}


def build_function_sheets(result: Identification, translator: Translator) -> list[Sheet]:
    if (discriminant := result.fisher.discriminant) is None:
        return []
    return [
        _build_function_sheet("fisher.canonical_sheet", _list_canonical_records(discriminant), translator),
        _build_function_sheet("fisher.classification_sheet", _list_classification_records(discriminant), translator),
    ]


def _build_function_sheet(code: str, records: list[dict[str, Any]], translator: Translator) -> Sheet:
    """Return `records` as a sheet, with a column for each coefficient and each coordinate of a centroid."""
    columns: dict[str, list[Any]] = {}
    headings = {}
    for record in records:
        for key, value in record.items():
            if key == "coefficients":
                cells = [(name, translator.format_feature(name), number) for name, number in value.items()]
            elif key == "centroid":
                cells = [
                    (f"centroid_Y{number}", translator("fisher.centroid_of", function=f"Y{number}"), score)
                    for number, score in enumerate(value, 1)
                ]
            else:
                cells = [(key, translator("word.source" if key == "source" else f"fisher.{key}"), value)]
            for name, heading, cell in cells:
                columns.setdefault(name, []).append(cell)
                headings[name] = heading
    return Sheet(
        translator(code),
        len(records),
        lambda rows: {key: cells[rows] for key, cells in columns.items()},
        lambda rows: {headings[key]: cells[rows] for key, cells in columns.items()},
    )
