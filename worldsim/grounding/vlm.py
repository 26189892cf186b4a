"""A pretrained vision-language model, cut down to its lower layers and never changed.

There is one of each in a process, outside any policy's modules, so it is neither stored nor copied.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.grounding.pretrained import frozen_model, loading
from worldsim.grounding.words import KEPT_SENTENCES

FAMILIES = ("idefics3", "smolvlm")  # The `model_type` of SmolVLM and of SmolVLM2.
RANK = 8
LORA_SCALE = 0.25  # Adapters learn at the head's rate, which is high for a pretrained model.
LONGEST = 64  # Tokens of an instruction.


class Adapter(nn.Module):
    """LoRA (Hu et al. 2021). Not from peft, which, once installed, slows each world's loading."""

    def __init__(self, outputs: int, inputs: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(RANK, inputs) / (3 * inputs) ** 0.5)
        self.up = nn.Parameter(torch.zeros(outputs, RANK))

    def forward(self, weight: Tensor) -> Tensor:
        return weight.addmm(self.up, self.down, alpha=LORA_SCALE)


class VLM:
    """The words come before the picture. They then mean the same in every frame."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer, self._in_use = model, tokenizer, Lock()
        vision, self.shuffle = model.config.vision_config, int(model.config.scale_factor)
        self.patch, self.largest = int(vision.patch_size), int(vision.image_size)
        self.patch_width = int(vision.hidden_size)
        self.width = int(model.config.text_config.hidden_size)
        self._adaptable = {
            name: weight
            for name, weight in model.text_model.named_parameters()
            if name.endswith(("q_proj.weight", "v_proj.weight"))
        }

    def new_adapters(self) -> nn.ModuleList:
        """One for the queries and one for the values of each language layer."""
        return nn.ModuleList(Adapter(*weight.shape) for weight in self._adaptable.values())

    def fingerprint(self) -> Tensor:
        """A few of its weights, by which another model of the same name is told from it."""
        model = self._model
        ends = model.vision_model.encoder.layers[-1], model.connector, model.text_model.layers[-1]
        return torch.cat([next(part.parameters()).flatten()[:16] for part in ends])

    def tokenise(self, text: str) -> Tensor:
        """(words, 1): each token's number plus one, since zero is for padding."""
        prompt = f"<|im_start|>User: {text}"
        numbers = self._tokenizer.encode(prompt, add_special_tokens=False)[:LONGEST]
        return 1 + torch.tensor(numbers)[:, None]

    def see(self, frames: Tensor, side: int) -> Tensor:
        """(n, patches, patch_width) from one camera's uint8 frames, each made one square tile."""
        pictures = frames.permute(0, 3, 1, 2) / 127.5 - 1
        pictures = functional.interpolate(pictures, (side, side), mode="bilinear", antialias=True)
        return self._model.vision_model(pixel_values=pictures).last_hidden_state

    def connect(self, patches: Tensor) -> Tensor:
        """One camera's patches as fewer tokens, (n, tokens, width), for the language model."""
        return self._model.connector(patches)

    def think(
        self, tokens: Tensor, pictures: Tensor, adapters: Iterable[nn.Module] = ()
    ) -> tuple[Tensor, Tensor]:
        """The last layer's states at the words, zero for padding, and at the pictures' tokens."""
        language, said = self._model.text_model, tokens[..., 0] != 0
        words = language.get_input_embeddings()((tokens[..., 0] - 1).clamp(min=0))
        mask = functional.pad(said, (0, pictures.shape[1]), value=True)
        inputs = {
            "inputs_embeds": torch.cat([words, pictures], 1),
            "attention_mask": mask,
            "position_ids": mask.cumsum(1) - 1,  # Padding takes up no place.
            "use_cache": False,
        }
        pairs = zip(self._adaptable.items(), adapters, strict=False)
        adapted = {name: adapter(weight) for (name, weight), adapter in pairs}
        with self._in_use:  # The adapted weights stand in for the shared ones during the call.
            states = torch.func.functional_call(language, adapted, (), inputs).last_hidden_state
        return states[:, : said.shape[1]] * said[..., None], states[:, said.shape[1] :]


@lru_cache(maxsize=KEPT_SENTENCES // 4)
def word_states(vlm: VLM, text: str) -> Tensor:
    """(words, width), without adapters."""
    return vlm.think(vlm.tokenise(text)[None], torch.zeros(1, 0, vlm.width))[0][0]


@cache
def load_vlm(name: str, layers: int) -> VLM:
    """With at most `layers` of its language model."""

    def shorten(config: Any) -> None:
        config.text_config.num_hidden_layers = min(layers, config.text_config.num_hidden_layers)

    with loading("backbone", name, "SmolVLM or Idefics3"):
        from transformers import AutoTokenizer

        model = frozen_model(name, FAMILIES, shorten)
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return VLM(model, tokenizer)
