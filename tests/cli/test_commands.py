"""Each command, in each output format and language."""

import csv
import io
from typing import get_args

import pytest
from helpers import FIXTURES
from messages import contains_message, format_message

from minewater.cli.application import build_application
from minewater.cli.plot import FigureKind
from minewater.core.diagnostics import Translator, load_catalogue
from minewater.project.store import ProjectFile
from minewater.quality.standard import US_USE_STANDARDS

MODEL = ("--model", "model.json")
TABLE_COMMANDS = [
    ("check", "inrush.csv"),
    ("check", "ledger.csv"),
    ("identify", "inrush.csv", *MODEL),
    ("mix", "monitoring.csv", *MODEL),
    ("grade", "inrush.csv"),
    ("grade", "quality.csv"),
    ("rules", "model.json"),
    ("evaluate", "ledger.csv", "--methods", "knn,fisher", "--jobs", "1"),
]


def extract_key_tree(node):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    # The US standards are screened by default only in English.
    return {key: extract_key_tree(child) for key, child in children if not str(key).startswith(US_USE_STANDARDS)}


@pytest.mark.parametrize("call", TABLE_COMMANDS, ids=" ".join)
def test_output_in_each_format_and_language(working_directory, run, call):
    english, chinese = (run(*call, "--format", "json", "--lang", lang) for lang in ("en", "zh"))
    assert extract_key_tree(english.json) == extract_key_tree(chinese.json)
    assert (english.json["notes"][0]["code"], english.err) == ("read.simulated", "")
    assert run(*call).out.startswith(format_message("read.simulated")[:20])
    assert run(*call, "--lang", "zh").out.startswith(format_message("read.simulated", lang="zh")[:10])
    rows = list(csv.DictReader(io.StringIO(run(*call, "--format", "csv").out)))
    assert len(rows) == (len(english.json["samples"]) or len(rows)) > 0
    for name in ("out.xlsx", "out.txt"):
        run(*call, "-o", name, "--lang", "zh")
        assert (working_directory / name).stat().st_size > 200


def test_json_has_documented_keys(working_directory, run):
    (working_directory / "one.csv").write_text(
        "id,Na,Ca,Mg,Cl,SO4,HCO3,Pb (ug/L)\n01,46,80.16,0,35.45,96.06,183.05,<50\n"
    )
    [checked], [graded] = (
        run(command, "one.csv", "--format", "json").json["samples"] for command in ("check", "grade")
    )
    assert (checked["sample"], checked["water_type"]) == ("01", "HCO3·SO4-Ca·Na")
    assert checked["values"]["Pb"] == {"value": 0.05, "qualifier": "<", "unit": "mg/L"}
    assert checked["charge_balance_pct"] == pytest.approx(0, abs=0.02)
    assert (graded["class_best"], graded["class_worst"], graded["governing"]) == (
        "II",
        "IV",
        ["hardness", "TDS", "SO4", "Pb"],
    )
    assert graded["indicators"]["Pb"]["cause"] == "detection_limit"
    mixed, *_ = run("mix", "inrush.csv", *MODEL, "--format", "json").json["samples"]
    assert sum(fraction["estimate"] for fraction in mixed["shares"].values()) == pytest.approx(1)


def test_ledger_and_saved_model_give_identical_results(working_directory, run):
    assert contains_message(run("train", "ledger.csv", "-o", "new.json").out, "rules.layer_accuracy")
    direct, stored = (
        run("identify", "inrush.csv", *model_option, "--format", "json").json
        for model_option in (("--ledger", "ledger.csv"), ("--model", "new.json"))
    )
    assert direct["samples"] == stored["samples"]
    assert {"source", "beliefs", "candidates", "unknown", "model_accuracy", "explanation"} <= set(direct["samples"][0])


def test_demo_covers_identification_and_grading(run):
    output = run("demo").out
    assert contains_message(output, "read.simulated")
    assert contains_message(output, "verdict.hazard", level=format_message("verdict.possible"))
    assert contains_message(output, "watch.toward", source="Ordovician limestone")
    assert contains_message(output, "score.bp")
    assert "GB/T 14848" in output


