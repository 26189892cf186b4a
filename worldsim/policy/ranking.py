"""Putting policies in order, by episodes that they all played from the same starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from worldsim.estimates import Estimate, Values, difference, mean, share
from worldsim.policy.evaluation import Outcome

RARE = 0.2  # Success that no policy reaches this often says less about them than rewards do.
_FIELDS = {"success": "success", "best_reward": "best_reward", "return": "total_reward"}


@dataclass(frozen=True)
class Place:
    policy: str
    score: Estimate
    lead: Estimate | None  # Over the next one, start by start.


def scores(outcomes: Sequence[Outcome], measure: str) -> Values:
    return np.array([getattr(outcome, _FIELDS[measure]) for outcome in outcomes], np.float64)


def score(outcomes: Sequence[Outcome], measure: str) -> Estimate:
    return (share if measure == "success" else mean)(scores(outcomes, measure))


def choose_measure(runs: Iterable[Sequence[Outcome]], otherwise: str = "best_reward") -> str:
    """Success, unless that is rare and the rewards are more than a flag."""
    runs = list(runs)
    rare = all(scores(run, "success").mean() < RARE for run in runs)
    graded = len({value for run in runs for value in scores(run, otherwise)}) > 2
    return otherwise if rare and graded else "success"


def rank(runs: Mapping[str, Sequence[Outcome]], measure: str) -> list[Place]:
    """The best first."""
    values = {name: scores(run, measure) for name, run in runs.items()}
    order = sorted(runs, key=lambda name: -values[name].mean())
    return [
        Place(
            name,
            score(runs[name], measure),
            None if below is None else difference(values[name], values[below]),
        )
        for name, below in zip(order, [*order[1:], None], strict=True)
    ]
