"""The exact (Garwood) confidence interval of a Poisson count."""

from math import exp, fsum, lgamma, log, sqrt

BISECTIONS = 60


def poisson_interval(count: int, confidence: float = 0.95) -> tuple[float, float]:
    """The means under which this count would just fall in either tail."""
    tail = (1 - confidence) / 2
    return _mean_where(count - 1, 1 - tail) if count else 0.0, _mean_where(count, tail)


def _mean_where(count: int, probability: float) -> float:
    """The mean at which `count` or fewer events have that probability."""
    reach = int(10 * sqrt(count)) + 30  # terms further away than this add nothing
    terms = [(k, lgamma(k + 1)) for k in range(max(0, count - 2 * reach), count + 1)]
    low, high = max(0.0, count - reach), float(count + reach)
    for _ in range(BISECTIONS):
        mean = (low + high) / 2
        at_most = fsum(exp(k * log(mean) - mean - log_factorial) for k, log_factorial in terms)
        low, high = (mean, high) if at_most > probability else (low, mean)
    return (low + high) / 2
