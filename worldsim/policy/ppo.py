"""PPO (Schulman et al. 2017) on any Gymnasium vector env. REINFORCE is a setting of it."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn
from torch.nn import functional

from worldsim.grounding.geometry import PartsGrounding
from worldsim.grounding.network import head
from worldsim.policy.bonus import MakeBonus, Wages
from worldsim.policy.experience import Curves, Gatherer, Options, Segment, exploring_spread
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.triumphs import Triumphs
from worldsim.training.loop import Checkpoint, Losses, Plan, fit, share_done

LOG_RATIO_LIMIT = 0.7  # PPO's own clip leaves a bad action's ratio unbounded.
# Exploration narrows to this share. Otherwise a policy learns to stop short and let the noise
# finish the task, and stalls when it acts without any.
NARROWEST = 0.3
SATED = 0.03  # The rate of success that halves a bonus.
SHORT_TASK = 40  # Steps. The settings are for tasks up to this long.


@dataclass(frozen=True)
class Settings:
    name: str = "PPO"
    segment: int = 24  # Steps of each env between rounds of updates.
    epochs: int = 5
    minibatches: int = 3
    discount: float = 0.93  # Low, since a steps-to-success reward already looks ahead.
    trace: float = 0.75
    clip: float = 0.2
    rate: float = 3e-4
    language_pace: float = 2.0
    baseline: bool = True  # Whether returns are measured against a critic and their own mean.
    critic_pace: float = 6.0  # The critic starts from nothing.
    critic_rounds: int = 2  # Rounds in which only the critic learns.
    exploration: float = 2.5  # Times the spread that cloning left.
    trusted: float = 0.99  # The share of the first steps whose uncertainty is fully trusted.
    anchor: float = 0.01  # On the KL divergence from the policy that RL began with.
    entropy: float = 0.0  # On that of the choice of mode.
    persistence: float = 0.0  # The chance, at first, that a step draws its mode with the same luck.
    critic_teaches: bool = False  # Whether the critic's error also trains the features.
    hindsight: float = 0.1  # On what its successes say of the meaning of its words.
    # Standard deviations. A learned reward's leaps up are mostly its errors, but a fall is ruin.
    advantage_limits: tuple[float, float] = (-4.0, 2.0)
    narrows: bool = True  # Whether its noise and any bonus fade as the run goes on.
    narrow_by: float = 0.55  # The share of the run after which its noise is narrowest.
    task_weight: float = 1.0  # Of the advantage by the env's reward,
    bonus_weight: float = 0.5  # and of that by a bonus.

    def for_newcomer(self, network: PolicyNetwork) -> "Settings":
        """A policy that has cloned nothing has nothing to stay near, and far to go."""
        settings, taught = self, network.history[0].get("taught")
        if not (taught or network.grounding.by_motion):
            # A rare reward does not look ahead, and its leap is all that there is to learn from.
            trace = max(self.trace, 0.88)
            settings = replace(
                self, discount=0.94, trace=trace, narrow_by=0.8, advantage_limits=(-4.0, 10.0)
            )
        return replace(
            settings,
            rate=1e-3,
            anchor=0,
            critic_pace=2,
            language_pace=0 if taught else self.language_pace,
            hindsight=0 if taught else self.hindsight,
            entropy=0.01,
            persistence=0.85 * network.categorical,
            critic_teaches=network.grounding.by_motion,
        )

    def for_many_successes(self) -> "Settings":
        """A clone's successes are no flukes. They teach quickly, and noise finds new ones."""
        return replace(
            self,
            hindsight=5 * self.hindsight,
            language_pace=2.5 * self.language_pace,
            exploration=1.3 * self.exploration,
        )

    def for_task(self, steps: int) -> "Settings":
        """A longer task needs a longer view, and gives noise more steps in which to add up."""
        stretch = max(1, steps / SHORT_TASK) ** 0.5
        return replace(
            self,
            discount=self.discount ** (1 / stretch),
            trace=self.trace ** (1 / stretch),
            exploration=self.exploration / stretch,
            rate=self.rate / stretch**0.5,
        )


