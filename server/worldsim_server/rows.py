"""Cuts and joins an engine's inputs and results, whose every array or list has a row per env."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np


def take(batch: Any, rows: slice) -> Any:
    if isinstance(batch, np.ndarray | list | tuple):
        return batch[rows]
    if isinstance(batch, Mapping):
        return {key: take(part, rows) for key, part in batch.items()}
    return batch and type(batch)(**take(vars(batch), rows))


def join(batches: Sequence[Any]) -> Any:
    first = batches[0]
    if len(batches) == 1 or first is None:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(batches)
    if isinstance(first, Mapping):
        return {key: join([batch[key] for batch in batches]) for key in first}
    if is_dataclass(first):
        return type(batches[0])(**join([vars(batch) for batch in batches]))
    return [row for batch in batches for row in batch]
