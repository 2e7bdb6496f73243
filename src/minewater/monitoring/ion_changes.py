"""Sequential change detection in the major ions, and its alarm thresholds and power.

Each sample is tested before it enters a baseline, so later samples never affect its result. The initial baseline
detects slow drift. The rolling baseline is more sensitive to a step change, even after an earlier change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np

from minewater.core.arrays import Codes, Floats, Ints, Mask
from minewater.mixing.baseline_mixing import (
    FRACTION_GRID,
    SourceEndMembers,
    compute_fraction_intervals,
    score_fractions,
)
from minewater.mixing.mass_balance import ION_LOG_OFFSET
from minewater.monitoring.baseline import (
    RANGE_HALF_WIDTH,
    Baseline,
    fit_initial_baseline,
    fit_ion_baseline,
    fit_rolling_baseline,
)
from minewater.monitoring.baseline_windows import (
    MIN_BASELINE_SAMPLES,
    InitialWindow,
    RollingWindow,
    Segment,
    iter_batches,
    iter_steps,
)
from minewater.monitoring.hypotheses import (
    BaselineComparison,
    ChangeHypothesis,
    compute_log_mean_exp,
    select_hypotheses,
)

# Log-likelihood ratio thresholds for mixing with a hazardous source, with hysteresis.
HAZARD_RAISE_THRESHOLD = 1.5
EARLY_HAZARD_THRESHOLD = 5.5  # with one or two earlier samples, whose variance is unknown
HAZARD_HOLD_THRESHOLD = 0.4
# Significance levels of the distance from the baseline, with hysteresis.
CHANGE_RAISE_ALPHA = 0.012
CHANGE_HOLD_ALPHA = 0.025
INITIAL_BASELINE_WEIGHT = 2 / 3  # in the combined evidence; the rolling baseline has the remainder
# Range of the false hazard alarm rate at these thresholds, measured on real series by `benchmarks/watch.py`.
FALSE_HAZARD_RATE_RANGE = (0.02, 0.11)
CANDIDATE_FRACTIONS = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, np.nan])  # NaN: not detectable
TRIAL_COUNT = 10
MIN_POWER = 0.8
TRIAL_SEED = 0  # the trials approximate a fixed integral over the noise, so they ignore the user's seed
# Log-likelihood ratios.
BENIGN_SOURCE_MARGIN = 6.9  # 1000:1, as non-hazardous and hazardous sources overlap
DILUTION_MARGIN = 2.3  # 10:1, as mixing seldom preserves every ion ratio
ENTRY_ERROR_PENALTY = 3.0  # for assuming an entry error in addition to mixing
COMPARABLE_FIT_MARGIN = 1.1  # 1:3


class AlarmLevel(IntEnum):
    """Alarm levels in increasing severity, so that `max` combines them."""

    NO_BASELINE = 0
    NONE = 1
    CHANGE = 2
    HAZARD = 3


def combine_evidence(initial: Floats, rolling: Floats) -> Floats:
    """Return the weighted mean of the likelihood ratios against the two baselines, in log space."""
    return np.asarray(
        np.log(INITIAL_BASELINE_WEIGHT * np.exp(initial) + (1 - INITIAL_BASELINE_WEIGHT) * np.exp(rolling))
    )


def aggregate_evidence(evidence: Floats) -> Floats:
    """Return the log mean likelihood ratio over hazardous sources, so that more sources add few false alarms."""
    if evidence.shape[1] == 0:
        return np.full(len(evidence), -np.inf)
    return compute_log_mean_exp(evidence, (1,))


def estimate_detectable_fractions(
    initial_window: InitialWindow, rolling_window: RollingWindow, end_members: SourceEndMembers, hazards: Sequence[int]
) -> Floats:
    """Return the smallest of `CANDIDATE_FRACTIONS` detected with `MIN_POWER`, of shape (sites, hazards)."""
    site_count = len(rolling_window.measurements)
    initial = fit_initial_baseline(initial_window.get_measurements(site_count))
    rolling = fit_rolling_baseline(rolling_window.get_measurements(site_count))
    min_fractions = np.full((site_count, len(hazards)), np.nan)
    for column, source in enumerate(hazards):
        # Binary search over the candidate fractions.
        position = np.zeros(site_count, dtype=np.int64)
        for stride in (4, 2, 1):
            fractions = CANDIDATE_FRACTIONS[position + stride - 1]
            is_missed = _simulate_power(initial, rolling, end_members, source, fractions, len(hazards)) < MIN_POWER
            position[is_missed] += stride
        min_fractions[:, column] = CANDIDATE_FRACTIONS[position]
    min_fractions[initial.counts.max(1) < MIN_BASELINE_SAMPLES] = np.nan
    return min_fractions


def _simulate_power(
    initial: Baseline,
    rolling: Baseline,
    end_members: SourceEndMembers,
    source: int,
    fractions: Floats,
    hazard_count: int,
) -> Floats:
    """Return the fraction of Monte Carlo trials that raise an alarm. Each trial's end member is held out."""
    source_mg = end_members.get_concentrations(source, rolling.centre)
    noise = np.random.default_rng(TRIAL_SEED).standard_normal((TRIAL_COUNT, len(ION_LOG_OFFSET)))
    baseline_mg = np.exp(rolling.centre)
    alarm_counts = np.zeros(len(fractions))
    for trial, member in enumerate(_select_trial_indices(source_mg.shape[1])):
        mixture = (1 - fractions[:, None]) * baseline_mg + fractions[:, None] * (source_mg[:, member] + ION_LOG_OFFSET)
        logs = np.log(mixture) + np.linalg.cholesky(rolling.covariance) @ noise[trial]
        others = np.delete(source_mg, member, axis=1) if source_mg.shape[1] > 1 else source_mg
        evidence = combine_evidence(
            BaselineComparison(logs, initial).compute_evidence(others),
            BaselineComparison(logs, rolling).compute_evidence(others),
        )
        alarm_counts[evidence - np.log(hazard_count) > HAZARD_RAISE_THRESHOLD] += 1
    return alarm_counts / TRIAL_COUNT


