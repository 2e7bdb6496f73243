import re
from string import Formatter

import pytest
from catalogue_use import PACKAGE, is_referenced

from minewater.core.diagnostics import LANGUAGES, Translator, format_number, format_percent, load_catalogue

CATALOGUE = {
    f"{path.stem}.{key}": entry
    for path in PACKAGE.glob("core/catalogue/*.toml")
    for key, entry in load_catalogue(path.stem).items()
}
SOURCE_TEXT = "\n".join(
    path.read_text(encoding="utf-8") for suffix in ("py", "html") for path in PACKAGE.rglob(f"*.{suffix}")
)
UNTRANSLATED_CODES = {"method.xgboost", "mine.column_plain", "evaluate.f1", "app.other_language"}
UNTRANSLATED_CODES |= {
    "quarterly.exceeds",
    "quarterly.named_value",
    "quarterly.non_detect",
    "quarterly.range_sign",
    "quarterly.with_mine",
}


def list_placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def test_every_entry_is_in_both_languages_with_the_same_fields():
    for code, entry in CATALOGUE.items():
        assert set(entry) == set(LANGUAGES), code
        assert list_placeholders(entry["en"]) == list_placeholders(entry["zh"]), code
        assert code in UNTRANSLATED_CODES or re.search("[\u3000-\u9fff：（/]", entry["zh"]), code


def test_every_code_in_the_source_has_an_entry():
    sections = "|".join({code.partition(".")[0] for code in CATALOGUE})
    # A literal that ends in _ is a code prefix, and is not matched.
    used = set(re.findall(rf"""["']((?:{sections})\.[a-z_0-9]*[a-z0-9])["']""", SOURCE_TEXT))
    assert len(used) > 300
    assert {
        code for code in used - set(CATALOGUE) if not code.endswith((".css", ".js", ".html", ".xlsx", ".toml"))
    } == set()


def test_no_entry_is_unused():
    assert [code for code in CATALOGUE if not is_referenced(code)] == []


@pytest.mark.parametrize("code", ["error.no_sample_rules", "verdict.hazard_source_water", "mix.abou"])
def test_unused_code_made_of_common_words_is_detected(code):
    assert not is_referenced(code)


def test_no_message_says_safe_or_suitable():
    assert [
        code for code, entry in CATALOGUE.items() if re.search(r"\b(safe|suitable)\b|安全", " ".join(entry.values()))
    ] == []


def test_formatter_handles_lists_plurals_and_braces(monkeypatch):
    monkeypatch.setitem(load_catalogue("ledger"), "example", {"en": "{count:row|rows}: {samples:5}"})
    translator = Translator()
    assert translator("ledger.example", count=1, samples=["{x}"]) == "1 row: {x}"
    truncated_list = translator("word.and_more", items="a, b, c, d, e", count=2)
    assert translator("ledger.example", count=7, samples=list("abcdefg")) == f"7 rows: {truncated_list}"


@pytest.mark.parametrize(
    ("value", "text"), [(0.00004, "0.00004"), (12345.6, "12346"), (250.0, "250"), (1.2345, "1.23"), (float("nan"), "–")]
)
def test_number_formatting(value, text):
    assert format_number(value) == text


def test_percentage_below_one_is_not_rounded_to_100():
    assert format_percent(0.998) == ">99%"


def test_chinese_text_has_spaces_only_around_latin_names():
    translator = Translator("zh")
    assert translator("verdict.likeliest", source="L8") == "最可能是 L8。"
    assert translator("verdict.likeliest", source="奥灰水") == "最可能是奥灰水。"
