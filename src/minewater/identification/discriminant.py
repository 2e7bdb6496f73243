"""Fisher's linear discriminant analysis of any numeric table."""

from dataclasses import dataclass

import numpy as np

from minewater.core.arrays import Floats, Ints

# Minimum eigenvalue of the within-class correlation matrix. Below it, a direction holds little but rounding error, as
# when K+Na was calculated by difference, and its coefficient would amplify any analytical error in a new sample.
MIN_WITHIN_EIGENVALUE = 1e-3
RELATIVE_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Discriminant:
    """The canonical functions `X @ coefficients + constants`, each with a pooled within-class variance of 1.

    `coefficients` has shape (inputs, functions), and `centroids` has shape (classes, functions). `eigenvalues` are the
    ratios of between-class to within-class scatter, in descending order. `rank` is that of the within-class scatter.

    The classification function of a class with mean m is x' S⁻¹ m - m' S⁻¹ m / 2 + ln(prior), where S is the pooled
    within-class covariance. `classification_coefficients` has shape (inputs, classes).
    """

    coefficients: Floats
    constants: Floats
    centroids: Floats
    eigenvalues: Floats
    classification_coefficients: Floats
    classification_constants: Floats
    priors: Floats
    rank: int

    @property
    def variance_fractions(self) -> Floats:
        return np.asarray(self.eigenvalues / self.eigenvalues.sum())

    @property
    def canonical_correlations(self) -> Floats:
        return np.asarray(np.sqrt(self.eigenvalues / (1 + self.eigenvalues)))

    def compute_canonical_scores(self, X: Floats) -> Floats:
        return np.asarray(X @ self.coefficients + self.constants)

    def compute_class_scores(self, X: Floats) -> Floats:
        """Return each classification function's value, which is the log posterior plus a constant for each row."""
        return np.asarray(X @ self.classification_coefficients + self.classification_constants)


def fit_discriminant(X: Floats, classes: Ints, class_count: int) -> Discriminant | None:
    """Fit the canonical functions, with the class frequencies as priors. `X` must be finite.

    A singular within-class scatter matrix is replaced by its pseudo-inverse. Return None if no function exists: there
    is no variation within the classes, or none between them.
    """
    counts = np.bincount(classes, minlength=class_count)
    degrees_of_freedom = len(X) - np.count_nonzero(counts)
    if degrees_of_freedom < 1:
        return None
    grand_mean = X.mean(0)
    offsets = np.eye(class_count)[classes].T @ (X - grand_mean) / np.maximum(counts, 1)[:, None]
    residuals = X - grand_mean - offsets[classes]
    deviations = np.sqrt((residuals**2).sum(0) / degrees_of_freedom)
    scales = np.where(deviations > RELATIVE_TOLERANCE * np.abs(X).max(0), deviations, np.inf)

    standardized = residuals / scales
    variances, directions = np.linalg.eigh(standardized.T @ standardized / degrees_of_freedom)
    is_retained = variances > MIN_WITHIN_EIGENVALUE
    if not is_retained.any():
        return None
    whitening = directions[:, is_retained] / np.sqrt(variances[is_retained])

    between = np.sqrt(counts / degrees_of_freedom)[:, None] * (offsets / scales) @ whitening
    _, singular_values, rotations = np.linalg.svd(between, full_matrices=False)
    function_count = np.count_nonzero(singular_values > RELATIVE_TOLERANCE * max(singular_values[0], 1))
    if function_count == 0:
        return None
    weights = whitening @ rotations[:function_count].T
    # The sign of a function is arbitrary, so make its largest standardised coefficient positive.
    weights *= np.sign(weights[np.abs(weights).argmax(0), np.arange(function_count)])
    coefficients = weights / scales[:, None]
    whitened_means = ((offsets + grand_mean) / scales) @ whitening
    with np.errstate(divide="ignore"):  # a class with no rows is never predicted
        log_priors = np.log(counts / len(X))
    return Discriminant(
        coefficients=coefficients,
        constants=-grand_mean @ coefficients,
        centroids=offsets @ coefficients,
        eigenvalues=singular_values[:function_count] ** 2,
        classification_coefficients=whitening @ whitened_means.T / scales[:, None],
        classification_constants=log_priors - (whitened_means**2).sum(1) / 2,
        priors=counts / len(X),
        rank=int(is_retained.sum()),
    )
