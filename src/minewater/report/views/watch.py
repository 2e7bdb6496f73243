"""View of change detection at monitoring sites, with the sites in alarm first."""

from collections import Counter
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from minewater.core.analytes import HYDRAULIC_KEYS, PRESENCE
from minewater.core.diagnostics import Translator, format_number, format_percent
from minewater.jobs.watch import MonitoringResult, SiteStatus
from minewater.monitoring.alarms import Alarm
from minewater.monitoring.baseline_windows import WINDOW_SIZE
from minewater.monitoring.drawdown import MAX_LAG_DAYS, MAX_LEAD_DAYS
from minewater.monitoring.ion_changes import FALSE_HAZARD_RATE_RANGE
from minewater.report.blocks import (
    ALARM_STYLES,
    Block,
    Bullets,
    Cell,
    Heading,
    Picture,
    Rows,
    Signatures,
    Table,
    Text,
    View,
    build_truncation_note,
    make_count_cell,
)
from minewater.report.views.alarms import (
    build_alarms_sheet,
    build_sites_sheet,
    format_alarm,
    format_alarm_level,
    format_baseline_range,
    format_baseline_value,
    format_deviation_value,
    format_fraction,
    format_sample_time,
    iter_alarm_records,
    summarize_alarms,
)
from minewater.report.views.flow_links import build_borehole_blocks, format_site_actions
from minewater.report.views.verdict import (
    build_hazard_header,
    build_verdict_blocks,
    format_hazard_indicators,
    make_hazard_cells,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SITES = 300
MAX_ALARMS = 30
MAX_SITE_FIGURES = 40
MAX_DEVIATIONS = 6  # per past alarm
CONTROL_CHART_COST = 0.3  # see `Picture.cost`


def build_watch_view(result: MonitoringResult, translator: Translator) -> View:
    def build_blocks() -> list[Block]:
        blocks = [*build_warning_blocks(result, translator), *build_action_blocks(result, translator)]
        blocks += build_site_list_blocks(result, translator)
        for site in result.alarm_sites_to_detail[:MAX_SITE_FIGURES]:
            blocks += build_site_detail_blocks(result, site, translator)
        blocks += build_past_alarm_blocks(result, translator)
        if normal_sites := [site for site in result.sites[:MAX_SITE_FIGURES] if not site.is_in_alarm]:
            blocks += [Heading(translator("watch.other_sites"), is_figure_only=True)]
            blocks += [figure for site in normal_sites for figure in build_site_figures(result, site, translator)]
        if len(result.sites) > MAX_SITE_FIGURES:
            blocks.append(Text(translator("watch.more_sites", count=MAX_SITE_FIGURES), "aside"))
        footer = translator(
            "memo.about", file=result.samples.name, count=len(result.samples), day=date.today().isoformat()
        )
        roles = [translator(f"memo.{role}") for role in ("prepared", "checked", "approved", "date")]
        return [*blocks, *build_reliability_blocks(result, translator), Text(footer, "aside"), Signatures(roles)]

    return View(
        title=translator("watch.title"),
        build_blocks=build_blocks,
        notes=result.notes,
        sheets=[build_alarms_sheet(result, translator), build_sites_sheet(result, translator)],
        iter_records=lambda: iter_alarm_records(result, translator),
        to_json_data=lambda: summarize_alarms(result, translator),
    )


def build_warning_blocks(
    result: MonitoringResult, translator: Translator, max_alarms: int = MAX_SITES, *, include_counts: bool = True
) -> list[Block]:
    """Return the site counts by alarm level, the active alarms, and the hazards that raise no alarm."""
    unclassified = result.model.unclassified
    blocks = [Text(translator("watch.unclassified", sources=unclassified), "bad")] if unclassified else []
    return [
        *blocks,
        *(_build_level_count_blocks(result, translator) if include_counts else ()),
        *build_alarm_blocks(result, translator, max_alarms),
        *_build_persistent_hazard_blocks(result, translator),
    ]


def build_action_blocks(
    result: MonitoringResult, translator: Translator, max_sites: int = MAX_SITES, level: int = 2
) -> list[Block]:
    """Return the response actions of the sites in alarm, in at most `max_sites` groups with equal actions."""
    sites_by_lines: dict[tuple[str, ...], list[str]] = {}
    for site in result.sites:
        if site.is_in_alarm and (lines := format_site_actions(result, site, translator)):
            sites_by_lines.setdefault(tuple(lines), []).append(site.name)
    if not sites_by_lines:
        return []
    blocks: list[Block] = [Heading(translator("memo.response_actions"), level)]
    for group_lines, names in list(sites_by_lines.items())[:max_sites]:
        blocks += [
            Text(translator("watch.at_site", site=translator.join_items(names, MAX_ALARMS), text="").strip()),
            Bullets(group_lines),
        ]
    note = translator("memo.plan_first" if result.response_actions else "memo.default_actions")
    return [*blocks, Text(note, "aside")]


def build_site_list_blocks(
    result: MonitoringResult, translator: Translator, get_site_url: Callable[[str], str] | None = None
) -> list[Block]:
    """Return a table of the sites, linked by `get_site_url` if given, and one of the samples without a site."""
    if not result.sites:
        return _build_missing_site_blocks(result, translator)
    table = _build_sites_table(result, translator)
    if get_site_url:
        table = table.with_links([get_site_url(site.name) for site in result.sites[:MAX_SITES]])
    notes = [*build_truncation_note(translator, len(table.rows), len(result.sites))]
    if result.alarms.has_analysis.any():
        notes.append(Text(translator("watch.about_table"), "aside"))
    return [Heading(translator("watch.sites")), table, *notes, *_build_missing_site_blocks(result, translator)]


def build_alarm_blocks(result: MonitoringResult, translator: Translator, max_alarms: int = MAX_ALARMS) -> list[Block]:
    """Return the active alarms and the data-quality warnings, which start the output of every command that warns."""
    alarm_sites = [site for site in result.sites if site.is_in_alarm]
    blocks: list[Block] = []
    for site in alarm_sites[:max_alarms]:
        text = translator("watch.at_site", site=site.name, text=format_alarm(result, site.alarm, translator))
        blocks.append(Text(text, ALARM_STYLES[site.alarm.level]))
    if omitted_sites := [site.name for site in alarm_sites[max_alarms:]]:
        blocks.append(Text(translator("watch.more_alarms", sites=omitted_sites), "bad"))
    if pending_sites := [site for site in result.sites if site.alarm.samples_needed and len(site.series.rows) > 1]:
        labels = [
            translator("watch.site_needs", site=site.name, count=site.alarm.samples_needed) for site in pending_sites
        ]
        blocks.append(Text(translator("watch.baseline_pending", sites=labels), "warn"))
    blocks += [Text(translator.format_finding(warning), "warn") for warning in result.warnings]
    if remarks := [(site.name, site.remark) for site in result.sites if site.remark]:
        quotations = [translator("watch.at_site", site=name, text=f"“{remark}”") for name, remark in remarks]
        blocks.append(Text(translator("watch.remarks", remarks=quotations), "warn"))
    return blocks


def build_sample_alarm_blocks(result: MonitoringResult, row: int, translator: Translator) -> list[Block]:
    """Return the alarm of the queried sample `row`, to precede its verdict, or [] if it has none."""
    alarm = result.get_alarm(row)
    return [] if alarm.onset_row is None else [Text(format_alarm(result, alarm, translator), ALARM_STYLES[alarm.level])]


def build_sample_flow_blocks(result: MonitoringResult, translator: Translator) -> list[Block]:
    """Return the boreholes and the hydrograph behind the alarm of a single queried sample, or [] if it has none."""
    if not result.sites or not (evidence := result.sites[0].alarm.flow_evidence):
        return []
    return [*build_borehole_blocks(evidence, translator), *build_site_figures(result, result.sites[0], translator)[-1:]]


def build_deviations_table(result: MonitoringResult, alarm: Alarm, translator: Translator) -> Table:
    rows: Rows = []
    for deviation in alarm.moved:
        cells: list[Cell | str] = [
            translator.format_feature(deviation.analyte),
            format_sample_time(result, deviation.row),
        ]
        if deviation.unit == PRESENCE:
            cells += ["", format_deviation_value(deviation, translator), "", ""]
        else:
            value = Cell(
                format_deviation_value(deviation, translator), deviation.value if deviation.qualifier == "=" else None
            )
            cells += [
                deviation.unit,
                value,
                Cell(format_baseline_value(deviation, deviation.usual), deviation.usual),
                format_baseline_range(deviation),
            ]
        rows.append(cells)
    header = ("word.analyte", "watch.when", "word.unit", "word.result", "watch.usual", "watch.usual_range")
    return Table(list(map(translator, header)), rows)


def build_site_figure(result: MonitoringResult, site: SiteStatus, translator: Translator) -> Picture:
    """Return the figure that shows the alarm of `site` best."""
    figures = build_site_figures(result, site, translator) or [_build_control_charts(result, site, translator)]
    shows_link = site.alarm.linked_flows or (site.alarm.flow_evidence and site.alarm.flow_evidence.drawdowns)
    return figures[-1 if shows_link and not site.alarm.source else 0]


def build_site_figures(result: MonitoringResult, site: SiteStatus, translator: Translator) -> list[Picture]:
    """Return the control charts of `site`, and its hydrograph if there is a head or rainfall to plot with the flow."""
    gauges = result.select_gauges(site)
    has_hydrograph = bool(gauges.flows and (gauges.boreholes or gauges.rainfall))
    rows = site.series.rows
    keys = [key for key, chart in result.alarms.charts.items() if chart.qualifiers[rows].any()]
    has_charts = any(key not in HYDRAULIC_KEYS or not has_hydrograph for key in keys)
    figures = [_build_control_charts(result, site, translator)] if has_charts else []
    if has_hydrograph:
        figures.append(
            Picture(
                partial(_draw_hydrograph, result, site.name, translator.language),
                translator("flow.figure", site=site.name),
                14,
            )
        )
    return figures


def _build_control_charts(result: MonitoringResult, site: SiteStatus, translator: Translator) -> Picture:
    draw_figure = partial(_draw_control_charts, result, site.name, translator.language)
    code = "watch.figure" if result.has_fractions(site) else "watch.figure_without_ions"
    return Picture(
        draw_figure, translator(code, site=site.name, confidence=result.confidence), 14, cost=CONTROL_CHART_COST
    )


def _draw_control_charts(result: MonitoringResult, site: str, language: str) -> Axes:
    from minewater.report.figures.monitoring import site_course

    return site_course(result, site, lang=language)


def _draw_hydrograph(result: MonitoringResult, site: str, language: str) -> Axes:
    from minewater.report.figures.hydrograph import hydrograph

    return hydrograph(result, site, lang=language)


def _build_level_count_blocks(result: MonitoringResult, translator: Translator) -> list[Block]:
    if not result.sites:
        return []
    alarms = [site.alarm for site in result.sites if not site.is_rain_gauge]
    levels = Counter(alarm.level for alarm in alarms if not alarm.is_partly_compared)
    parts = [translator(f"watch.tally_{level}", count=levels[level]) for level in ALARM_STYLES if levels[level]]
    if partly_compared_count := len(alarms) - levels.total():
        parts.append(translator("watch.tally_none_in_part", count=partly_compared_count))
    if rain_gauge_count := len(result.sites) - len(alarms):
        parts.append(translator("flow.tally_rain_gauges", count=rain_gauge_count))
    return [
        Text(translator("watch.site_counts", count=len(result.sites), parts=translator.join_clauses(parts)), "lead")
    ]


def _build_persistent_hazard_blocks(result: MonitoringResult, translator: Translator) -> list[Block]:
    """Return warnings for hazardous water that raises no alarm, because it was already present in the baseline."""
    verdicts = result.verdicts
    other_sites = [site for site in result.sites if site.alarm.level != "hazard"]
    blocks: list[Block] = []
    for source in result.model.hazardous:
        indicated = [site for site in other_sites if verdicts.is_indicated[site.latest_ion_row]]
        if names := [
            site.name for site in indicated if verdicts[site.latest_ion_row].hazards[source].level == "indicated"
        ]:
            blocks.append(Text(translator("watch.hazard_without_shift", source=source, sites=names), "bad"))
    if names := [site.name for site in result.sites if site.latest_row in verdicts.indicators]:
        blocks.append(Text(translator("watch.with_indicators", sites=names), "bad"))
    if not result.model.hazardous and not result.model.unclassified:
        blocks.append(Text(translator("watch.no_hazards"), "warn"))
    return blocks


def _make_verdict_cells(result: MonitoringResult, row: int, translator: Translator) -> list[Cell | str]:
    verdict = result.verdicts[row]
    if not result.alarms.has_analysis[row]:
        hazard_count = len(build_hazard_header(result.model, translator))
        return [
            translator("flow.gauge" if verdict.is_gauge else "flow.no_analysis"),
            *[format_number(None)] * hazard_count,
        ]
    is_critical = verdict.source is None or verdict.source in (*verdict.hazards, *verdict.unclassified)
    source_cell = Cell(verdict.source or translator("identify.no_verdict"), style="bad" if is_critical else "")
    return [source_cell, *make_hazard_cells(verdict, result.model, translator)]


def _build_sites_table(result: MonitoringResult, translator: Translator) -> Table:
    rows = Rows()
    for site in result.sites[:MAX_SITES]:
        alarm = site.alarm
        text = (
            translator("watch.needs", count=alarm.samples_needed)
            if alarm.samples_needed
            else format_alarm_level(alarm, translator)
        )
        if site.is_rain_gauge:
            text = translator("flow.rain_gauge")
        state = Cell(text, style="warn" if alarm.is_partly_compared else ALARM_STYLES[alarm.level])
        cells: list[Cell | str] = [
            site.name,
            make_count_cell(len(site.series.rows)),
            format_sample_time(result, site.latest_row),
            state,
        ]
        rows.append([*cells, *_make_verdict_cells(result, site.latest_ion_row, translator)])
    header = [translator(key) for key in ("column.site", "word.samples", "watch.latest", "column.alarm")]
    if not result.alarms.has_analysis.any():
        return Table(header, [row[: len(header)] for row in rows])
    header += [translator("identify.most_likely"), *build_hazard_header(result.model, translator)]
    return Table(header, rows)


def _build_missing_site_blocks(result: MonitoringResult, translator: Translator) -> list[Block]:
    rows_without_site = [
        row for row, site in enumerate(result.alarms.sites) if not site and not result.alarms.is_rainfall[row]
    ]
    if not rows_without_site:
        return []
    sample_rows = sorted(sorted(rows_without_site, key=result.verdicts.priority.__getitem__)[:MAX_SITES])
    rows: Rows = [[result.samples.title(row), *_make_verdict_cells(result, row, translator)] for row in sample_rows]
    header = [
        translator("word.sample"),
        translator("identify.most_likely"),
        *build_hazard_header(result.model, translator),
    ]
    flagged_ids = [result.samples.qualified_ids[row] for row in rows_without_site if row in result.verdicts.indicators]
    blocks: list[Block] = [Heading(translator("watch.without_site"))]
    if flagged_ids:
        blocks.append(
            Text(
                translator(
                    "verdict.tally_signs", count=len(flagged_ids), total=len(rows_without_site), samples=flagged_ids
                ),
                "bad",
            )
        )
    return [*blocks, Table(header, rows), *build_truncation_note(translator, len(rows), len(rows_without_site))]


def build_site_detail_blocks(result: MonitoringResult, site: SiteStatus, translator: Translator) -> list[Block]:
    alarm = site.alarm
    title = translator("watch.at_site", site=site.name, text=format_alarm_level(alarm, translator))
    blocks: list[Block] = [
        Heading(title),
        Text(translator("watch.latest_is", sample=result.samples.title(site.latest_row))),
    ]
    if alarm.moved:
        blocks.append(build_deviations_table(result, alarm, translator))
    if alarm.source:
        fractions = [f"{name} {format_fraction(alarm.fractions[name])}" for name in alarm.mixing_hazards]
        blocks.append(Text(translator("watch.shares", shares=fractions, confidence=result.confidence)))
    if alarm.flow_evidence:
        blocks += [Heading(translator("flow.heading"), 3), *build_borehole_blocks(alarm.flow_evidence, translator)]
    has_analysis = result.alarms.has_analysis[site.latest_ion_row]
    if has_analysis:
        blocks.append(Heading(translator("watch.against_ledger"), 3))
    if (site.latest_ion_row != site.latest_row or not has_analysis) and site.latest_row in result.verdicts.indicators:
        blocks.append(Text(format_hazard_indicators(result.verdicts[site.latest_row], translator), "bad"))
    if has_analysis:
        verdict = result.verdicts[site.latest_ion_row]
        blocks += build_verdict_blocks(verdict, result.model, result.confidence, translator)
    return [*blocks, *build_site_figures(result, site, translator)]


def build_past_alarm_blocks(result: MonitoringResult, translator: Translator) -> list[Block]:
    past_alarms = [(site, episode) for site in result.sites for episode in reversed(site.past_alarms)]
    if not past_alarms:
        return []
    past_alarms.sort(key=lambda pair: -result.alarms.levels[pair[1].worst])
    rows: Rows = []
    for site, episode in past_alarms[:MAX_ALARMS]:
        alarm = result.alarms[episode.worst]
        period = " – ".join(
            dict.fromkeys([format_sample_time(result, episode.first), format_sample_time(result, episode.last)])
        )
        description = translator("watch.hazard_of", source=alarm.toward) if alarm.toward else translator("watch.change")
        names = [translator.format_feature(deviation.analyte) for deviation in alarm.moved]
        deviations_text = translator.join_items(
            [translator("caution_label.sign"), *names] if alarm.new_indicators else names, MAX_DEVIATIONS
        )
        rows.append([site.name, period, Cell(description, style=ALARM_STYLES[alarm.level]), deviations_text])
    header = [translator(key) for key in ("column.site", "watch.when", "column.alarm", "column.moved")]
    return [
        Heading(translator("watch.ended")),
        Table(header, rows),
        *build_truncation_note(translator, len(rows), len(past_alarms)),
    ]


def build_reliability_blocks(result: MonitoringResult, translator: Translator) -> list[Block]:
    """Return the smallest detectable mixing fraction at each site, the method, and the false alarm rate."""
    hazardous = result.model.hazardous
    lines = [translator("watch.method", count=WINDOW_SIZE)]
    blocks: list[Block] = [Heading(translator("watch.trust"))]
    sites = [site for site in result.sites if site.min_detectable_fractions]
    if sites:
        rows: Rows = [
            [
                site.name,
                *(_make_detection_limit_cell(site.min_detectable_fractions[name], translator) for name in hazardous),
            ]
            for site in sites[:MAX_SITES]
        ]
        blocks += [Text(translator("watch.least")), Table([translator("column.site"), *hazardous], rows)]
        blocks += build_truncation_note(translator, len(rows), len(sites))
    gauges = result.alarms.flow_links.gauges
    if gauges.flows and gauges.boreholes:
        lines.append(translator("flow.method", lead=MAX_LEAD_DAYS, lag=MAX_LAG_DAYS))
    if hazardous and result.alarms.has_analysis.any():
        low, high = FALSE_HAZARD_RATE_RANGE
        lines.append(translator("watch.false_alarms", low=round(100 * low), high=round(100 * high)))
    return [*blocks, Bullets([*lines, translator("memo.assumed")])]


def _make_detection_limit_cell(fraction: float | None, translator: Translator) -> Cell:
    return (
        Cell(translator("watch.undetectable"), style="warn")
        if fraction is None
        else Cell(format_percent(fraction), fraction)
    )
