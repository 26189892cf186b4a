"""How imagined outcomes compare with true ones: all the evidence that the verdict rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldsim.audit.pairing import Envs, Imagination, Paired, pair_policy, probe
from worldsim.estimates import Estimate, difference
from worldsim.policy.evaluation import Options
from worldsim.policy.policy import Policy
from worldsim.policy.ranking import choose_measure, score, scores
from worldsim.rewards.recorded import RecordedReward

RECORDINGS, RANDOM, PROBED = "recorded actions", "random actions", "after the RL probe"


@dataclass(frozen=True)
class Trial:
    """What to play on a true env. The probe starts from the first policy."""

    envs: Envs
    starts: Sequence[Options]
    policies: Mapping[str, Policy]
    probe_updates: int
    measure: str | None = None


@dataclass(frozen=True)
class Transfer:
    replays: Mapping[str, Paired]
    policies: Mapping[str, Paired] = field(default_factory=dict)
    probed: Paired | None = None
    measure: str = "success"
    imagined_measure: str = "success"  # Another only if the reward is not in the env's units.

    @property
    def comparable(self) -> bool:
        return self.measure == self.imagined_measure

    @property
    def before_probe(self) -> Paired:
        return next(iter(self.policies.values()))

    def gap(self, run: Paired) -> Estimate:
        return difference(scores(run.imagined, self.measure), scores(run.true, self.measure))

    def gains(self, run: Paired, over: Paired) -> tuple[Estimate, Estimate]:
        """In truth, and in imagination."""
        true = (scores(each.true, self.measure) for each in (run, over))
        imagined = (scores(each.imagined, self.imagined_measure) for each in (run, over))
        return difference(*true), difference(*imagined)

    def comparisons(self) -> list["Comparison"]:
        replayed = Transfer(self.replays)  # Recordings have only their flags to go by.
        played = [*self.policies.items(), *([(PROBED, self.probed)] if self.probed else [])]
        return [
            *(Comparison.of(name, run, replayed) for name, run in self.replays.items()),
            *(Comparison.of(name, run, self) for name, run in played),
        ]

    def to_json(self) -> dict[str, Any]:
        gains = None
        if self.probed:
            true, imagined = self.gains(self.probed, self.before_probe)
            gains = {"true_gain": asdict(true), "imagined_gain": asdict(imagined)}
        return {"comparisons": [asdict(each) for each in self.comparisons()], "probe": gains}


@dataclass(frozen=True)
class Comparison:
    name: str
    episodes: int
    measure: str
    imagined_measure: str
    true: Estimate
    imagined: Estimate
    gap: Estimate | None
    failures: int
    false_on_true_frames: int
    false_in_imagination: int

    @classmethod
    def of(cls, name: str, run: Paired, by: Transfer) -> "Comparison":
        failed = ~flags(run)[0]
        return cls(
            name,
            len(run.true),
            by.measure,
            by.imagined_measure,
            score(run.true, by.measure),
            score(run.imagined, by.imagined_measure),
            by.gap(run) if by.comparable else None,
            *(int((each & failed).sum()) for each in (failed, *flags(run)[1:])),
        )


def flags(*runs: Paired) -> NDArray[np.bool_]:
    """Three rows of success flags: true, judged on true frames, and imagined."""
    sides = zip(*((run.true, run.judged, run.imagined) for run in runs), strict=True)
    return np.array([[each.success for run in side for each in run] for side in sides])


def try_policies(world: Imagination, trial: Trial, seed: int) -> Transfer:
    with world.envs(1, 1) as imagined:
        for policy, envs in product(trial.policies.values(), (trial.envs, imagined)):
            policy.for_env(envs)  # One that does not suit is refused before the others have played.

    def paired(policy: Policy) -> Paired:
        return pair_policy(policy, world, trial.envs, trial.starts, seed)

    runs = {name: paired(policy) for name, policy in trial.policies.items()}
    first, probed = next(iter(trial.policies.values())), None
    if isinstance(first, Policy):  # One behind a server cannot be trained.
        probed = paired(probe(first, world, trial.probe_updates, seed))
    measure = trial.measure or choose_measure(run.true for run in runs.values())
    same_units = measure == "success" or isinstance(world.reward, RecordedReward)
    return Transfer({}, runs, probed, measure, measure if same_units else "return")
