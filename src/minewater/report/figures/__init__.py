"""Figures. Each function draws on the matplotlib axes `ax`, or on a new figure, and returns the axes."""

from minewater.report.figures.boxes import box_plots, saturation
from minewater.report.figures.canvas import save
from minewater.report.figures.discriminant import canonical_scores
from minewater.report.figures.evidence import evidence
from minewater.report.figures.geochemistry import chloro_alkaline, ion_ratios, isotopes
from minewater.report.figures.hydrograph import hydrograph
from minewater.report.figures.identification import (
    belief_bars,
    belief_path,
    blend_shares,
    confusion,
    ranking,
    share_trend,
)
from minewater.report.figures.irrigation import ussl, wilcox
from minewater.report.figures.limit_charts import limit_trends
from minewater.report.figures.monitoring import site_course
from minewater.report.figures.multivariate import cluster_tree, correlations
from minewater.report.figures.profiles import gibbs, schoeller, stiff
from minewater.report.figures.quality import class_map, fitness_curve, predicted_actual, scree
from minewater.report.figures.study import (
    draw_chain_diagram,
    draw_network_diagram,
    plot_errors,
    plot_input_correlations,
    plot_layer_output,
    plot_metric_by_layer,
    plot_scores,
)
from minewater.report.figures.trilinear import durov, piper

__all__ = [
    "belief_bars",
    "belief_path",
    "blend_shares",
    "box_plots",
    "canonical_scores",
    "chloro_alkaline",
    "class_map",
    "cluster_tree",
    "confusion",
    "correlations",
    "draw_chain_diagram",
    "draw_network_diagram",
    "durov",
    "evidence",
    "fitness_curve",
    "gibbs",
    "hydrograph",
    "ion_ratios",
    "isotopes",
    "limit_trends",
    "piper",
    "plot_errors",
    "plot_input_correlations",
    "plot_layer_output",
    "plot_metric_by_layer",
    "plot_scores",
    "predicted_actual",
    "ranking",
    "saturation",
    "save",
    "schoeller",
    "scree",
    "share_trend",
    "site_course",
    "stiff",
    "ussl",
    "wilcox",
]