# UniSim's recipe (Yang et al. 2024): each step's discounted return, used once, with no baseline.
REINFORCE = Settings(
    "REINFORCE",
    epochs=1,
    discount=0.9,
    trace=1,
    baseline=False,
    critic_rounds=0,
    rate=1e-3,
    hindsight=0,
)
METHODS = {"ppo": Settings(), "reinforce": REINFORCE}


def advantages(
    rewards: Tensor,
    values: Tensor,
    terminated: Tensor,
    ended: Tensor,
    discount: float,
    trace: float,
    trust: Tensor | None = None,
) -> Tensor:
    """Generalised advantages, (steps, envs). `values` has one more step than the rest.

    The observation after an ending is that episode's last, so a time limit bootstraps from it.
    Good news from a step with `trust` under 1, or from what follows it, counts by that share. Bad
    news counts in full: collisions are both the least certain steps and the ones to avoid.
    """
    surprises = rewards + discount * values[1:] * ~terminated - values[:-1]
    for step in reversed(range(len(rewards))):
        if step + 1 < len(rewards):
            surprises[step] += discount * trace * ~ended[step] * surprises[step + 1]
        if trust is not None:
            surprises[step] = surprises[step].minimum(trust[step] * surprises[step])
    return surprises


def _against_time(segment: Segment, trust: Tensor, discount: float) -> Tensor:
    """The rewards less their mean, so that lingering near the goal is worse than reaching it.

    An ending without success is charged for all the steps that it escapes.
    """
    cost = (trust * segment.rewards)[segment.real].mean().clamp(min=0)
    escapes = segment.terminated & ~segment.succeeded
    return segment.rewards - cost * torch.where(escapes, 1 / max(1 - discount, 1e-3), 1)


class Critic(nn.ModuleList):
    """A value head for the env's reward, and another for any bonus."""

    def __init__(self, network: PolicyNetwork, count: int) -> None:
        heads = [head(network.grounding.width, 1) for _ in range(count)]
        super().__init__(heads)
        if not network.cloned:  # Until the first reward, a random head would be all the signal.
            for weight in heads[0][-1].parameters():
                nn.init.zeros_(weight)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([each(features) for each in self], -1)


def _standard(gains: Tensor) -> Tensor:
    return (gains - gains.mean()) / (gains.std() + 1e-6)


