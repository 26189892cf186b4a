"""Counts of SimHash codes (Tang et al. 2017), of pixels or of an autoencoder's features."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.exploration.counts import Counts
from worldsim.exploration.features import Whitener
from worldsim.policy.bonus import Bonus, Steps
from worldsim.training.online import Online

BITS = 16  # With many more, each picture of a rich scene has a code to itself.
FEATURES, HIDDEN = 32, 64
LEARNING_STEPS, BATCH = 20_000, 64


class SimHash(Bonus):
    def __init__(self, first: Steps, bits: int = BITS) -> None:
        # Pixels are all positive, and unless centred would share most bits.
        self._centre = first.after.pictures.mean(0)
        self._planes = torch.randn(self._features(first.after.pictures).shape[1], bits)
        self._counts = Counts()

    def _features(self, pictures: Tensor) -> Tensor:
        return (pictures - self._centre).flatten(1)

    @torch.no_grad()
    def codes(self, pictures: Tensor) -> Tensor:
        return self._features(pictures) @ self._planes > 0

    def __call__(self, steps: Steps) -> Tensor:
        return self._counts.visit(self.codes(steps.after.pictures)).rsqrt()


class LearnedSimHash(SimHash):
    """The autoencoder learns from the first steps alone, since each change voids the counts."""

    def __init__(self, first: Steps) -> None:
        self._whiten, self._seen = Whitener(first.after.pictures), 0
        pixels = first.after.pictures[0].numel()
        self._encoder = nn.Sequential(
            nn.Linear(pixels, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, FEATURES),
            nn.BatchNorm1d(FEATURES, affine=False),  # It centres them.
        ).eval()
        self._both = nn.Sequential(
            self._encoder, nn.Linear(FEATURES, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, pixels)
        )
        self._learner = Online(self._both, 2e-3)
        super().__init__(first)

    def _features(self, pictures: Tensor) -> Tensor:
        return self._encoder(self._whiten(pictures).flatten(1))

    def __call__(self, steps: Steps) -> Tensor:
        if self._seen < LEARNING_STEPS:
            self._seen += len(steps)
            pixels = self._whiten(steps.after.pictures).flatten(1)
            self._encoder.train()
            for picks in torch.randint(len(steps), (1 + len(steps) // BATCH, BATCH)):
                self._learner.minimise(
                    functional.mse_loss(self._both(pixels[picks]), pixels[picks])
                )
            self._encoder.eval()
            self._counts = Counts()
        return super().__call__(steps)
