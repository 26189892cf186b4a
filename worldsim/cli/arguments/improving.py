"""The commands that improve a policy."""

from argparse import ArgumentParser
from pathlib import Path

from worldsim.cli.arguments.common import (
    COUNT,
    POSITIVE,
    add_budget,
    add_env_kwargs,
    add_json,
    add_other_reward,
    add_output,
    add_seed,
    add_where,
    path,
)
from worldsim.exploration.methods import BONUSES

METHODS = ("ppo", "reinforce")


def define_demo(parser: ArgumentParser) -> None:
    """clone a policy, improve it in imagination, and score both on true physics"""
    add_output(parser, "DIR", default=Path("worldsim-demo"))
    parser.add_argument(
        "--from-scratch", action="store_true", help="also train the world and reward"
    )
    parser.add_argument("--minutes", type=POSITIVE, help="default: 5, or 20 from scratch")
    parser.add_argument("--episodes", type=COUNT, default=600, help="to score on (default: 600)")
    add_seed(parser)
    add_json(parser)


def define_rl(parser: ArgumentParser) -> None:
    """fine-tune a policy by reinforcement learning"""
    parser.add_argument("policy", metavar="POLICY", help="or `new`, to start from nothing")
    add_where(parser, true_env=True)
    add_output(parser, "POLICY")
    add_budget(parser, 3.0)
    parser.add_argument("--method", choices=METHODS, default="ppo", help="default: ppo")
    parser.add_argument("--bonus", choices=BONUSES, help="for exploring, where reward is rare")
    add_other_reward(parser, "env")
    parser.add_argument(
        "--vision", choices=("parts", "motion"), help="of a new policy (default: the reward's)"
    )
    parser.add_argument("--size", type=COUNT, help="the longer side of a new policy's frames")
    add_seed(parser)
    add_json(parser)


def define_rounds(parser: ArgumentParser) -> None:
    """roll a policy out, refit the world and reward, improve it in imagination, and repeat"""
    parser.add_argument("data", metavar="DATA", type=path, nargs="+", help="demonstrations")
    parser.add_argument("--world", required=True, help="the first world")
    add_output(parser, "DIR", "the same command goes on from what is there")
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--env", metavar="ENV_ID", help="record the rollouts on this true env")
    truth.add_argument(
        "--recordings",
        metavar="DATA",
        type=path,
        nargs="+",
        default=[],
        help="or take yours, one dataset a round",
    )
    add_env_kwargs(parser)
    parser.add_argument("--policy", help="the first policy (default: cloned from DATA)")
    parser.add_argument(
        "--play", metavar="DATA", type=path, nargs="+", default=[], help="more for the world alone"
    )
    parser.add_argument("--rounds", type=COUNT, default=3, help="default: 3")
    parser.add_argument(
        "--rollouts", type=COUNT, help="a round (default: 1333, or fewer of a long task)"
    )
    parser.add_argument(
        "--minutes", type=POSITIVE, default=8.0, help="of training a round (default: 8)"
    )
    parser.add_argument("--steps", type=COUNT, default=1, help="of denoising, in RL (default: 1)")
    parser.add_argument(
        "--method",
        choices=(*METHODS, "bc"),
        default="ppo",
        help="default: ppo. bc only clones the successes, for comparison",
    )
    add_seed(parser)
    add_json(parser)