class PPO(nn.Module):
    def __init__(
        self,
        network: PolicyNetwork,
        envs: VectorEnv[Any, Any, Any],
        settings: Settings,
        seed: int,
        bonus: MakeBonus | None = None,
    ) -> None:
        super().__init__()
        network.check_trainable()
        settings = settings if network.cloned else settings.for_newcomer(network)
        settings = settings.for_task(network.patience())
        self._triumphs = None
        if settings.hindsight and type(network.grounding) is PartsGrounding:
            self._triumphs = Triumphs(network.grounding)
            settings = settings.for_many_successes() if network.cloned else settings
        self.network, self.critic = network, Critic(network, 1 + bool(bonus))
        self._wages = bonus and Wages(bonus, settings.discount)
        network.grounding.parts.requires_grad_(False)
        self.reference = copy.deepcopy(network).requires_grad_(False)
        self._settings, self._spread = settings, exploring_spread(network, settings.exploration)
        self._gatherer = Gatherer(network, envs, seed, looks=bool(bonus))
        self.curves = self._gatherer.curves
        self._known: Tensor | None = None

    def improve(
        self, deadline: float, updates: int | None = None, checkpoint: Checkpoint | None = None
    ) -> Curves:
        """Train the policy in place, until `deadline` on the monotonic clock at the latest."""
        settings = self._settings
        paces = {
            self.network.grounding.language: settings.language_pace,
            self.critic: settings.critic_pace,
        }
        plan = Plan(
            settings.name,
            deadline - time.monotonic(),
            updates,
            settings.rate,
            weight_decay=0,
            paces=paces,
            muon=False,  # It would amplify the noise in these gradients.
        )
        losses = self._updates(plan)
        try:
            fit(self, [lambda: next(losses)], plan, checkpoint)
        finally:  # An explorer's run ends from within its env.
            self.network.history.append(
                {"stage": settings.name.lower(), "steps": self.curves.steps}
            )
        return self.curves

    def _updates(self, plan: Plan) -> Iterator[Losses]:
        self.eval()  # Dropout would make the policy that learns differ from the one that acted.
        settings, rounds, started = self._settings, 0, time.monotonic()
        while True:
            updates = rounds * settings.epochs * settings.minibatches
            done = share_done(plan, updates, time.monotonic() - started)
            done *= settings.narrows
            wide = max(0, 1 - done / settings.narrow_by)
            spread = self._spread * (NARROWEST + wide * (1 - NARROWEST))
            segment = self._gatherer.gather(settings.segment, spread, wide * settings.persistence)
            rounds += 1
            if self._triumphs:
                self._triumphs.add(segment.triumphs)
            real = segment.real
            moments, modes = segment.moments[real.flatten()], segment.modes[real]
            actions, old_densities = segment.actions[real], segment.log_densities[real]
            with torch.no_grad():
                gains, returns = self._credit(segment, self._curiosity(done))
                cloned = Options.of(self.reference, moments).mean(modes).clamp(-1, 1)
            for _ in range(settings.epochs):
                for picks in torch.randperm(len(modes)).chunk(settings.minibatches):
                    options = Options.of(self.network, moments[picks])
                    densities = options.log_density(modes[picks], actions[picks], spread)
                    ratio = (densities - old_densities[picks]).clamp(max=LOG_RATIO_LIMIT).exp()
                    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                    loss = -torch.minimum(ratio * gains[picks], clipped * gains[picks]).mean()
                    drift = (options.mean(modes[picks]) - cloned[picks]) / self._spread
                    losses = {
                        "policy": loss * (rounds > settings.critic_rounds),
                        "anchor": settings.anchor * drift.square().sum(1).mean() / 2,
                    }
                    if settings.entropy:
                        losses["entropy"] = -settings.entropy * options.entropy()
                    if self._triumphs:
                        losses["hindsight"] = settings.hindsight * self._triumphs.loss()
                    if settings.baseline:
                        seen = options.situation.features
                        values = self.critic(seen if settings.critic_teaches else seen.detach())
                        losses["value"] = functional.mse_loss(values, returns[picks])
                    yield losses

    def _curiosity(self, done: float) -> float:
        """A bonus gives way as the task comes within reach, and is gone by the end."""
        if not (self._settings.narrows and self.curves.success):
            return 1 - done
        return (1 - done) / (1 + self.curves.success[-1][1] / SATED)

    def _credit(self, segment: Segment, curiosity: float) -> tuple[Tensor, Tensor]:
        """How good each real step's action was, and its return for each value head."""
        settings, real = self._settings, segment.real
        if self._known is None:  # Set once, or a policy could make the unknown its usual.
            self._known = segment.uncertainty[real].quantile(settings.trusted)
        # Past that, steps count by the inverse of their variance.
        trust = (self._known / segment.uncertainty).square().nan_to_num(1).clamp(max=1)
        trust = trust if settings.trusted < 1 else torch.ones_like(trust)
        values = self.critic(segment.features) * settings.baseline
        horizon, rewards = (settings.discount, settings.trace), segment.rewards
        if settings.baseline:
            rewards = _against_time(segment, trust, settings.discount)
        ends = segment.terminated, segment.ended
        heads = [advantages(rewards, values[..., 0], *ends, *horizon, trust)]
        gains = heads[0][real]
        if self._wages:
            # A bonus's return goes on past an ending, or the policy would shun success.
            wages, never = self._wages.pay(segment.for_bonus(), real), torch.zeros_like(real)
            heads.append(advantages(wages, values[..., 1], never, never, *horizon))
            # Each is scaled on its own, or the bonus would drown the first faint trace of reward.
            gains = settings.task_weight * _standard(gains)
            gains = gains + curiosity * settings.bonus_weight * _standard(heads[1][real])
        returns = (torch.stack(heads, 2) + values[:-1])[real]
        if not settings.baseline:
            return gains / (gains.std() + 1e-6), returns
        return _standard(gains).clamp(*settings.advantage_limits), returns
