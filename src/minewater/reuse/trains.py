"""Load the bundled treatment table, and expand a table into trains, which are sequences of steps."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from minewater.core.diagnostics import InputError
from minewater.io.parsing.normalization import make_label_key
from minewater.reuse.plan_inputs import Treatment, validate_names
from minewater.reuse.treatment_steps import leaves_precipitate

EXISTING_PLANT_TITLES = {"en": "existing plant", "zh": "现有处理设施"}
_EXISTING_PLANT_KEYS = {*map(make_label_key, EXISTING_PLANT_TITLES.values()), "existing", "现有处理站", "现有设施"}

type Train = tuple[Treatment, ...]


@cache
def load_typical_treatments() -> tuple[Treatment, ...]:
    document = tomllib.loads(files(__package__).joinpath("treatments.toml").read_text(encoding="utf-8"))
    treatments = []
    for name, fields in document.items():
        fields["feed_ph"] = tuple(fields.get("feed_ph", Treatment.feed_ph))
        treatments.append(
            Treatment(name, steps=split_train_name(name), is_typical=True, has_relative_cost=True, **fields)
        )
    return tuple(treatments)


def split_train_name(name: str) -> tuple[str, ...]:
    """Return the steps of a name such as "softening + RO", or () if it names one step."""
    steps = tuple(map(str.strip, re.split("[+＋→]|->", name)))
    return steps if len(steps) > 1 else ()


def is_existing_plant(treatment: Treatment) -> bool:
    """Return whether `treatment` is the row that sets the cost and recovery of the mine's own plants."""
    return make_label_key(treatment.name) in _EXISTING_PLANT_KEYS


def expand_trains(treatments: Sequence[Treatment]) -> list[Train]:
    """Return the distinct trains of `treatments`, with each step preceded by its pretreatment.

    Neutralisation that no later step clarifies is followed by the table's first step that removes solids.
    """
    validate_names("treatments", treatments)
    rows = [treatment for treatment in treatments if not is_existing_plant(treatment)]
    row_by_key = {make_label_key(name): row for row in rows for name in (*row.titles.values(), row.name)}

    def append_steps(train: list[Treatment], name: str, parents: tuple[str, ...]) -> None:
        if (row := row_by_key.get(make_label_key(name))) is None:
            steps = [row.name for row in rows if not row.steps]
            raise InputError("plan.unknown_step", name=name, treatment=parents[-1], steps=steps)
        if row.name in parents:
            raise InputError("plan.circular_train", treatment=row.name)
        if len(train) > 2 * len(rows):
            raise InputError("plan.circular_train", treatment=parents[0])
        if row.pretreatment and row_by_key.get(make_label_key(row.pretreatment)) not in train:
            append_steps(train, row.pretreatment, (*parents, row.name))
        for step_name in row.steps:
            append_steps(train, step_name, (*parents, row.name))
        if not row.steps:
            train.append(row)

    clarifiers = [row for row in rows if row.removals.get("SS", 0) > 0 and not row.pretreatment and row.recovery == 1]
    trains: dict[tuple[str, ...], Train] = {}
    for row in rows:
        train: list[Treatment] = []
        append_steps(train, row.name, ())
        for index, step in reversed(list(enumerate(train))):
            if leaves_precipitate(step) and not any(later.removals.get("SS", 0) > 0 for later in train[index:]):
                train[index + 1 : index + 1] = clarifiers[:1]
        trains.setdefault(tuple(step.name for step in train), tuple(train))
    return list(trains.values())
