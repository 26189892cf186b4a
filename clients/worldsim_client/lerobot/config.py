"""The options of `--env.type=worldsim`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lerobot.configs import FeatureType, PolicyFeature  # type: ignore[import-not-found]
from lerobot.envs.configs import EnvConfig, HubEnvConfig  # type: ignore[import-not-found]

from worldsim_client.lerobot.env import STATE, LeRobotEnvs
from worldsim_client.remote import DEFAULT_ADDRESS


@EnvConfig.register_subclass("worldsim")
@dataclass
class WorldsimEnvConfig(HubEnvConfig):
    address: str = DEFAULT_ADDRESS
    instruction: str | None = None  # For every episode. By default the world draws one for each.
    kwargs: dict[str, Any] = field(default_factory=dict)  # More for `gymnasium.make_vec`.

    # LeRobot steps a batch in one call only if it comes from a folder's `env.py`: here, our own.
    hub_path: str | None = str(Path(__file__).parent)
    trust_remote_code: bool = True
    use_native_batch: bool = True

    def describe(self, envs: LeRobotEnvs) -> None:
        """Declares what the server turned out to offer, for LeRobot to match a policy against."""
        self.fps = envs.metadata["render_fps"]
        self.features = {
            key: PolicyFeature(FeatureType.STATE if key == STATE else FeatureType.VISUAL, box.shape)
            for key, box in envs.single_observation_space.items()
        } | {"action": PolicyFeature(FeatureType.ACTION, envs.single_action_space.shape)}
