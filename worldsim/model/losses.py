"""Ways to score a batch of errors."""

from torch import Tensor


def root(error: Tensor) -> Tensor:
    """The root of each sample's squared error, so that chaotic moments do not drown the rest."""
    return 2 * (error.square().mean((1, 2, 3)) + 1e-6).sqrt().mean()


def crisp(error: Tensor) -> Tensor:
    """With a smooth absolute error too, which leaves no faint haze."""
    return root(error) / 2 + (error.square() + 1e-4).sqrt().mean() - 1e-2


def rate_loss(log_prediction: Tensor, observed: Tensor) -> Tensor:
    """Poisson deviance, least when the prediction is the mean, however skewed the values."""
    observed = observed + 1e-8
    deviance = log_prediction.exp() - observed + observed * (observed.log() - log_prediction)
    return deviance.mean() / observed.mean()
