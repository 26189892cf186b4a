"""A torch module of your own is cloned, fine-tuned with PPO in imagination, and scored.

    python examples/own_policy.py OUT [--minutes M] [--demonstrations N] [--episodes N]

The commands do the same with `--model examples/own_policy.py:Pusher`. See docs/own-models.md.
"""

import argparse
import time
import zlib
from pathlib import Path

import gymnasium as gym
import torch
from torch import Tensor, nn

import worldsim
from worldsim.cli.main import main as command
from worldsim.data.corpus import load_corpus
from worldsim.data.view import View
from worldsim.policy.cloning import clone
from worldsim.policy.evaluation import evaluate
from worldsim.policy.own import OwnNetwork
from worldsim.policy.ppo import PPO, Settings


class Pusher(nn.Module):
    """A small convolutional network, whose channels the words turn up or down."""

    def __init__(self, view: View) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag(512, 32)
        self.maps = nn.Sequential(
            nn.Conv2d(3, 16, 4, stride=4), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2, padding=1)
        )
        self.pool = nn.Sequential(nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten())
        self.trunk = nn.Sequential(
            nn.Linear(512 * len(view.cameras) + 32 + view.state_dim, 128), nn.ReLU()
        )
        self.head = nn.Linear(128, len(view.action_low))
        low, high = torch.tensor(view.action_low), torch.tensor(view.action_high)
        self.middle, self.half_range = (high + low) / 2, (high - low) / 2

    def forward(
        self, frames: dict[str, Tensor], state: Tensor, instructions: list[str]
    ) -> tuple[Tensor, Tensor]:
        words = [[zlib.crc32(word.encode()) % 512 for word in s.split()] for s in instructions]
        starts = torch.tensor([0, *map(len, words[:-1])]).cumsum(0)
        said = self.words(torch.tensor([n for row in words for n in row], dtype=torch.long), starts)
        gains = 1 + said[..., None, None]
        seen = [self.pool(gains * self.maps(4 * pixels - 1)) for pixels in frames.values()]
        features = self.trunk(torch.cat([*seen, said, state], 1))
        # Actions are in the robot's units. The features are optional, and help RL's critic.
        return self.middle + self.half_range * self.head(features), features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=1, help="for cloning, and again for PPO")
    parser.add_argument("--demonstrations", default="100")
    parser.add_argument("--episodes", type=int, default=100, help="to score on")
    args = parser.parse_args()
    torch.manual_seed(0)

    data, tabletop = args.out / "demonstrations", "worldsim/Tabletop-v0"
    recording = ["--policy", "oracle", "--episodes", args.demonstrations, "--out", str(data)]
    if failure := command(["collect", tabletop, *recording]):
        raise SystemExit(failure)

    corpus = load_corpus([data])
    network = OwnNetwork(corpus.view, Pusher)
    clone(network, corpus, deadline=time.monotonic() + 60 * args.minutes)
    network.save(args.out / "cloned")

    imagined = gym.make_vec("worldsim/Imagined-v0", 8, world="tabletop")
    PPO(network, imagined, Settings(), seed=0).improve(time.monotonic() + 60 * args.minutes)
    network.save(args.out / "tuned")

    for name in ("cloned", "tuned"):
        policy = worldsim.load_policy(args.out / name, model=Pusher)
        result = evaluate(policy, gym.make_vec(tabletop, 8), args.episodes, seed=0)
        low, high = result["interval"]
        print(f"{name}: true success {result['success']:.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
