"""Frames as a pretrained VAE's latents, stored in bytes so that all else treats them as frames."""

from dataclasses import replace

import torch
from diffusers.models.modeling_utils import ModelMixin
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from worldsim.data.corpus import Corpus
from worldsim.data.view import ALIGNMENT
from worldsim.model.layers import to_picture, to_pixels
from worldsim.storage.formats import reading
from worldsim.training.devices import autocast

SPREADS = 4.0  # Of a scaled latent, that a byte spans on each side of zero.
PIXELS_AT_ONCE = 2**20


def load_vae(name: str) -> ModelMixin:
    """From a model hub or a folder. Only safetensors are read."""
    from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL  # A slow import.

    with reading(name):
        vae = AutoencoderKL.from_pretrained(name, use_safetensors=True, low_cpu_mem_usage=False)
    vae.register_to_config(_name_or_path="")  # It would be saved, and may be a private path.
    return vae.requires_grad_(False)


@torch.no_grad()
def encode(vae: ModelMixin, frames: Tensor) -> Tensor:
    """(n, height, width, 3) to (n, rows, columns, channels), padded to the networks' stride."""
    height, width = frames.shape[1:3]
    stride, parts = ALIGNMENT * _shrinkage(vae), []
    for some in frames.split(max(1, PIXELS_AT_ONCE // (height * width))):
        padding = (0, -width % stride, 0, -height % stride)
        pictures = functional.pad(to_picture(some.to(vae.device)), padding, mode="replicate")
        with autocast(vae.device):
            latents = vae.encode(pictures).latent_dist.mode().float()
        scaled = (latents - (vae.config.shift_factor or 0)) * vae.config.scaling_factor
        parts.append(to_pixels(scaled / SPREADS))
    return torch.cat(parts).contiguous()


@torch.no_grad()
def decode(vae: ModelMixin, codes: Tensor, canvas: tuple[int, int]) -> Tensor:
    parts = []
    for some in codes.split(max(1, PIXELS_AT_ONCE // (canvas[0] * canvas[1]))):
        scaled = SPREADS * to_picture(some.to(vae.device))
        latents = scaled / vae.config.scaling_factor + (vae.config.shift_factor or 0)
        with autocast(vae.device):
            pictures = vae.decode(latents).sample.float()
        parts.append(to_pixels(pictures)[:, : canvas[0], : canvas[1]])
    return torch.cat(parts)


def _shrinkage(vae: ModelMixin) -> int:
    return int(2 ** (len(vae.config.block_out_channels) - 1))


def encoded(corpus: Corpus, vae: ModelMixin) -> Corpus:
    chunks = tqdm(torch.from_numpy(corpus.frames).split(16), "Encoding", unit_scale=16, delay=1)
    return replace(corpus, frames=torch.cat([encode(vae, some).cpu() for some in chunks]).numpy())
