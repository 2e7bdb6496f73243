"""The paper's training method: fit a chain one layer at a time by projection CMA-ES (P-CMA-ES)."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from minewater.brb import compiler
from minewater.brb.chain import Chain, build_uniform_layer
from minewater.brb.evidence import compute_expected_utility
from minewater.brb.rule_base import RuleBase
from minewater.brb.variants import VariantInference
from minewater.core.arrays import Floats, Ints

GENERATIONS = 200
INITIAL_SIGMA = 0.2
MIN_WEIGHT = 1e-6  # positive, so that every input activates a rule
UTILITY_REFERENCE_COUNT = 4


def project_onto_simplex(rows: Floats) -> Floats:
    """Return the Euclidean projection of each row onto the probability simplex (Eq. 27, corrected)."""
    descending = -np.sort(-rows, axis=-1)
    shift = ((descending.cumsum(-1) - 1) / np.arange(1, rows.shape[-1] + 1)).max(-1, keepdims=True)
    result: Floats = np.maximum(rows - shift, 0)
    return result


def build_paper_chain(order: Sequence[int], references: Sequence[Floats], grade_count: int) -> Chain:
    """Return the untrained chain: the first two inputs of `order`, then the previous utility with each other input."""
    first_columns = list(order[:2])
    utility_references = np.linspace(0, grade_count - 1, UTILITY_REFERENCE_COUNT)
    layers = [build_uniform_layer(first_columns, [references[column] for column in first_columns], grade_count)]
    layers += [
        build_uniform_layer([column], [utility_references, references[column]], grade_count) for column in order[2:]
    ]
    return Chain(tuple(layers), np.arange(grade_count, dtype=float))


def limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context with one BLAS thread in the whole process.

    The thread count changes the rounding of the covariance matrix's eigenvectors, and so the course of the search.
    """
    from threadpoolctl import threadpool_limits

    limits: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limits


def optimize_chain(
    initial: Chain,
    X: Floats,
    codes: Ints,
    rng: np.random.Generator,
    generations: int = GENERATIONS,
    diagonal_covariance: bool = False,
) -> Chain:
    """Fit each layer of `initial` in turn to the class `codes`."""
    layers = []
    beliefs = None
    with nullcontext() if diagonal_covariance else limit_blas_threads():
        for layer in initial.layers:
            inputs, _ = initial.build_layer_inputs(layer, X, beliefs)
            rules = optimize_rule_base(
                layer.rules, inputs, codes.astype(float), initial.utilities, rng, generations, diagonal_covariance
            )
            layers.append(replace(layer, rules=rules))
            beliefs = rules.infer_beliefs(inputs)
    return replace(initial, layers=tuple(layers)).with_support(X)


def optimize_rule_base(
    initial: RuleBase,
    inputs: Floats,
    targets: Floats,
    utilities: Floats,
    rng: np.random.Generator,
    generations: int,
    diagonal_covariance: bool = False,
) -> RuleBase:
    """Minimise the mean squared error of the utility over rule weights, attribute weights and beliefs (Eq. 23-31).

    Eq. 28 adapts a full covariance matrix. `diagonal_covariance` selects separable CMA-ES, which is faster.
    """
    from cmaes import CMA, SepCMA

    compiler.require_compilation()
    variants = VariantInference(initial, inputs)
    rule_count = len(initial.rule_weights)
    weight_count = rule_count + len(initial.attribute_weights)

    def split_parameters(vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the attribute weights, rule weights and beliefs in each row of `vectors`."""
        beliefs = vectors[:, weight_count:].reshape(len(vectors), *initial.beliefs.shape)
        return vectors[:, rule_count:weight_count], vectors[:, :rule_count], beliefs

    def project_parameters(vectors: Floats) -> Floats:
        weights = vectors[:, :weight_count].clip(MIN_WEIGHT, 1)
        _, _, beliefs = split_parameters(vectors)
        return np.hstack([weights, project_onto_simplex(beliefs).reshape(len(vectors), -1)])

    def compute_mse(vectors: Floats) -> Floats:
        beliefs = variants.infer_beliefs(*split_parameters(vectors))
        residuals = compute_expected_utility(beliefs, utilities) - targets
        return np.asarray((residuals**2).mean(1))

    best = np.concatenate([initial.rule_weights, initial.attribute_weights, initial.beliefs.ravel()])
    [best_error] = compute_mse(np.array([best]))
    optimizer_type = SepCMA if diagonal_covariance else CMA
    optimizer = optimizer_type(best.copy(), sigma=INITIAL_SIGMA, seed=int(rng.integers(2**31)))
    for _ in range(generations):
        population = project_parameters(np.array([optimizer.ask() for _ in range(optimizer.population_size)]))
        errors = compute_mse(population)
        best_index = errors.argmin()
        if errors[best_index] < best_error:
            best_error = errors[best_index]
            best = population[best_index]
        optimizer.tell(list(zip(population, errors.tolist(), strict=True)))
    [attribute_weights], [rule_weights], [beliefs] = split_parameters(np.array([best]))
    return RuleBase(initial.references, attribute_weights, rule_weights, beliefs)