def test_predicted_scores_are_labelled_as_estimates(working_directory, run):
    run("score", "train", "quality.csv", "--inputs", "TDS,SO4,Fe", "--method", "paper", "-o", "score.json")
    call = ("score", "predict", "quality.csv", "--model", "score.json")
    assert contains_message(run(*call, "--lang", "en").out, "score.about")
    assert len(run(*call, "--format", "json").json["samples"]) == 80


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", get_args(FigureKind))
def test_every_figure_is_written(working_directory, run, kind, demo_mine):
    score_model_files = dict.fromkeys(("scree", "fitness", "predicted"), FIXTURES / "score_model_format_1.json")
    file = (score_model_files | {"ranking": "model.json", "confusion": "ledger.csv"}).get(kind, "monitoring.csv")
    suffix, signature = [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")][get_args(FigureKind).index(kind) % 3]
    options = (
        dict.fromkeys(("layers", "evidence"), (*MODEL, "--sample", "SIM-T1")) | {"classes": (), "limits": ()}
    ).get(kind, MODEL if file == "monitoring.csv" else ())
    if kind in ("boxes", "ratios", "chloro-alkaline", "saturation", "correlations", "clusters", "ussl", "wilcox"):
        file, options = "ledger.csv", ()
    if kind == "hydrograph":
        file = "gauges.csv"
        (working_directory / file).write_bytes(demo_mine.gauges.content)
    if kind == "isotopes":
        file, options = "isotopes.csv", ()
        (working_directory / file).write_text("sample,d18O,d2H\nA,-9,-62\nB,-7,-51\n")
    run("plot", kind, file, *options, "--lang", "zh", "-o", f"figure.{suffix}")
    assert (working_directory / f"figure.{suffix}").read_bytes().startswith(signature)


@pytest.mark.parametrize(
    ("call", "code", "values"),
    [
        (("check", "nothing.csv"), "error.no_file", {}),
        (("check", "."), "error.cannot_read", {}),
        (("check", "ledger.csv", "--source-column", "Layer"), "error.no_column", {"heading": "Layer"}),
        (("check", "ledger.csv", "--column", "site=Kryptonite"), "error.unknown_meaning", {"name": "Kryptonite"}),
        (("check", "ledger.csv", "--encoding", "klingon"), "error.encoding", {"encoding": "klingon"}),
        (("check", "ledger.csv", "--sample", "X"), "error.no_sample", {"name": "X"}),
        (("identify", "inrush.csv"), "error.ledger_or_model", {}),
        (("identify", "inrush.csv", "--ledger", "inrush.csv"), "error.no_source_column", {}),
        (("identify", "inrush.csv", "--model", "ledger.csv"), "error.model_damaged", {}),
        (("identify", "inrush.csv", *MODEL, "--confidence", "90"), "error.confidence", {}),
        (("identify", "inrush.csv", *MODEL, "--hazardous", "Sea"), "error.knowledge_source", {"name": "Sea"}),
        (("identify", "inrush.csv", *MODEL, "--inputs", "pH"), "error.model_is_fixed", {"options": ["--inputs"]}),
        (("evaluate", "ledger.csv", "--methods", "magic"), "error.choice", {"given": "magic"}),
        (("grade", "quality.csv", "--standard", "gb5084:rice"), "error.choice", {"given": "gb5084:rice"}),
        (("report", "inrush.csv", "-o", "memo.pdf"), "error.suffix", {}),
        (("plot", "piper", "quality.csv", "-o", "piper.png"), "error.plot_needs_ions", {}),
        (("train", "ledger.csv", "-o", "missing/model.json"), "error.cannot_write", {}),
    ],
    ids=str,
)
def test_invalid_input_prints_one_line_and_exits_with_2(working_directory, run, call, code, values):
    result = run(*call, status=2)
    assert contains_message(result.err, code, **values)
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_unknown_standard_level_lists_valid_levels(working_directory, run):
    assert "gb5084:paddy" in run("grade", "quality.csv", "--standard", "gb5084:rice", status=2).err


def test_help_is_translated(run):
    assert format_message("help.identify")[:20] in run("--help").out
    assert contains_message(run("identify", "--help", "--lang", "zh").out, "help.hazardous", lang="zh")


def test_every_help_message_is_used():
    requested_codes = set()

    class RecordingTranslator(Translator):
        def __call__(self, code, /, **values):
            requested_codes.add(code)
            return super().__call__(code, **values)

    build_application(RecordingTranslator())
    assert requested_codes == {f"help.{key}" for key in load_catalogue("help")}


def test_each_command_opens_a_mine_file_once(working_directory, run, monkeypatch):
    opened_paths = []
    initialize = ProjectFile.__init__
    monkeypatch.setattr(ProjectFile, "__init__", lambda self, path: opened_paths.append(path) or initialize(self, path))
    for call in [
        ("ledger", "import", "our.mine", "ledger.csv"),
        ("ledger", "import", "our.mine", "monitoring.csv", "--book", "monitoring"),
        ("grade", "our.mine"),
        ("rules", "our.mine"),
        ("train", "our.mine", "-o", "new.json"),
        ("identify", "inrush.csv", "--ledger", "our.mine"),
        ("watch", "our.mine", "--ledger", "our.mine"),
        ("mix", "inrush.csv", "--ledger", "our.mine"),
        ("report", "inrush.csv", "--ledger", "our.mine", "-o", "memo.html"),
        ("plot", "ranking", "our.mine", "-o", "ranking.svg"),
    ]:
        opened_paths.clear()
        run(*call)
        assert len(opened_paths) == 1, call


def test_csv_has_qualifiers_only_for_censored_results(working_directory, run):
    (working_directory / "two.csv").write_text("id,Pb\nA,<0.01\nB,0.02\n")
    rows = csv.DictReader(io.StringIO(run("check", "two.csv", "--format", "csv").out))
    assert [row["Pb qualifier"] for row in rows] == ["<", ""]
