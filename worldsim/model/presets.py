"""The sizes of a world's networks."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Preset:
    fine: int  # Channels on patches,
    coarse: int  # and at half that resolution,
    depth: int  # where there are this many blocks.
    redraw: int
    redraws: int
    thought: int  # The width of the networks for things.
    patch: int = 2
    dropout: float = 0.0

    def for_dense_video(self) -> "Preset":
        """Where everything changes a little, more updates and a wider view beat finer detail."""
        wider = {"fine": self.fine * 4 // 3, "coarse": self.coarse * 4 // 3}
        return replace(self, **wider, redraw=self.redraw * 2 // 3, redraws=1, patch=4, dropout=0.25)

    def beside_things(self) -> "Preset":
        """Little is left for the denoiser once things have been moved and mended."""
        smaller = {"fine": self.fine * 2 // 3, "coarse": self.coarse * 2 // 3}
        sizes = {name: max(size, 16) for name, size in smaller.items()}
        return replace(self, **sizes, depth=-(-self.depth // 2), redraw=sizes["fine"], redraws=1)


PRESETS = {
    "tiny": Preset(fine=16, coarse=32, depth=2, redraw=16, redraws=1, thought=40),
    "small": Preset(fine=24, coarse=48, depth=4, redraw=24, redraws=4, thought=80),
    "base": Preset(fine=48, coarse=96, depth=8, redraw=32, redraws=4, thought=256),
    "large": Preset(fine=128, coarse=256, depth=12, redraw=96, redraws=2, thought=0, dropout=0.1),
}
LATENT_PRESET, LATENT_SIZE, DEFAULT_VAE = "large", 256, "stabilityai/sd-vae-ft-mse"
