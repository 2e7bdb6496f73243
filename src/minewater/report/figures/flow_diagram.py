"""The flow diagram of a reuse plan: a Sankey diagram from streams, through treatment trains, to their destinations."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from rich.cells import cell_len, chop_cells

from minewater.core.diagnostics import to_printable
from minewater.report.figures.canvas import DARK_GREY, FOREGROUND, LIGHT_GREY, RED, get_colour, open_canvas
from minewater.report.views.plan_text import PlanFormatter
from minewater.reuse.planning import Plan

MAX_NODES = 10  # smaller streams, and smaller uses, are drawn as one
MAX_LABEL_LINES = 4
LABEL_WIDTHS = (18, 20, 20)  # in terminal cells, by column
FIGURE_WIDTH_INCHES = 6.2
FLOW_HEIGHT_INCHES = 2.2  # of all flows together
LINE_HEIGHT_INCHES = 0.17
NODE_GAP_INCHES = 0.12
NODE_HALF_WIDTH = 0.025
TRAIN_HALF_WIDTH = 0.4  # ribbons are level this far from a train's node, so that none crosses its label
COLUMN_COUNT = 3


class _Node(NamedTuple):
    """`rank` orders the nodes of a column."""

    column: int
    rank: int
    name: str


type _Path = tuple[_Node, _Node, _Node]


@dataclass(frozen=True)
class _NodeLayout:
    """Positions in inches from the top."""

    top: float
    height: float
    label: str


def draw_flow_diagram(plan: Plan, formatter: PlanFormatter, simulated: bool, ax: Axes | None = None) -> Axes:
    paths = _collect_paths(plan, formatter)
    scale = FLOW_HEIGHT_INCHES / (sum(paths.values()) or 1.0)
    layouts, height = _lay_out_nodes(paths, scale, formatter)
    with open_canvas(ax, (FIGURE_WIDTH_INCHES, height / 0.77), simulated, formatter.translator) as axes:
        for column in range(COLUMN_COUNT - 1):
            _draw_ribbons(axes, paths, layouts, column, scale)
        for node, layout in layouts.items():
            is_concentrate = node.column == COLUMN_COUNT - 1 and node.rank == len(plan.blends) + 1
            is_surplus = node.column == COLUMN_COUNT - 1 and node.rank == len(plan.blends)
            colour = (
                get_colour(node.rank)
                if node.column == 0
                else RED
                if is_concentrate
                else LIGHT_GREY
                if is_surplus
                else DARK_GREY
            )
            corner = (node.column - NODE_HALF_WIDTH, layout.top)
            axes.add_patch(
                Rectangle(corner, 2 * NODE_HALF_WIDTH, max(layout.height, 0.01), color=colour, linewidth=0, zorder=3)
            )
            if node.column == 1:
                axes.text(1, layout.top - 0.03, layout.label, ha="center", va="bottom", color=FOREGROUND)
            else:
                x, alignment = (-0.05, "right") if node.column == 0 else (node.column + 0.05, "left")
                axes.text(x, layout.top + layout.height / 2, layout.label, ha=alignment, va="center", color=FOREGROUND)
        axes.set(xlim=(-0.05, COLUMN_COUNT - 0.95), ylim=(height, 0))
        axes.set_axis_off()
    return axes


def _collect_paths(plan: Plan, formatter: PlanFormatter) -> dict[_Path, float]:
    translator = formatter.translator
    streams = [stream for stream in plan.streams if stream.taken]
    largest = sorted(streams, key=lambda stream: -stream.taken)
    shown = streams if len(streams) <= MAX_NODES else largest[: MAX_NODES - 1]
    stream_nodes = {stream.route.supply: _Node(0, rank, stream.route.supply.name) for rank, stream in enumerate(shown)}
    others = _Node(0, len(shown), translator("plan.other_streams", count=len(streams) - len(shown)))
    uses = [use for use in plan.uses if use.components]
    minor_uses = sorted(uses, key=lambda use: -use.delivered)[MAX_NODES - 1 :] if len(uses) > MAX_NODES else []
    other_uses = _Node(2, len(plan.uses) - 1, translator("plan.other_uses", count=len(minor_uses)))
    flows = [
        (
            part.source.route,
            other_uses if blend in minor_uses else _Node(2, rank, formatter.format_use(blend)),
            part.flow,
        )
        for rank, blend in enumerate(plan.blends)
        for part in blend.components
    ]
    surplus = _Node(2, len(plan.blends), translator("plan.surplus"))
    concentrate = _Node(2, len(plan.blends) + 1, translator("plan.concentrate"))
    flows += [(stream.route, surplus, stream.surplus) for stream in plan.streams if stream.surplus]
    flows += [(item.route, concentrate, item.retained) for item in plan.concentrates if item.retained]
    paths: dict[_Path, float] = {}
    for route, destination, flow in flows:
        train = _Node(1, len(route.steps) + 100 * (route.recovery < 1), formatter.format_train(route.steps))
        path = (stream_nodes.get(route.supply, others), train, destination)
        paths[path] = paths.get(path, 0.0) + flow
    return paths


def _lay_out_nodes(
    paths: dict[_Path, float], scale: float, formatter: PlanFormatter
) -> tuple[dict[_Node, _NodeLayout], float]:
    """Return the layout of each node, with room for its label, and the total height."""
    totals: dict[_Node, float] = {}
    for path, flow in paths.items():
        for node in path:
            totals[node] = totals.get(node, 0.0) + flow
    labels = {node: _wrap_label(node, formatter.make_rate_cell(flow).text) for node, flow in totals.items()}
    label_heights = {node: LINE_HEIGHT_INCHES * (label.count("\n") + 1) for node, label in labels.items()}
    slots = {
        node: NODE_GAP_INCHES
        + (flow * scale + label_heights[node] if node.column == 1 else max(flow * scale, label_heights[node]))
        for node, flow in totals.items()
    }
    column_heights = [
        sum(slot for node, slot in slots.items() if node.column == column) for column in range(COLUMN_COUNT)
    ]
    height = max(*column_heights, 1.0)
    node_counts = Counter(node.column for node in totals)
    offsets = [0.0] * COLUMN_COUNT
    layouts = {}
    for node in sorted(totals):
        padding = (height - column_heights[node.column]) / node_counts[node.column]
        node_height = totals[node] * scale
        label_offset = label_heights[node] / 2 if node.column == 1 else 0.0
        top = offsets[node.column] + (slots[node] + padding - node_height) / 2 + label_offset
        layouts[node] = _NodeLayout(top, node_height, labels[node])
        offsets[node.column] += slots[node] + padding
    return layouts, height


def _wrap_label(node: _Node, flow_text: str) -> str:
    """Return the name on lines of its column's width, broken between words or steps where possible, and the flow."""
    width = LABEL_WIDTHS[node.column]
    lines = [""]
    for word in to_printable(node.name).replace("＋", "＋\0").replace(" ", " \0").split("\0"):
        if len(chop_cells((lines[-1] + word).rstrip(), width)) > 1:
            lines += chop_cells(word, width)
        else:
            lines[-1] += word
    lines = [line.strip() for line in lines if line.strip()]
    if len(lines) > MAX_LABEL_LINES:
        lines[MAX_LABEL_LINES - 1 :] = [f"…{lines[-1]}"]
    is_inline = node.column == 1 and cell_len(f"{''.join(lines[-1:])}  {flow_text}") <= width
    return "\n".join(lines) + ("  " if is_inline else "\n") + flow_text


def _draw_ribbons(
    axes: Axes, paths: dict[_Path, float], layouts: dict[_Node, _NodeLayout], column: int, scale: float
) -> None:
    """Draw each path between `column` and the next, in the colour of its stream."""

    def stack_paths(node_column: int) -> dict[_Path, float]:
        # One order on both sides of a train keeps each ribbon continuous through it.
        offsets = {node: layout.top for node, layout in layouts.items()}
        tops = {}
        for path in sorted(paths, key=lambda path: (path[1], path[0], path[2])):
            tops[path] = offsets[path[node_column]]
            offsets[path[node_column]] += paths[path] * scale
        return tops

    starts, ends = stack_paths(column), stack_paths(column + 1)
    position = np.linspace(0, 1, 80)
    transition = ((position - column * TRAIN_HALF_WIDTH) / (1 - TRAIN_HALF_WIDTH)).clip(0, 1)
    progress = transition**2 * (3 - 2 * transition)
    for path, flow in paths.items():
        top = starts[path] + (ends[path] - starts[path]) * progress
        colour = get_colour(path[0].rank)
        axes.fill_between(column + position, top, top + max(flow * scale, 0.008), color=colour, alpha=0.4, linewidth=0)
