"""A belief rule base, with one rule for each combination of reference values."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from minewater.brb import compiler, kernel
from minewater.brb.evidence import check_beliefs
from minewater.core.arrays import Floats, Ints, Matrix, Vector
from minewater.core.schema import stored_record

MAX_MATCHED_REFERENCES = 2  # a non-missing value matches only its two adjacent references


@dataclass(frozen=True)
class Activation:
    """For each input row: the activated rules (padded with -1), their activation weights, and the combined beliefs."""

    rules: Ints
    weights: Floats
    beliefs: Floats


@stored_record(has_belief_input="carries_beliefs")
@dataclass(frozen=True, eq=False)
class RuleBase:
    """Rules of the form: IF each attribute equals one of its reference values THEN a belief in each grade.

    With `has_belief_input`, the rules have an additional first antecedent: the grade concluded by the previous rule
    base, whose matching degree is its belief. Rules are in row-major order.
    """

    references: tuple[Vector, ...]
    attribute_weights: Vector
    rule_weights: Vector
    beliefs: Matrix
    has_belief_input: bool = False

    def __post_init__(self) -> None:
        # The kernel does no bounds checking, so all shapes are validated here.
        if self.beliefs.ndim != 2:
            raise ValueError(f"beliefs must be 2-dimensional, got shape {self.beliefs.shape}")
        for index, values in enumerate(self.references):
            if values.ndim != 1 or not len(values) or not (values[1:] > values[:-1]).all():
                raise ValueError(f"references[{index}] must be a non-empty, strictly increasing vector, got {values}")
        rule_count = math.prod(self.shape)
        if self.rule_weights.shape != (rule_count,) or len(self.beliefs) != rule_count:
            raise ValueError(
                f"rule_weights and beliefs must have {rule_count} rows, one for each combination of references, "
                f"got shapes {self.rule_weights.shape} and {self.beliefs.shape}"
            )
        if (shape := self.attribute_weights.shape) != (len(self.shape),):
            raise ValueError(f"attribute_weights must have shape {(len(self.shape),)}, got {shape}")
        if not (self.rule_weights.min() >= 0 and self.attribute_weights.min() >= 0):
            minima = f"{self.rule_weights.min()} and {self.attribute_weights.min()}"
            raise ValueError(f"rule_weights and attribute_weights must be >= 0, got minima {minima}")
        check_beliefs(self.beliefs)

    @property
    def grade_count(self) -> int:
        return int(self.beliefs.shape[1])

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of values of each antecedent."""
        sizes = tuple(len(values) for values in self.references)
        if self.has_belief_input:
            return (self.grade_count, *sizes)
        return sizes

    @cached_property
    def kernel_arrays(self) -> tuple[Floats, Ints, Floats]:
        """The references as one padded matrix, their counts, and the normalised attribute weights (Eq. 17)."""
        sizes = np.array([len(values) for values in self.references])
        table = np.zeros((len(sizes), sizes.max()))
        for row, values in zip(table, self.references, strict=True):
            row[: len(values)] = values
        return table, sizes, self.attribute_weights / (self.attribute_weights.max() or 1.0)

    def infer_beliefs(self, inputs: Floats, previous: Floats | None = None) -> Floats:
        """Return the beliefs for each row. Inputs are clamped to the references; NaN matches all references equally."""
        return self._run_kernel(inputs, previous, 1, len(self.rule_weights)).beliefs

    def activate_rules(self, inputs: Floats, previous: Floats | None = None) -> Activation:
        """As `infer_beliefs`, but also return the activated rules and their weights."""
        _, sizes, _ = self.kernel_arrays
        max_active = math.prod(np.where(np.isnan(inputs).any(0), sizes, MAX_MATCHED_REFERENCES))
        if self.has_belief_input:
            max_active *= self.grade_count
        return self._run_kernel(inputs, previous, len(inputs), max_active)

    def _run_kernel(self, inputs: Floats, previous: Floats | None, stored_rows: int, width: int) -> Activation:
        row_count = len(inputs)
        grade_count = self.grade_count
        previous_width = grade_count if self.has_belief_input else 0
        previous = np.empty((row_count, 0)) if previous is None else np.ascontiguousarray(previous)
        if inputs.shape != (row_count, len(self.references)) or previous.shape != (row_count, previous_width):
            raise ValueError(
                f"inputs and previous must have shapes {(row_count, len(self.references))} "
                f"and {(row_count, previous_width)} to match the antecedents, got {inputs.shape} and {previous.shape}"
            )
        activation = Activation(
            np.full((stored_rows, width), -1), np.zeros((stored_rows, width)), np.empty((row_count, grade_count))
        )
        arguments = (
            *self.kernel_arrays,
            self.rule_weights,
            self.beliefs,
            self.beliefs.sum(1),
            activation.rules,
            activation.weights,
            activation.beliefs,
        )
        compiler.select_kernel(kernel.infer_rows, row_count)(
            np.ascontiguousarray(inputs, dtype=float), previous, *arguments
        )
        return activation
