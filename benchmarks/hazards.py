"""Hazard and transcription-error detection on real ledgers, with synthetic mixtures, dilutions and errors."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.accuracy import IONS, compute_cv_means, fit_classifier
from benchmarks.timing import print_header, print_row
from minewater import read_samples
from minewater.chemistry.ions import MG_PER_MEQ
from minewater.identification.classification import classify_samples
from minewater.identification.uncertainty.hazard_levels import HAZARD_LEVELS
from minewater.jobs.identify import wrap_loaded_model

MIXTURE_COUNT = 60  # for each mixing fraction, in each split
MIXING_FRACTIONS = (0.7, 0.5, 0.25)
DILUTION_FACTOR = 0.3
MIN_SITES = 6  # of a source that is tested as the hazardous one
SMALL_LEDGER_SITES = 10  # of each source
MAIN_SCENARIOS = ("pure", "70%", "50%", "diluted")


def run_benchmark(temporary_directory, data_directory):
    if data_directory is None:
        return print("Skipped: pass a directory of real data with --data.")
    ledgers = {path.stem: read_samples(path).to_frame() for path in sorted(data_directory.glob("sources/*"))}
    for title, max_sites in (("Whole ledger", None), (f"At most {SMALL_LEDGER_SITES} sites", SMALL_LEDGER_SITES)):
        evaluator = partial(evaluate_hazard_levels, max_sites=max_sites)
        print_metrics(
            pd.DataFrame({name: compute_cv_means(evaluator, ledger, 1) for name, ledger in ledgers.items()}).T, title
        )
    for path in sorted(data_directory.glob("places/*")):
        if len(table := evaluate_final_year(read_samples(path))):
            print_header(f"{path.stem}, final year", *table.columns)
            for name, counts in table.iterrows():
                print_row(name, *map(str, counts))
            print()
    print_metrics(
        pd.DataFrame(
            {name: compute_cv_means(evaluate_transcription_errors, ledger, 2) for name, ledger in ledgers.items()}
        ).T,
        "Ledger",
    )
    return None


def print_metrics(table, index_title):
    print_header(index_title, *table.columns)
    for name, values in (*table.iterrows(), ("Mean", table.mean())):
        print_row(name, *(f"{value:.2f}" for value in values))
    print()


def evaluate_hazard_levels(train, test, max_sites):
    """Return the mean metrics over the sources, with each in turn as the only hazardous one."""
    site_counts = pd.concat([train, test]).groupby("source")["site"].nunique()
    sources = list(site_counts.index[site_counts >= MIN_SITES])
    if max_sites:
        sites = (
            train.drop_duplicates(["source", "site"]).sample(frac=1, random_state=0).groupby("source").head(max_sites)
        )
        train = train[train["site"].isin(sites["site"])]
    model = fit_classifier(train, hazardous=[]).model_
    return pd.DataFrame(
        [evaluate_source(wrap_loaded_model(model, [source]).model, test, source) for source in sources]
    ).mean()


def evaluate_final_year(samples):
    """Return the metrics of each source that is hazardous by name, for a model fitted to the earlier years."""
    ledger = samples.to_frame()
    if "date" not in ledger:
        return pd.DataFrame()
    years = ledger["date"].dt.year
    train, test = ledger[years < years.max()], ledger[years == years.max()]
    if train["source"].nunique() < 2:
        return pd.DataFrame()
    model = fit_classifier(train).model_
    rows = {}
    for source in model.hazardous:
        hazards = assess_source(model, test[IONS].to_numpy(), source)
        for name, mask in (("own", test["source"] == source), ("other", test["source"] != source)):
            selected = hazards[mask.to_numpy()]
            counts = {level: (selected["level"] == level).sum() for level in HAZARD_LEVELS}
            rows[f"{source}: {name} samples"] = counts | {"bound of 100%": (selected["share_high"] == 1).sum()}
    if rows:
        ordinary = test.loc[~test["source"].isin(model.hazardous), IONS].to_numpy()
        hazards = [assess_source(model, ordinary, source) for source in model.hazardous]
        levels = np.min([table["level"].map(HAZARD_LEVELS.index) for table in hazards], axis=0)
        rows["Any: non-hazardous samples"] = {
            level: (levels == index).sum() for index, level in enumerate(HAZARD_LEVELS)
        }
        rows["Any: non-hazardous samples"]["bound of 100%"] = np.any(
            [table["share_high"] == 1 for table in hazards], axis=0
        ).sum()
    return pd.DataFrame(rows).T


def assess_source(model, concentrations, source):
    verdicts = classify_samples(model, read_samples(pd.DataFrame(concentrations, columns=IONS)))
    return pd.DataFrame([vars(verdicts[row].hazards[source]) for row in range(len(verdicts))])


def evaluate_source(model, test, source):
    rng = np.random.default_rng(2)
    own = test.loc[test["source"] == source, IONS].to_numpy()
    other = test.loc[test["source"] != source, IONS].to_numpy()
    waters = {"pure": own, "diluted": DILUTION_FACTOR * own, "other": other}
    for fraction in MIXING_FRACTIONS:
        waters[f"{fraction:.0%}"] = fraction * rng.choice(own, MIXTURE_COUNT) + (1 - fraction) * rng.choice(
            other, MIXTURE_COUNT
        )
    hazards = assess_source(model, np.concatenate(list(waters.values())), source)
    hazards.index = np.repeat(list(waters), list(map(len, waters.values())))
    retained = (hazards["level"] != "unlikely").groupby(level=0).mean()
    indicated = (hazards["level"] == "indicated").groupby(level=0).mean()
    ratios = hazards["likelihood_ratio"].astype(float).fillna(1)
    own_costs = np.log2(1 + 1 / ratios[list(MAIN_SCENARIOS)])
    return {
        **{f"Retained: {scenario}": retained[scenario] for scenario in ("pure", "50%", "diluted", "other")},
        **{f"Indicated: {scenario}": indicated[scenario] for scenario in ("pure", "other")},
        "Bound coverage": np.mean(
            [hazards.loc[f"{fraction:.0%}", "share_high"] >= fraction for fraction in MIXING_FRACTIONS]
        ),
        "Cllr": (own_costs.mean() + np.log2(1 + ratios[["other"]]).mean()) / 2,
    }


def evaluate_transcription_errors(train, test):
    """Return abstention and diagnosis rates for held-out samples: unchanged, in meq/L, and with each ion times 10."""
    model = fit_classifier(train, hazardous=[])
    concentrations = test[IONS]

    def compute_abstention_rate(verdicts):
        return np.mean([verdict.source is None for verdict in verdicts])

    def compute_diagnosis_rate(verdicts, code, **values):
        return np.mean(
            [
                any(finding.code == code and values.items() <= finding.values.items() for finding in verdict.no_verdict)
                for verdict in verdicts
            ]
        )

    tenfold = {ion: model.verdicts(concentrations * np.where(np.array(IONS) == ion, 10, 1)) for ion in IONS}
    in_meq = model.verdicts(concentrations / MG_PER_MEQ)
    return {
        "No verdict: as given": compute_abstention_rate(model.verdicts(concentrations)),
        "No verdict: tenfold": np.mean([compute_abstention_rate(verdicts) for verdicts in tenfold.values()]),
        "The ion is named": np.mean(
            [compute_diagnosis_rate(verdicts, "slip.tenth", feature=ion) for ion, verdicts in tenfold.items()]
        ),
        "No verdict: meq/L": compute_abstention_rate(in_meq),
        "The unit is named": compute_diagnosis_rate(in_meq, "slip.unit", unit="meq/L"),
    }
