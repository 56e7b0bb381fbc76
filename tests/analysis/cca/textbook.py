"""Each measure written the slow way, straight from its definition, in float64."""

import numpy as np
import scipy.linalg


def centre(x):
    x = np.asarray(x, float)
    return x - x.mean(axis=0)


def canonical(x, y):
    """Björck and Golub's CCA by QR and SVD, for full rank: the correlations and x's variates."""
    qx, qy = np.linalg.qr(centre(x))[0], np.linalg.qr(centre(y))[0]
    u, rho, _ = np.linalg.svd(qx.T @ qy, full_matrices=False)
    return rho, qx @ u


def cca(x, y):
    return np.cos(scipy.linalg.subspace_angles(centre(x), centre(y))).mean()


def pwcca(x, y, neurons=None):
    rho, variates = canonical(x, y)
    alpha = np.abs(variates.T @ centre(x if neurons is None else neurons)).sum(axis=1)
    return alpha @ rho / alpha.sum()


def svcca(x, y):
    def reduced(z):
        u, s, _ = np.linalg.svd(centre(z), full_matrices=False)
        count = next(k for k in range(1, len(s) + 1) if sum(s[:k] ** 2) >= 0.99 * sum(s**2))
        return u[:, :count] * s[:count]

    return cca(reduced(x), reduced(y))


def cka(x, y):
    h = np.eye(len(x)) - 1 / len(x)
    return _aligned(x, y, lambda k, m: np.trace(k @ h @ m @ h))


def debiased_cka(x, y):
    def hsic(k, m):
        """Song et al. (2012), equation 5."""
        n, k, m = len(k), k - np.diag(np.diag(k)), m - np.diag(np.diag(m))
        terms = (
            np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)
        )
        return terms / n / (n - 3)

    return _aligned(x, y, hsic)


def _aligned(x, y, hsic):
    k, m = (np.asarray(z, float) @ np.asarray(z, float).T for z in (x, y))
    return hsic(k, m) / np.sqrt(hsic(k, k) * hsic(m, m))


def retrieval(x, y):
    cosines = centre(x) @ centre(y).T / np.linalg.norm(centre(y), axis=1)
    return 100 * np.mean(cosines.argmax(axis=1) == np.arange(len(x)))


MEASURES = {
    "pwcca": pwcca,
    "cca": cca,
    "svcca": svcca,
    "cka": cka,
    "debiased-cka": debiased_cka,
    "retrieval": retrieval,
}
