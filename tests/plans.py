"""Build reuse plans from CSV text."""

from helpers import read_csv_text

from minewater.core.storage import Upload
from minewater.jobs.plan import plan_reuse
from minewater.reuse.plan_tables import read_demands, read_treatments

RO_TABLE = "treatment,cost,recovery,TDS,Cl,SO4,Ca,Mg,Na,HCO3\nRO,2,0.75,0.98,0.98,0.98,0.98,0.98,0.98,0.98"
BUNDLED = "bundled"


def make_upload(text, encoding="utf-8"):
    return Upload("table.csv", text.encode(encoding))


def make_plan(analyses, demands, treatments=None, **options):
    """Return the `ReusePlan`. `treatments` is a table, `BUNDLED`, or None for no treatment."""
    rows = None if treatments else ()
    if treatments and treatments != BUNDLED:
        rows = read_treatments(make_upload(treatments))[0]
    uses = read_demands(make_upload(demands))[0] if demands else []
    return plan_reuse(read_csv_text(analyses), uses, treatments=rows, **options)


def get_flows(blend):
    """Return the flows of `blend` by "stream" or "stream: treatment"."""
    routes = [part.source.route for part in blend.components]
    names = [": ".join(filter(None, (route.supply.name, route.treatment_name))) for route in routes]
    return dict(zip(names, (part.flow for part in blend.components), strict=True))


def get_check(blend, key):
    return next(check for check in blend.checks if check.key == key)