def _select_trial_indices(count: int) -> Ints:
    return ((np.arange(TRIAL_COUNT) + 0.5) * count / TRIAL_COUNT).astype(np.int64)


@dataclass(frozen=True, eq=False)
class IonChanges:
    """Results by sample. `centre` and `std` are log concentrations of the baseline that decided the alarm.

    `evidence` and `fractions` (estimate, low, high) are by hazardous source, and `has_comparable_fit` is by source.
    `window_counts` and `detectable_fractions` are set for the last sample of each segment and apply to the next sample.
    `is_carried_over` marks an alarm that persists because the deviating ions were not measured again.
    """

    levels: Codes
    is_carried_over: Mask
    baseline_counts: Ints
    window_counts: Ints
    evidence: Floats
    fractions: Floats
    detectable_fractions: Floats
    centre: Floats
    std: Floats
    is_deviating: Mask
    hypothesis: Codes
    subject: Ints
    has_comparable_fit: Mask

    @staticmethod
    def create_empty(row_count: int, ion_count: int, source_count: int, hazard_count: int) -> IonChanges:
        return IonChanges(
            levels=np.full(row_count, AlarmLevel.NO_BASELINE, np.int8),
            is_carried_over=np.zeros(row_count, dtype=bool),
            baseline_counts=np.zeros(row_count, dtype=np.int64),
            window_counts=np.zeros(row_count, dtype=np.int64),
            evidence=np.zeros((row_count, hazard_count)),
            fractions=np.full((row_count, hazard_count, 3), np.nan),
            detectable_fractions=np.full((row_count, hazard_count), np.nan),
            centre=np.full((row_count, ion_count), np.nan),
            std=np.full((row_count, ion_count), np.nan),
            is_deviating=np.zeros((row_count, ion_count), dtype=bool),
            hypothesis=np.zeros(row_count, dtype=np.int8),
            subject=np.zeros(row_count, dtype=np.int64),
            has_comparable_fit=np.zeros((row_count, source_count), dtype=bool),
        )


