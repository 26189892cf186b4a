"""The commands that judge a policy or a world."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import (
    COUNT,
    add_env_kwargs,
    add_json,
    add_other_reward,
    add_output,
    add_sampling,
    add_seed,
    add_where,
    path,
)


def define_eval(parser: ArgumentParser) -> None:
    """measure policies' success with intervals, and rank them"""
    parser.add_argument("policies", metavar="POLICY", nargs="+")
    add_where(parser, true_env=True)
    parser.add_argument("--episodes", type=COUNT, default=600, help="default: 600")
    parser.add_argument(
        "--by",
        choices=("success", "best_reward", "return"),
        help="what to rank by (default: success, unless that is rare)",
    )
    add_seed(parser)
    add_json(parser)


def define_rollout(parser: ArgumentParser) -> None:
    """write a video of imagined episodes"""
    add_where(parser, true_env=False)
    driver = parser.add_mutually_exclusive_group()
    driver.add_argument("--policy", help="default: smooth random actions")
    driver.add_argument(
        "--actions", metavar="FILE", type=path, help="a table or .npy, one action a row"
    )
    driver.add_argument(
        "--say", metavar="TEXT", nargs="+", action="extend", help="commands, one after another"
    )
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--env", metavar="ENV_ID", help="show this true env beside it")
    truth.add_argument("--data", type=path, help="or replay recorded episodes beside it")
    add_output(parser, "CLIP", "an .mp4 or .gif file")
    parser.add_argument("--episodes", type=COUNT, help="default: 3, or 1 with --actions or --say")
    add_seed(parser)


def define_audit(parser: ArgumentParser) -> None:
    """compare a world with the truth, and say whether it is fit for ranking or RL"""
    parser.add_argument("world", metavar="WORLD")
    parser.add_argument("--data", type=path, required=True)
    add_output(parser, "DIR")
    parser.add_argument("--env", metavar="ENV_ID", help="the true Gymnasium env")
    add_env_kwargs(parser)
    parser.add_argument(
        "--policy", nargs="+", action="extend", help="to play in both; RL is tried on the first"
    )
    parser.add_argument("--episodes", type=COUNT, default=300, help="to compare (default: 300)")
    parser.add_argument(
        "--probe", metavar="UPDATES", type=COUNT, default=600, help="of RL (default: 600)"
    )
    parser.add_argument(
        "--by",
        choices=("success", "best_reward"),
        help="the true measure (default: success, unless that is rare)",
    )
    add_other_reward(parser, "world")
    add_sampling(parser)
    add_seed(parser)
    add_json(parser)
