"""Change detection: each monitoring site against its baseline."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Form, Response

from minewater.core.diagnostics import InputError
from minewater.io.parsing.normalization import make_label_key
from minewater.jobs.inputs import load_response_actions, load_watch_inputs
from minewater.jobs.mix import estimate_monitored_mixtures
from minewater.jobs.watch import BaselinePeriod, MonitoringResult, detect_changes
from minewater.project.monitored_sites import set_baseline_period
from minewater.report.blocks import Block, Heading, Picture, Text
from minewater.report.documents import add_notes
from minewater.report.views import mix
from minewater.report.views import watch as view
from minewater.web.context import Context, RequestContext, redirect_to
from minewater.web.forms import FormText, create_router
from minewater.web.layout import render_page

MAX_PLOTTED_SITES = 5

router = create_router()


def compute_monitoring_result(context: RequestContext, site: str = "") -> MonitoringResult | None:
    """Block until the result for `site`, or for all sites, is ready. Return None without monitoring samples."""

    def compute_result(_: object) -> MonitoringResult | None:
        if (inputs := load_watch_inputs(context.snapshot, site or None)) is None:
            return None
        samples, baselines = inputs
        actions_file = load_response_actions(context.project.file, context.snapshot)
        return detect_changes(samples, context.wait_for_training(), baselines=baselines, actions_file=actions_file)

    return context.submit_task(("watch", site), compute_result).result()


def _require_result(context: RequestContext, site: str) -> MonitoringResult:
    result = compute_monitoring_result(context, site)
    if result is None:
        raise InputError("mine.empty_monitoring", file=context.project.name)
    return result


def _append_notes(context: RequestContext, result: MonitoringResult, blocks: list[Block]) -> list[Block]:
    notes = [note for note in result.notes if note.code != "read.about_file"]  # the model page shows these
    footer = [
        *view.build_past_alarm_blocks(result, context.translator),
        *view.build_reliability_blocks(result, context.translator),
    ]
    return add_notes([*blocks, *footer], notes, context.translator)


def _export_result(context: RequestContext, site: str, output_format: str) -> Response:
    name = "_".join(filter(None, [context.project.name, site, context.translator("app.watch")]))
    return context.send_document(
        name, output_format, lambda translator: view.build_watch_view(_require_result(context, site), translator)
    )


@router.get("/watch")
def show_sites(context: Context, site: str = "", at: str = "", download: str | None = None) -> Response:
    if download is not None:
        return _export_result(context, site, download)
    translator = context.translator

    def build_blocks() -> list[Block]:
        result = _require_result(context, site)
        blocks = [*view.build_warning_blocks(result, translator), *view.build_action_blocks(result, translator)]
        blocks += view.build_site_list_blocks(
            result, translator, lambda name: context.build_url("watch/site", site=name, at=at)
        )
        for site_result in result.alarm_sites_to_detail[:MAX_PLOTTED_SITES]:
            blocks += view.build_site_detail_blocks(result, site_result, translator)
        return _append_notes(context, result, blocks)

    fragment = context.render_blocks(("sites", site), build_blocks)
    return render_page(context, "result", "watch", translator("app.question_watch"), result=fragment)


@router.get("/watch/site")
def show_site(context: Context, site: str = "", download: str | None = None) -> Response:
    if download is not None:
        return _export_result(context, site, download)
    if not site:
        return redirect_to(context.build_url("watch"))
    translator = context.translator

    def build_blocks() -> list[Block]:
        result = _require_result(context, site)
        blocks = view.build_warning_blocks(result, translator, include_counts=False)
        blocks += view.build_action_blocks(result, translator)
        for site_result in result.sites:  # one for each treatment stage of the site
            blocks += view.build_site_detail_blocks(result, site_result, translator)
        return _append_notes(context, result, [*blocks, *_build_mixing_blocks(context, result)])

    periods = (
        period for period in context.snapshot.config.baselines if make_label_key(period.site) == make_label_key(site)
    )
    fragment = context.render_blocks(("site", site), build_blocks)
    return render_page(context, "site", "watch", site, result=fragment, period=next(periods, BaselinePeriod()))


def _build_mixing_blocks(context: RequestContext, result: MonitoringResult) -> list[Block]:
    from minewater.report.figures import share_trend

    if not result.alarms.has_analysis.any():
        return []
    translator = context.translator
    heading = Heading(translator("app.blends"))
    try:
        mixture = estimate_monitored_mixtures(result, context.wait_for_training())
    except InputError as error:
        return [heading, Text(translator.format_finding(error.finding), "aside")]
    blocks: list[Block] = [heading, *mix.build_time_series_blocks(mixture, translator)]
    if mixture.time_series:
        blocks.append(Picture(lambda: share_trend(mixture, lang=translator.language), translator("app.blends")))
    return [*blocks, *mix.build_fraction_blocks(mixture, translator)]


@router.post("/watch/site")
def set_baseline(
    context: Context, do: Annotated[Literal["fix", "free"], Form()], start: FormText, end: FormText, site: str = ""
) -> Response:
    """Fix the baseline of `site` to the period from `start` to `end`, or restore the default baseline."""
    period = BaselinePeriod(site=site)
    if do == "fix":
        period = replace(period, start=start.strip(), end=end.strip())
        if not period.start and not period.end:
            raise InputError("app.needs_period")
    return context.apply_change(lambda snapshot: set_baseline_period(snapshot, period))
