"""Inference for many variants of one rule base on the same inputs, as a population-based search needs."""

from dataclasses import replace

import numpy as np

from minewater.brb.evidence import combine_rules
from minewater.brb.rule_base import RuleBase
from minewater.core.arrays import Floats


class VariantInference:
    """The rules of `template` that `inputs` activate, with their matching degrees. Neither depends on the weights."""

    def __init__(self, template: RuleBase, inputs: Floats) -> None:
        self.shapes = template.attribute_weights.shape, template.rule_weights.shape, template.beliefs.shape
        rule_count = len(template.rule_weights)
        # If one attribute weight is 1 and the rest are 0, activation is proportional to that attribute's degree.
        activations = [
            replace(template, attribute_weights=one_hot, rule_weights=np.ones(rule_count)).activate_rules(inputs)
            for one_hot in np.eye(len(template.attribute_weights))
        ]
        self.is_active = activations[0].rules >= 0
        self.rules = activations[0].rules.clip(0)
        log_degrees = np.log([np.where(self.is_active, each.weights, 1.0).ravel() for each in activations])
        # Eq. 16 is linear in the exponents and the log rule weights, with these coefficients.
        self.coefficients = np.vstack([log_degrees, np.eye(rule_count)[:, self.rules.ravel()]])

    def infer_beliefs(self, attribute_weights: Floats, rule_weights: Floats, beliefs: Floats) -> Floats:
        """Return beliefs of shape (variants, rows, grades). Each argument has a leading axis of variants.

        Both kinds of weight must be positive.
        """
        # The kernel does no bounds checking.
        for actual, shape in zip((attribute_weights, rule_weights, beliefs), self.shapes, strict=True):
            if actual.shape != (len(beliefs), *shape):
                raise ValueError(f"parameters of variants must have shape {(len(beliefs), *shape)}, got {actual.shape}")
        variant_count, rule_count, grade_count = beliefs.shape
        width = self.rules.shape[1]
        exponents = attribute_weights / attribute_weights.max(1, keepdims=True)  # Eq. 17
        weights = np.exp(np.hstack([exponents, np.log(rule_weights)]) @ self.coefficients) * self.is_active.ravel()
        rules = self.rules.ravel() + rule_count * np.arange(variant_count)[:, None]
        combined = combine_rules(rules.reshape(-1, width), weights.reshape(-1, width), beliefs.reshape(-1, grade_count))
        return combined.reshape(variant_count, -1, grade_count)
