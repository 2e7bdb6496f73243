"""Form fields that several Reuse pages share: standards, analytes and rows of limits."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from starlette.datastructures import ImmutableMultiDict

from minewater.core.analytes import HYDRAULIC_KEYS, PRESENCE, load_analytes
from minewater.core.diagnostics import InputError, Translator
from minewater.project.config_edits import get_permit_name
from minewater.project.reuse_config import PERMIT_PREFIX
from minewater.quality.permit_form import PermitFormRow
from minewater.quality.standard import GROUNDWATER_STANDARD, US_USE_STANDARDS, USE_STANDARDS, load_bundled_standard
from minewater.web.context import RequestContext


def list_standard_groups(context: RequestContext, selected: Sequence[str] = ()) -> dict[str, dict[str, str]]:
    """Return the title of each permit and bundled level by key, in labelled groups.

    A US standard is listed only if it is among the project's uses or in `selected`.
    """
    translator = context.translator
    names = map(get_permit_name, context.snapshot.config.permits)
    levels = {
        level.key: translator.select_translation(level.title)
        for standard in (*USE_STANDARDS, GROUNDWATER_STANDARD)
        for level in load_bundled_standard(standard)
        if standard not in US_USE_STANDARDS or standard in context.uses or level.key in selected
    }
    return {
        translator("app.permits"): {PERMIT_PREFIX + name: name for name in names},
        translator("reuse_form.bundled_standards"): levels,
    }


def get_standard_titles(context: RequestContext, standards: Sequence[str]) -> list[str]:
    """Return the titles of `standards`. Raise `InputError` if one is neither a permit nor a bundled level."""
    titles = {key: title for group in list_standard_groups(context, standards).values() for key, title in group.items()}
    if unknown := [name for name in standards if name not in titles]:
        raise InputError("reuse_form.entry_missing", name=unknown[0].removeprefix(PERMIT_PREFIX))
    return [titles[name] for name in standards]


def validate_standards(context: RequestContext, fields: Sequence[str]) -> tuple[str, ...]:
    """Return the standards selected in `fields`, of which some are blank."""
    standards = tuple(filter(None, fields))
    get_standard_titles(context, standards)
    return standards


def list_analyte_names(translator: Translator) -> list[str]:
    analytes = load_analytes().values()
    return [
        translator.format_analyte(analyte.key)
        for analyte in analytes
        if analyte.unit != PRESENCE and analyte.key not in HYDRAULIC_KEYS
    ]


def read_rows[Row](fields: ImmutableMultiDict[str, str], make_row: Callable[..., Row], *names: str) -> list[Row]:
    """Return a row for each set of the repeated `fields` called `names`, without the trailing blank ones."""
    rows = list(zip_longest(*map(fields.getlist, names), fillvalue=""))
    while rows and not any(rows[-1]):
        rows.pop()
    return [make_row(*texts) for texts in rows]


def read_limit_rows(fields: ImmutableMultiDict[str, str]) -> list[PermitFormRow]:
    return read_rows(fields, PermitFormRow, "analyte", "low", "high", "unit")


def pad_limit_rows(rows: Sequence[PermitFormRow], blank_count: int) -> list[PermitFormRow]:
    return [*rows, *[PermitFormRow("", "", "", "")] * blank_count]
