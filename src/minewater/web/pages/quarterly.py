"""The quarterly report, and each site's charts against its limits."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from fastapi import Response

from minewater.core.diagnostics import InputError
from minewater.core.storage import File, Upload
from minewater.jobs.quarterly import (
    QuarterlyReport,
    assess_all_dates,
    list_report_periods,
    list_standard_choices,
    prepare_report,
)
from minewater.quality.standard import GROUNDWATER_STANDARD, US_USE_STANDARDS, USE_STANDARDS
from minewater.report.blocks import Block, Heading
from minewater.report.documents import add_notes, build_document_blocks
from minewater.report.views.quarterly import build_chart_blocks, build_quarterly_view, build_report_stem
from minewater.report.views.quarterly_cells import format_point_name
from minewater.report.views.quarterly_conclusion import build_deterioration_blocks
from minewater.web.context import Context, RequestContext
from minewater.web.forms import create_router
from minewater.web.layout import render_page
from minewater.web.state import RenderedFragment
from minewater.web.tasks import Task, TaskStatus

MAX_LISTED_PERIODS = 8
MAX_FLOW_FIELDS = 20
_STANDARD_FIELDS = ("standard", "second_standard", "well_standard")

router = create_router()


def _read_permits(context: RequestContext) -> list[Upload]:
    return list(map(context.project.file.read_attachment, context.snapshot.config.permits))


def _list_standard_options(context: RequestContext, names: Sequence[str]) -> list[tuple[str, str]]:
    return [(level.key, context.translator.select_translation(level.title)) for level in list_standard_choices(names)]


def _read_standards(context: RequestContext) -> list[File]:
    """Return the permits, and the bundled levels that the query selects. The query never names a file."""
    choices = [key for field in _STANDARD_FIELDS if (key := context.query.get(field))]
    if not set(choices) <= {level.key for level in list_standard_choices([*USE_STANDARDS, GROUNDWATER_STANDARD])}:
        raise InputError("app.bad_request")
    return [*_read_permits(context), *choices]


@router.get("/quarterly")
def show_report(context: Context, period: str = "", mine: str = "", download: str | None = None) -> Response:
    """Show the report on `period`. The query's `outfall` and `flow` are parallel lists of stated discharges."""
    translator = context.translator
    pairs = zip_longest(context.query.getlist("outfall"), context.query.getlist("flow"), fillvalue="")
    flows = dict(list(pairs)[:MAX_FLOW_FIELDS])
    options = (period, mine, *(context.query.get(field) for field in _STANDARD_FIELDS))

    def prepare_with_flows(stated_flows: dict[str, str]) -> QuarterlyReport:
        samples = context.snapshot.get_samples("quality")
        return prepare_report(samples, _read_standards(context), period, stated_flows, mine or context.project.name)

    task = context.submit_task(("report", options), lambda _: prepare_with_flows({}))

    def load_report() -> QuarterlyReport:
        # After a change of period, the form may submit the flow of an outfall that has no samples.
        stated_flows = {point.name: flows[point.name] for point in task.result().outfalls if flows.get(point.name)}
        return prepare_with_flows(stated_flows) if stated_flows else task.result()

    if download is not None:
        report = load_report()
        name = build_report_stem(report, translator)
        return context.send_document(name, download, lambda translator: build_quarterly_view(report, translator))

    def build_blocks() -> list[Block]:
        view = build_quarterly_view(load_report(), translator)
        return [Heading(view.title), *build_document_blocks(view, translator, with_notes=True)]

    def list_choices(_: object) -> dict[str, Any]:
        choices: dict[str, Any] = {
            "periods": list_report_periods(context.snapshot.get_samples("quality"))[:MAX_LISTED_PERIODS]
        }
        try:
            return choices | {"report": task.result()}
        except InputError:  # the form stays, and the report's task shows the error
            return choices | {"report": None}

    standard_names = [name for name in USE_STANDARDS if translator.language != "zh" or name not in US_USE_STANDARDS]
    variables = {
        "choices": context.wait_until_deadline(context.submit_task(("report choices", options), list_choices)),
        "result": context.render_blocks(("report blocks", options, tuple(flows.items())), build_blocks),
        "flows": flows,
        "max_flow_fields": MAX_FLOW_FIELDS,
        "outfall_standards": _list_standard_options(context, standard_names),
        "well_standards": _list_standard_options(context, [GROUNDWATER_STANDARD]),
        "format_point_name": format_point_name,
    }
    return render_page(context, "quarterly", "quality", translator("app.quarterly"), **variables)


def start_assessment(context: RequestContext) -> Task[QuarterlyReport]:
    """Assess all dates of the quality dataset, or of the monitoring dataset if that is empty."""
    snapshot = context.snapshot
    is_monitoring = snapshot.list_numbers("monitoring") and not snapshot.list_numbers("quality")

    def assess_samples(_: object) -> QuarterlyReport:
        return assess_all_dates(
            snapshot.get_samples("monitoring" if is_monitoring else "quality"), _read_permits(context)
        )

    return context.submit_task("all dates", assess_samples)


@router.get("/charts")
def show_charts(context: Context, site: str = "") -> Response:
    """Chart the whole record of `site`, or of the first site with an exceedance. This needs no ledger or model."""
    translator = context.translator
    task = start_assessment(context)

    def build_blocks() -> list[Block]:
        report = task.result()
        point = report.select_point(site) if site else report.priority_point
        blocks = [Heading(format_point_name(point, translator)), *build_chart_blocks(report, point, translator)]
        return add_notes(blocks, report.notes, translator)

    variables = {
        "assessment": context.wait_until_deadline(task),
        "result": context.render_blocks(("charts", site), build_blocks),
    }
    return render_page(context, "charts", "quality", translator("app.charts"), **variables)


def render_deteriorations(context: RequestContext) -> TaskStatus[RenderedFragment]:
    """Return the Overview's list of worsening wells."""
    task = start_assessment(context)
    return context.render_blocks("worsening", lambda: build_deterioration_blocks(task.result(), context.translator))
