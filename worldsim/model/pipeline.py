"""The sampler as a diffusers pipeline. Serving avoids this module, whose import takes seconds."""

from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.pipelines.pipeline_utils import DiffusionPipeline
from diffusers.schedulers.scheduling_flow_match_euler_discrete import (
    FlowMatchEulerDiscreteScheduler,
)

from worldsim.model.dynamics import Dynamics
from worldsim.model.sampler import WorldSampler


class WorldPipeline(WorldSampler, DiffusionPipeline):
    _optional_components = ["vae"]  # noqa: RUF012

    def __init__(
        self,
        dynamics: Dynamics,
        scheduler: FlowMatchEulerDiscreteScheduler,
        vae: AutoencoderKL | None = None,
    ) -> None:
        self.register_modules(dynamics=dynamics, scheduler=scheduler, vae=vae)
        super().__init__(dynamics, vae, scheduler.config)