@dataclass(frozen=True, eq=False)
class IonChangeDetector:
    end_members: SourceEndMembers
    hazards: Sequence[int]
    confidence: float

    def detect_changes(
        self, logs: Floats, is_right_censored: Mask, is_erroneous: Mask, segments: Sequence[Segment]
    ) -> IonChanges:
        """Test each row of `logs` (samples, ions) against the earlier rows of its segment.

        `is_right_censored` marks results such as ">500", for which `logs` holds the limit. A sample that `is_erroneous`
        cannot clear an active hazard alarm.
        """
        changes = self._create_empty_result(logs)
        for batch in iter_batches(segments):
            initial_window = InitialWindow(batch, logs.shape[1])
            rolling_window = RollingWindow(len(batch), logs.shape[1])
            levels = np.full(len(batch), AlarmLevel.NO_BASELINE, np.int8)
            is_deviating = np.zeros((len(batch), logs.shape[1]), dtype=bool)
            for rows, in_period in iter_steps(batch):
                count = len(rows)
                baseline = fit_initial_baseline(initial_window.get_measurements(count))
                measurements = np.where(is_right_censored[rows], np.fmax(logs[rows], baseline.centre), logs[rows])
                measurements[is_erroneous[rows] & (levels[:count] == AlarmLevel.HAZARD)] = np.nan
                initial = BaselineComparison(measurements, baseline)
                rolling = BaselineComparison(measurements, fit_rolling_baseline(rolling_window.get_measurements(count)))
                result = self._evaluate_step(initial, rolling, levels[:count], is_deviating[:count])
                for field in fields(IonChanges):
                    getattr(changes, field.name)[rows] = getattr(result, field.name)

                initial_window.add_measurements(measurements, result.levels < AlarmLevel.CHANGE, in_period)
                has_ions = ~np.isnan(measurements).all(1)
                rolling_window.add_measurements(
                    measurements, has_ions & (in_period | (result.levels < AlarmLevel.HAZARD))
                )
                self._discard_hazardous_outliers(
                    initial_window, rolling_window, has_ions & (result.levels < AlarmLevel.CHANGE)
                )
                # The user declared the period to be the baseline, so its alarms do not persist.
                levels = np.where(in_period, AlarmLevel.NONE, result.levels)
                is_deviating = np.where(result.is_carried_over[:, None], is_deviating[:count], result.is_deviating)
            last_rows = [segment.rows[-1] for segment in batch]
            changes.window_counts[last_rows] = initial_window.accepted_counts.max(1)
            changes.detectable_fractions[last_rows] = estimate_detectable_fractions(
                initial_window, rolling_window, self.end_members, self.hazards
            )
        return changes

    def _discard_hazardous_outliers(
        self, initial_window: InitialWindow, rolling_window: RollingWindow, was_accepted: Mask
    ) -> None:
        """Remove from both windows an initial sample that would raise a hazard alarm against the other samples.

        A site's first samples are accepted untested. An abnormal sample with a mistyped year sorts among them and would
        mask the same anomaly later. The test is leave-one-out, at the sites whose sample `was_accepted`.
        """
        sizes = initial_window.accepted_counts.max(1)
        is_due = (sizes >= MIN_BASELINE_SAMPLES) & (sizes <= 2 * MIN_BASELINE_SAMPLES) & ~initial_window.is_fixed
        sites = np.flatnonzero(was_accepted & is_due[: len(was_accepted)])
        if not self.hazards or len(sites) == 0:
            return
        threshold = np.where(sizes[sites] > MIN_BASELINE_SAMPLES, HAZARD_RAISE_THRESHOLD, EARLY_HAZARD_THRESHOLD)
        excess = np.zeros((len(sites), MIN_BASELINE_SAMPLES))
        for index in range(MIN_BASELINE_SAMPLES):
            others = np.delete(initial_window.measurements[sites], index, axis=1)
            comparisons = (
                BaselineComparison(initial_window.measurements[sites, index], fit(others))
                for fit in (fit_initial_baseline, fit_ion_baseline)
            )
            excess[:, index] = (
                aggregate_evidence(combine_evidence(*map(self.compute_evidence, comparisons))) - threshold
            )
        for site, index in zip(sites[excess.max(1) > 0], excess.argmax(1)[excess.max(1) > 0], strict=True):
            rolling_window.discard_measurement(site, initial_window.measurements[site, index])
            initial_window.discard_measurement(site, index)

    def compute_evidence(self, comparison: BaselineComparison) -> Floats:
        """Return the log-likelihood ratios for mixing, with shape (sites, hazardous sources)."""
        restricted = self._exclude_unmeasured_ions(comparison)
        evidence = np.zeros((len(comparison.logs), len(self.hazards)))
        for column, source in enumerate(self.hazards):
            evidence[:, column] = restricted.compute_evidence(
                self.end_members.get_concentrations(source, restricted.baseline.centre)
            )
        return evidence

    def _exclude_unmeasured_ions(self, comparison: BaselineComparison) -> BaselineComparison:
        return (
            comparison.exclude_ions(self.end_members.is_unmeasured)
            if self.end_members.is_unmeasured.any()
            else comparison
        )

    def _create_empty_result(self, logs: Floats) -> IonChanges:
        return IonChanges.create_empty(len(logs), logs.shape[1], len(self.end_members.mg), len(self.hazards))

    def _evaluate_step(
        self, initial: BaselineComparison, rolling: BaselineComparison, previous_levels: Codes, was_deviating: Mask
    ) -> IonChanges:
        """Return the results of one time step, from its comparisons with the `initial` and `rolling` baselines."""
        baseline_counts = np.where(initial.is_compared, initial.baseline.counts, 0).max(1)
        has_baseline = baseline_counts >= MIN_BASELINE_SAMPLES
        alpha = np.where(previous_levels >= AlarmLevel.CHANGE, CHANGE_HOLD_ALPHA, CHANGE_RAISE_ALPHA)
        is_changed = has_baseline & (initial.compute_p_values(initial.distance) < alpha)

        initial_evidence = self._compute_robust_evidence(initial, is_changed)
        rolling_evidence = self._compute_robust_evidence(rolling, is_changed)
        has_reverted = (previous_levels == AlarmLevel.CHANGE) & ~is_changed  # back at the initial baseline
        rolling_evidence[has_reverted] = initial_evidence[has_reverted]
        evidence = combine_evidence(initial_evidence, rolling_evidence)
        is_raised = aggregate_evidence(evidence) > np.where(
            has_baseline, HAZARD_RAISE_THRESHOLD, EARLY_HAZARD_THRESHOLD
        )
        still_changed = rolling.compute_p_values(rolling.distance) < CHANGE_HOLD_ALPHA
        is_held = (previous_levels == AlarmLevel.HAZARD) & (
            (aggregate_evidence(evidence) > HAZARD_HOLD_THRESHOLD) | (still_changed & is_changed)
        )

        use_rolling = (is_raised | is_held) & (
            aggregate_evidence(initial_evidence)
            < np.minimum(HAZARD_RAISE_THRESHOLD, aggregate_evidence(rolling_evidence))
        )
        comparison = _select_comparison(use_rolling, rolling, initial)
        result, has_benign_cause = self._explain_changes(comparison, is_raised | is_held | is_changed)
        is_changed |= is_raised & has_benign_cause & has_baseline
        is_hazard = is_held | (is_raised & ~(is_changed & has_benign_cause))
        is_entry_error = (result.hypothesis == ChangeHypothesis.ENTRY_ERROR) & ~is_hazard
        result.fractions[:] = self._estimate_fractions(
            comparison.exclude_ions(is_entry_error[:, None] & comparison.suspect_ion_mask), is_hazard | is_changed
        )

        masks_by_level = {AlarmLevel.HAZARD: is_hazard, AlarmLevel.CHANGE: is_changed, AlarmLevel.NONE: has_baseline}
        levels = np.select(list(masks_by_level.values()), list(masks_by_level), AlarmLevel.NO_BASELINE)
        not_measured_again = (was_deviating & ~initial.is_compared).any(1) | ~initial.is_compared.any(1)
        is_carried_over = (previous_levels >= AlarmLevel.CHANGE) & (levels < previous_levels) & not_measured_again
        result.fractions[~(has_baseline | is_hazard)] = np.nan
        return replace(
            result,
            levels=np.where(is_carried_over, previous_levels, levels),
            is_carried_over=is_carried_over,
            baseline_counts=baseline_counts,
            evidence=evidence,
        )

    def _compute_robust_evidence(self, comparison: BaselineComparison, is_changed: Mask) -> Floats:
        """Return the evidence for mixing, allowing for an entry error in one ion that would otherwise mask it."""
        evidence = self.compute_evidence(comparison)
        if is_changed.any() and self.hazards:
            suspect = comparison[is_changed]
            reduced_evidence = (
                self.compute_evidence(suspect.exclude_ions(suspect.suspect_ion_mask)) - ENTRY_ERROR_PENALTY
            )
            evidence[is_changed] = np.maximum(evidence[is_changed], reduced_evidence)
        return evidence

    def _estimate_fractions(self, comparison: BaselineComparison, is_changed: Mask) -> Floats:
        restricted = self._exclude_unmeasured_ions(comparison)
        baseline = restricted.baseline
        scores = np.zeros((len(restricted.logs), len(self.hazards), len(FRACTION_GRID)))
        for column, source in enumerate(self.hazards):
            scores[:, column] = score_fractions(
                restricted.logs, baseline.centre, baseline.covariance, self.end_members, source, is_changed
            )
        return compute_fraction_intervals(scores, restricted.distance, self.confidence)

    def _explain_changes(self, comparison: BaselineComparison, in_alarm: Mask) -> tuple[IonChanges, Mask]:
        """Return each change's description, and a mask where dilution or a non-hazardous source fits much better."""
        result = self._create_empty_result(comparison.logs)
        std = comparison.baseline.std
        result.centre[:] = comparison.baseline.centre
        result.std[:] = std
        has_benign_cause = np.zeros(len(in_alarm), dtype=bool)
        if not in_alarm.any():
            return result, has_benign_cause
        z_scores = np.abs(comparison.shift / std)
        is_largest = z_scores == z_scores.max(1, keepdims=True)
        result.is_deviating[:] = (
            in_alarm[:, None] & comparison.is_compared & ((z_scores > RANGE_HALF_WIDTH) | is_largest)
        )
        selection = select_hypotheses(comparison[in_alarm], self.end_members)
        result.hypothesis[in_alarm] = selection.hypothesis
        result.subject[in_alarm] = selection.subject
        if self.hazards:
            hazard_score = selection.source_scores[:, self.hazards].max(1)
            by_source = selection.source_scores.max(1) - hazard_score > BENIGN_SOURCE_MARGIN
            by_dilution = selection.dilution_score - hazard_score > DILUTION_MARGIN
            result.has_comparable_fit[in_alarm] = (
                selection.source_scores >= hazard_score[:, None] - COMPARABLE_FIT_MARGIN
            )
            is_explained = selection.hypothesis != ChangeHypothesis.OTHER
            has_benign_cause[in_alarm] = is_explained & (by_source | by_dilution)
        return result, has_benign_cause


def _select_comparison(
    condition: Mask, if_true: BaselineComparison, if_false: BaselineComparison
) -> BaselineComparison:
    centre = np.where(condition[:, None], if_true.baseline.centre, if_false.baseline.centre)
    covariance = np.where(condition[:, None, None], if_true.baseline.covariance, if_false.baseline.covariance)
    return BaselineComparison(if_false.logs, replace(if_false.baseline, centre=centre, covariance=covariance))
