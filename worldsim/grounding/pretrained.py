"""Loading a transformers model from the hub or a folder, and none of its code or pickles."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def loading(role: str, name: str, wanted: str) -> Iterator[None]:
    """Whatever goes wrong within becomes one message, which asks for a `wanted` model."""
    try:
        from transformers import logging
    except ImportError as error:
        raise ValueError(f"The {role} {name} needs transformers. Install worldsim[vla].") from error
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # It would list each weight of any layers that were cut.
    try:
        with torch.random.fork_rng(devices=[]):  # A seed must not depend on what is loaded already.
            yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ValueError(
            f"Cannot load the {role} {name}: {cause}. Name a {wanted} model, on the hub or in a "
            "folder, with safetensors weights and no code of its own."
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def frozen_model(
    name: str, families: Collection[str], adjust: Callable[[Any], None] = lambda config: None
) -> Any:
    from transformers import AutoConfig, AutoModel

    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type not in families:
        raise ValueError(f"it is a {config.model_type} model")
    if getattr(config, "quantization_config", None):  # A quantiser can fetch kernels.
        raise ValueError("it is quantised")
    adjust(config)
    model, found = AutoModel.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        attn_implementation="sdpa",  # Left open, the model could name a kernel to fetch.
        trust_remote_code=False,
        use_safetensors=True,
        output_loading_info=True,
    )
    if found["missing_keys"]:
        raise ValueError(f"it has no weights for {min(found['missing_keys'])}")
    return model.requires_grad_(False).eval()
