"""The commands that improve a policy."""

from argparse import ArgumentParser
from pathlib import Path

from worldsim.cli.arguments.common import (
    COUNT,
    POSITIVE,
    add_budget,
    add_json,
    add_other_reward,
    add_output,
    add_seed,
    add_where,
)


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
    """fine-tune a policy with PPO"""
    parser.add_argument("policy", metavar="POLICY")
    add_where(parser, true_env=True)
    add_output(parser, "POLICY")
    add_budget(parser, 3.0)
    add_other_reward(parser, "env")
    add_seed(parser)
    add_json(parser)
