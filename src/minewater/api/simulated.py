"""The simulated tables of the demo, for examples."""

from minewater.core.arguments import validate_choice
from minewater.core.diagnostics import Translator
from minewater.io.reader import read_samples
from minewater.report.views.demo import simulate_demo_mine
from minewater.samples.table import Samples

TABLES = ("ledger", "inrush", "monitoring", "quality", "gauges")


def simulated_samples(table: str = "ledger", lang: str = "en") -> Samples:
    """Return one table of the simulated mine that `minewater demo` uses. It contains no measured values.

    Parameters
    ----------
    table : {"ledger", "inrush", "monitoring", "quality", "gauges"}
        Past analyses of four sources; three new samples; one site over time; analyses of 24 indicators; or a face's
        flow with two boreholes' water levels and the rainfall.
    lang : {"en", "zh"}
        Language of the source names.

    Returns
    -------
    Samples
        The major ions are in mg/L. Results and figures derived from them are labelled as simulated.

    Examples
    --------
    >>> import minewater as mw
    >>> len(mw.simulated_samples("inrush"))
    3
    """
    name = validate_choice(table, "table", TABLES)
    return read_samples(getattr(simulate_demo_mine(Translator(lang)), name))
