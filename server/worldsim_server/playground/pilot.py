"""A policy that can take over at any moment of an episode."""

from worldsim.data.actors import Actor
from worldsim.policy.policy import Policy
from worldsim_client.backend import Floats
from worldsim_server.playground.timeline import Moment


class Pilot:
    def __init__(self, actor: Actor, patience: int) -> None:
        self._actor, self._patience = actor, patience
        self._reached: Moment | None = None
        self._steps = 0

    def act(self, moment: Moment) -> Floats:
        if moment is not self._reached:
            self._take_over(moment)
        self._reached = None
        self._steps += 1
        return self._actor.act(moment.imagined.observation)

    def arrive(self, moment: Moment) -> str | None:
        """Notes where its action led. Returns why it hands back, if it does."""
        if moment.imagined.success:
            return f"The policy succeeded in {self._steps} step{'s' * (self._steps > 1)}."
        if self._steps >= self._patience:
            return f"The policy has not succeeded in {self._steps} steps."
        self._reached = moment
        return None

    def _take_over(self, moment: Moment) -> None:
        actor, first = self._actor, moment.task.first
        actor.reset()
        self._steps = 0
        # "Slightly left" refers to the task's first frame, so the policy must see that one first.
        # It looks again only when a whole chunk of actions is spent.
        if isinstance(actor, Policy) and first is not moment.imagined.observation:
            for _ in range(actor.repeats * actor.network.chunk):
                actor.act(first)
