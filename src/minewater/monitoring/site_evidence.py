"""Pass what a site's history shows to the verdict and the mixing fractions, so that the three agree."""

import numpy as np

from minewater.core.arrays import Ints
from minewater.identification.classification import Classifications
from minewater.identification.mixing_fractions import SiteInflows
from minewater.mixing.mass_balance import to_concentrations
from minewater.monitoring.alarms import Alarms
from minewater.monitoring.ion_changes import AlarmLevel


def raise_alarmed_hazards(verdicts: Classifications, alarms: Alarms, rows: Ints) -> Classifications:
    """Return `verdicts`, which are those of `rows` of `alarms`, with every source of a hazard alarm indicated."""
    sources = verdicts.model.sources
    is_alarmed = np.zeros(verdicts.causes.shape, dtype=bool)
    max_fractions = np.ones(verdicts.causes.shape)  # flow and head do not bound a fraction
    for index in np.flatnonzero((alarms.levels[rows] == AlarmLevel.HAZARD) | alarms.may_be_raised[rows]).tolist():
        alarm = alarms.get_current_alarm(int(rows[index]))
        is_alarmed[index] = np.isin(sources, alarm.hazards)
        for name in alarm.mixing_hazards:
            max_fractions[index, sources.index(name)] = np.ceil(100 * alarm.fractions[name].high) / 100
    return verdicts.with_site_evidence(is_alarmed, max_fractions)


def collect_site_inflows(alarms: Alarms, rows: Ints) -> SiteInflows:
    """Return the baselines of `rows`, and the fractions that `alarms` reports as mixed in since."""
    model = alarms.verdicts.model
    decision_rows = alarms.decision_rows[rows]
    fractions = np.full((len(rows), len(model.sources), 3), np.nan)
    fractions[:, list(map(model.sources.index, model.hazardous))] = alarms.ions.fractions[decision_rows].round(3)
    alarm_sources = np.full(len(rows), -1)
    for index in np.flatnonzero(alarms.ions.levels[rows] == AlarmLevel.HAZARD).tolist():
        alarm_sources[index] = model.sources.index(alarms[int(rows[index])].source)
    return SiteInflows(to_concentrations(alarms.ions.centre[decision_rows]), fractions, alarm_sources)
