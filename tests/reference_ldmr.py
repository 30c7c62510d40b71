"""A literal implementation of the LDMR paper's Algorithm 1: the test oracle and the benchmark baseline."""

import numpy as np


class ReferenceLDMR:
    """Unoptimized LDMR in float64. `images` has shape (image_count, height, width); a probe is one such image."""

    def __init__(self, images, class_indices, alpha=0.5, beta=1e-3, delta=2.0, ridge=0.01, rho=1.0, uses_eq12=False):
        self.shape = images.shape[1:]
        self.class_indices = np.asarray(class_indices)
        self.dictionary = images.reshape(len(images), -1).T.astype(float)
        self.gram = self.dictionary.T @ self.dictionary
        self.ridge_projection = np.linalg.inv(self.gram + ridge * np.eye(len(images))) @ self.dictionary.T
        self.alpha = alpha
        self.beta = beta
        self.delta = delta
        self.rho = rho
        self.uses_eq12 = uses_eq12

    def compute_components(self, coefficients):
        """Return D_i x_i for each class i, with shape (class_count, pixel_count)."""
        return np.array(
            [
                self.dictionary[:, self.class_indices == i] @ coefficients[self.class_indices == i]
                for i in np.unique(self.class_indices)
            ]
        )

    def compute_class_weights(self, probe):
        """Return w by eq. 12 if `uses_eq12` is set, and otherwise with r_min = 0, as in the authors' code."""
        distances = np.linalg.norm(
            probe.ravel() - self.compute_components(self.ridge_projection @ probe.ravel()), axis=1
        )
        min_distance = distances.min() if self.uses_eq12 else 0
        return np.exp((distances - min_distance) / (distances.max() - min_distance) / self.delta)

    def compute_objective(self, probe, coefficients):
        """Return the nuclear norm of the error plus the alpha and beta terms."""
        components = self.compute_components(coefficients)
        w = self.compute_class_weights(probe)
        products = (w[:, None] * components) @ (w[:, None] * components).T
        return (
            np.linalg.norm(probe - components.sum(0).reshape(self.shape), "nuc")
            + self.alpha / 2 * w @ (components**2).sum(1)
            + self.beta / 2 * (products.sum() - products.trace())
        )

    def solve_coefficients(self, probe, tolerance=1e-3, max_iterations=100):
        """Return x, with shape (image_count,), by ADMM (eqs. 19, 27 and 29, with the stopping rule of eq. 30)."""
        y = probe.ravel()
        D = self.dictionary
        rho = self.rho
        norm = np.linalg.norm
        w = self.compute_class_weights(probe)[self.class_indices]
        within_class_gram = self.gram * np.equal.outer(self.class_indices, self.class_indices)
        between_class_gram = np.outer(w, w) * (self.gram - within_class_gram)
        P = (
            np.linalg.inv(self.gram + self.alpha / rho * w * within_class_gram + self.beta / rho * between_class_gram)
            @ D.T
        )
        x = self.ridge_projection @ y
        reconstruction = D @ x
        z = np.zeros(y.size)
        e = y - reconstruction
        for _ in range(max_iterations):
            left, singular_values, right = np.linalg.svd(
                (y - reconstruction + z / rho).reshape(self.shape), full_matrices=False
            )
            previous_e = e
            e = (left * np.clip(singular_values - 1 / rho, 0, None) @ right).ravel()
            x = P @ (y - e + z / rho)
            reconstruction = D @ x
            z += rho * (y - reconstruction - e)
            primal_limit = tolerance * (np.sqrt(y.size) + max(map(norm, (y, reconstruction, e))))
            if norm(y - reconstruction - e) <= primal_limit:
                dual_limit = tolerance * (np.sqrt(x.size) + norm(D.T @ z))
                if rho * norm(D.T @ (e - previous_e)) <= dual_limit:
                    break
        return x

    def compute_residuals(self, coefficients):
        """Return ‖Mat(Dx − D_i x_i)‖_* for each class i, with shape (class_count,)."""
        components = self.compute_components(coefficients)
        return np.linalg.norm((components.sum(0) - components).reshape(-1, *self.shape), "nuc", axis=(1, 2))
