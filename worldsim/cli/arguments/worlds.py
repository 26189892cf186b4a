"""The commands that make data and worlds."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import (
    COUNT,
    NATURAL,
    POSITIVE,
    add_budget,
    add_device,
    add_env_kwargs,
    add_json,
    add_output,
    add_overwrite,
    add_sampling,
    add_seed,
    add_senses,
    add_training,
    add_view,
    add_with,
    json_object,
    path,
)
from worldsim.exploration.methods import BONUSES, EXPLORERS, RETURNS
from worldsim.model.presets import DEFAULT_VAE, PRESETS


def define_collect(parser: ArgumentParser) -> None:
    """record episodes from a Gymnasium env"""
    parser.add_argument("env", metavar="ENV_ID")
    add_output(parser, "DATA")
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument("--episodes", type=COUNT, help="default: 100")
    amount.add_argument("--frames", type=COUNT)
    parser.add_argument(
        "--policy", default="play", help="oracle, play (default), random or a policy"
    )
    parser.add_argument(
        "--noise", type=NATURAL, default=0.0, help="added to actions; 1 is half their range"
    )
    _add_exploring(parser)
    parser.add_argument("--no-actions", action="store_true", help="keep the video alone")
    parser.add_argument("--append", action="store_true", help="add to an existing dataset")
    add_env_kwargs(parser)
    add_seed(parser)
    add_json(parser)


def _add_exploring(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("exploring").add_argument
    add("--explore", choices=[*EXPLORERS, *BONUSES], help="seek what is new; start with auto")
    add("--minutes", type=POSITIVE, help="end after this long, if that is sooner")
    add("--save-policy", metavar="POLICY", type=path, help="of a bonus, diayn or go-explore")
    add("--skills", type=COUNT, help="for diayn (default: 8)")
    add("--return-by", choices=RETURNS, help="for go-explore (default: snapshot, or else replay)")
    add(
        "--tasks",
        metavar="JSON",
        type=json_object,
        nargs="+",
        help="options for reset, among which thompson chooses (default: among seeds)",
    )


def define_inspect(parser: ArgumentParser) -> None:
    """describe a dataset"""
    parser.add_argument("data", metavar="DATA", type=path)
    parser.add_argument("--sheet", metavar="PICTURE", type=path, help="write a contact sheet here")
    add_overwrite(parser)
    add_json(parser)


def define_export(parser: ArgumentParser) -> None:
    """write a dataset in LeRobot v3 format"""
    parser.add_argument("data", metavar="DATA", type=path)
    add_output(parser, "FOLDER")


def define_train(parser: ArgumentParser) -> None:
    """train a world on recorded episodes"""
    add_training(parser, minutes=None, default="30")
    add_output(parser, "WORLD")
    parser.add_argument("--init", metavar="WORLD", help="start from this world")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    parser.add_argument("--preset", choices=PRESETS, help="default: small, or base on a GPU")
    parser.add_argument(
        "--vae", metavar="NAME", help=f"work in its latents (default for large: {DEFAULT_VAE})"
    )
    parser.add_argument(
        "--weights", type=POSITIVE, nargs="+", help="each dataset's share of the training"
    )
    add_view(parser)
    add_device(parser)


def define_reward(parser: ArgumentParser) -> None:
    """learn a reward from successes and failures, from recorded rewards, or from video"""
    add_training(parser, minutes=3.0)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--world", help="give this world the reward")
    target.add_argument("--out", metavar="REWARD", type=path, help="or write it to its own folder")
    add_overwrite(parser)
    parser.add_argument(
        "--method",
        choices=("steps", "recorded", "stg", "tcn"),
        default="steps",
        help="predict the steps to success (default) or the data's own rewards; or, from video "
        "alone, pay for changing as the videos do (stg) or for looking like one of them (tcn)",
    )
    parser.add_argument(
        "--show", metavar="VIDEO", type=path, help="for tcn to imitate (default: the first of DATA)"
    )
    parser.add_argument("--policy", help="count the steps with a frozen copy of this policy")
    add_senses(parser)
    add_view(parser)


def define_words(parser: ArgumentParser) -> None:
    """teach a world to take sentences as actions, from episodes with instructions"""
    add_training(parser, minutes=4.0)
    parser.add_argument("--world", required=True, help="a world's folder")
    add_overwrite(parser)
    add_senses(parser)
    parser.set_defaults(size=None, fps=None)


def define_hindsight(parser: ArgumentParser) -> None:
    """imagine long episodes by chaining commands, for a policy whose task is a picture"""
    parser.add_argument("world", metavar="WORLD", nargs="?", default="tabletop")
    add_output(parser, "DATA")
    parser.add_argument("--episodes", type=COUNT, default=1000, help="default: 1000")
    parser.add_argument(
        "--commands",
        type=COUNT,
        nargs="+",
        default=[3, 4, 5],
        help="in an episode (default: 3 4 5)",
    )
    add_with(parser, "recordings to learn inverse dynamics from (default: imagined play)")
    add_budget(parser, 2.0, "2, for the inverse dynamics")
    add_sampling(parser)
    add_seed(parser)
    add_json(parser)
