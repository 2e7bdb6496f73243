"""The commands other than `ledger` and `plot`. Each imports its job when it runs, to keep start-up fast."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from minewater.cli.options import CliModelOptions, CliTrainingOptions, Group, MetadataOptions, OutputFile, Seed, Tune
from minewater.cli.output import Output, Terminal, find_unused_path, validate_suffix
from minewater.cli.progress import pause_progress
from minewater.core.defaults import DEFAULT_CONFIDENCE, DEFAULT_REPEATS
from minewater.core.diagnostics import InputError, make_finding
from minewater.core.storage import is_project_file, load_file, write_file
from minewater.jobs.inputs import (
    FilterOptions,
    InputLoader,
    ModelOptions,
    TableOptions,
    TrainingOptions,
    build_selection_mask,
    reject_options,
    select_samples,
    split_names,
)

DEFAULT_EXPLAINED_COUNT = 10


def show_demo(*, save: Path | None = None, terminal: Group[Terminal]) -> None:
    from minewater.identification.response_actions import load_bundled_actions_file
    from minewater.jobs.demo import run_demo
    from minewater.report.views.demo import build_demo_view, simulate_demo_mine

    tables = simulate_demo_mine(terminal.translator)
    if save is None:
        terminal.print_view(build_demo_view(run_demo(tables, terminal.language), terminal.translator))
        return
    uploads = (
        tables.ledger,
        tables.inrush,
        tables.monitoring,
        tables.quality,
        tables.gauges,
        tables.streams,
        tables.demands,
        load_bundled_actions_file(terminal.language),
    )
    contents = {save / upload.name: upload.content for upload in uploads}
    if modified := [str(path) for path in contents if path.exists() and load_file(path).content != contents[path]]:
        raise InputError("error.demo_overwrite", files=modified)
    try:
        save.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("error.cannot_write", file=str(save), reason=error.strerror) from error
    for path, content in contents.items():
        write_file(path, content)
        terminal.report_written(path)


def check_samples(
    file: Path,
    *,
    sample: list[str] | None = None,
    save_template: Path | None = None,
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.check import check_table
    from minewater.report.views.check import build_check_view

    if save_template and save_template.suffix.lower() != ".toml":
        raise InputError("error.suffix", file=str(save_template), choices=[".toml"])
    if save_template and is_project_file(file):
        reject_options(["save_template"], "mine.read_already")
    result = check_table(InputLoader(table_options), file, sample)
    out.write_view(build_check_view(result, out.translator))
    if save_template and result.source:
        write_file(save_template, result.source.export_template())
        out.report_written(save_template)


def describe_sources(
    ledger: Path,
    *,
    filters: Group[FilterOptions],
    knowledge: Path | None = None,
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.report.views.describe import build_chapter_stem, build_describe_view

    loader = InputLoader(table_options, TrainingOptions(knowledge=knowledge))
    result = loader.describe_samples(ledger, filters)
    if out.output and out.output.is_dir() and out.format is None:
        out = replace(out, output=find_unused_path(out.output, build_chapter_stem(result, out.translator), ".docx"))
    out.write_view(build_describe_view(result, out.translator))


def identify_sources(
    file: Path,
    *,
    model_options: Group[CliModelOptions],
    confidence: float = DEFAULT_CONFIDENCE,
    explain: Annotated[int, Option(min=0)] = DEFAULT_EXPLAINED_COUNT,
    sample: list[str] | None = None,
    rule_out: list[str] | None = None,
    training_options: Group[CliTrainingOptions],
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.identify import identify_samples
    from minewater.report.views.identify import build_identify_view

    if out.resolved_format == "csv" and explain not in (0, DEFAULT_EXPLAINED_COUNT):
        reject_options(["explain"], "error.not_with", other="CSV")
    samples, training = InputLoader(table_options, training_options, model_options).load_samples_and_model(file)
    result = identify_samples(select_samples(samples, sample), training, confidence, rule_out or ())
    out.write_view(build_identify_view(result, out.translator, explain))


def detect_changes(
    file: Path,
    *,
    model_options: Group[CliModelOptions],
    baseline: list[str] | None = None,
    site: str | None = None,
    steps: Path | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    training_options: Group[CliTrainingOptions],
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.watch import detect_changes
    from minewater.report.views.watch import build_watch_view

    loader = InputLoader(table_options, training_options, model_options)
    samples, training, periods = loader.prepare_watch(file, site, baseline)
    result = detect_changes(samples, training, confidence, periods, steps or loader.load_response_actions())
    out.write_view(build_watch_view(result, out.translator))
    if not result.sites:
        out.print_notes([make_finding("watch.name_site")])


def train_source_model(
    ledger: Path,
    *,
    output: OutputFile,
    method: Literal["default", "paper"] | None = None,
    training_options: Group[CliTrainingOptions],
    terminal: Group[Terminal],
    table_options: Group[TableOptions],
) -> None:
    from minewater.report.views.model import build_training_view

    validate_suffix(output, "json")
    loader = InputLoader(table_options, training_options, ModelOptions(method=method))
    training = loader.train_model(loader.load_ledger(ledger), ledger)
    write_file(output, training.model.to_json())
    terminal.print_view(build_training_view(training, terminal.translator))
    terminal.report_written(output)


def show_rules(model: Path, *, out: Group[Output]) -> None:
    from minewater.report.views.rule_list import build_rules_view

    loader = InputLoader(model_options=ModelOptions(model=model))
    training = (
        loader.train_model(loader.load_ledger(model), model) if is_project_file(model) else loader.load_saved_model()
    )
    out.write_view(build_rules_view(training, out.translator))


def evaluate_methods(
    ledger: Path,
    *,
    scheme: Literal["site", "loo", "split", "time"] = "site",
    repeats: int = DEFAULT_REPEATS,
    methods: list[str] | None = None,
    tune: Tune = False,
    confidence: float = DEFAULT_CONFIDENCE,
    jobs: int = -1,
    training_options: Group[CliTrainingOptions],
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.identification.validation.cross_validation import ALL_METHODS, Plan
    from minewater.jobs.evaluate import evaluate, reject_unused_options
    from minewater.report.views.evaluate import build_evaluate_view

    plan = Plan(scheme, repeats, split_names(methods) or ALL_METHODS, tune, confidence, training_options.seed, jobs)
    reject_unused_options(plan, training_options)
    with out.show_progress("evaluate.working") as progress:
        result = evaluate(InputLoader(table_options, training_options).load_ledger(ledger), plan, progress)
    out.write_view(build_evaluate_view(result, out.translator))


def estimate_mixing_fractions(
    file: Path,
    *,
    model_options: Group[CliModelOptions],
    confidence: float = DEFAULT_CONFIDENCE,
    sample: list[str] | None = None,
    site: str | None = None,
    only: list[str] | None = None,
    training_options: Group[CliTrainingOptions],
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.mix import estimate_mixtures
    from minewater.report.views.mix import build_mix_view

    loader = InputLoader(table_options, training_options, model_options)
    samples, training, selected_mask, periods = loader.prepare_mix(file, site, sample)
    sources = [
        name for text in only or () for name in ([text] if text in training.model.sources else split_names([text]))
    ]
    out.write_view(
        build_mix_view(
            estimate_mixtures(samples, training, confidence, selected_mask, sources, periods), out.translator
        )
    )


def grade_quality(
    file: Path,
    *,
    standard: list[str] | None = None,
    sample: list[str] | None = None,
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.grade import grade_selection
    from minewater.report.views.grade import build_grade_view

    loader = InputLoader(table_options)
    samples = loader.load_quality_samples(file)
    standards, uses = loader.load_standards(file, standard or (), out.language)
    result = grade_selection(samples, build_selection_mask(samples, sample), standards, uses)
    out.write_view(build_grade_view(result, out.translator))


def train_score_model(
    file: Path,
    *,
    output: OutputFile,
    target: str = "",
    inputs: list[str] | None = None,
    method: Literal["default", "paper", "bp"] = "default",
    seed: Seed = 0,
    output_format: Annotated[Literal["table", "json", "csv"], Option("--format")] = "table",
    terminal: Group[Terminal],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.score import train_scores
    from minewater.network.training import NetworkSettings
    from minewater.report.views.score import build_score_training_view

    validate_suffix(output, "json")
    names = split_names(inputs)
    samples = InputLoader(table_options).load_quality_samples(file, [*names, target] if target else names)
    with terminal.show_progress("score.working") as progress:
        result = train_scores(samples, target, names, NetworkSettings(method, seed=seed), progress)
    write_file(output, result.model.to_json())
    terminal.print_view(build_score_training_view(result, terminal.translator), output_format)
    terminal.report_written(output)


def predict_quality_scores(
    file: Path,
    *,
    model: Path | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.score import predict_file_scores
    from minewater.report.views.score import build_scores_view

    result = predict_file_scores(InputLoader(table_options), file, model, confidence)
    out.write_view(build_scores_view(result, out.translator))


def run_study(
    paper: Literal["rules", "network"],
    file: Path,
    *,
    inputs: list[str] | None = None,
    knowledge: Path | None = None,
    tune: Tune = False,
    target: str = "",
    seed: Seed = 0,
    out: Group[Output],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs import studies
    from minewater.report.views.study_network import build_network_study_view
    from minewater.report.views.study_rules import build_rules_study_view

    loader = InputLoader(table_options, TrainingOptions(inputs=inputs, knowledge=knowledge, seed=seed))
    with out.show_progress("score.working") as progress:
        result = studies.run_study(paper, loader, file, tune, target, progress)
    if isinstance(result, studies.RulesStudy):
        out.write_view(build_rules_study_view(result, out.translator))
    else:
        out.write_view(build_network_study_view(result, out.translator))
    if out.resolved_format == "table":
        out.print_notes([make_finding("study.figures_elsewhere")])


def write_memo(
    file: Path,
    *,
    output: OutputFile = Path(),
    model_options: Group[CliModelOptions],
    confidence: float = DEFAULT_CONFIDENCE,
    standard: list[str] | None = None,
    sample: list[str] | None = None,
    site: str | None = None,
    metadata: Group[MetadataOptions],
    rule_out: list[str] | None = None,
    steps: Path | None = None,
    training_options: Group[CliTrainingOptions],
    terminal: Group[Terminal],
    table_options: Group[TableOptions],
) -> None:
    from minewater.jobs.memo import prepare_memo
    from minewater.quality.standard import get_default_uses
    from minewater.report.documents import DOCUMENT_FORMATS
    from minewater.report.views.memo import build_memo_stem, build_memo_view

    if not output.is_dir() and output.suffix.lower().lstrip(".") not in DOCUMENT_FORMATS:
        raise InputError("error.suffix", file=str(output), choices=list(DOCUMENT_FORMATS))
    loader = InputLoader(table_options, training_options, model_options)
    if model_options.ledger or model_options.model:
        samples, training = loader.load_samples_and_model(file)
    else:
        source_options = {"confidence": confidence != DEFAULT_CONFIDENCE, "rule_out": rule_out, "steps": steps}
        unused_options = model_options.list_provided() + training_options.list_provided()
        reject_options([*unused_options, *filter(source_options.get, source_options)], "error.needs_ledger")
        samples, training = loader.load_samples(file), None
    samples, selected_mask, periods = loader.select_with_history(samples, site, sample)
    memo = prepare_memo(
        samples,
        training,
        confidence,
        standard or (),
        selected=selected_mask,
        metadata=metadata.to_dict(),
        rule_out=rule_out or (),
        actions_file=steps or loader.load_response_actions(),
        uses=get_default_uses(terminal.language),
        baselines=periods,
    )
    if output.is_dir():
        output = find_unused_path(output, build_memo_stem(memo, terminal.translator), ".docx")
    out = Output(lang=terminal.lang, output=output)
    terminal.print_notes(memo.ledger_notes)
    out.write_view(build_memo_view(memo, out.translator))


def serve_app(
    *,
    port: Annotated[int | None, Option(min=0, max=65535)] = None,
    data_directory: Annotated[Path | None, Option("--folder")] = None,
    no_browser: Annotated[bool, Option("--no-browser")] = False,
    terminal: Group[Terminal],
) -> None:
    from minewater.web.server import serve_app

    with pause_progress():
        serve_app(port, data_directory, not no_browser, terminal.lang, terminal.translator)
