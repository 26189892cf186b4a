"""Every command's arguments, in one place that imports nothing heavy."""

import json
import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from worldsim.model.presets import DEFAULT_VAE, PRESETS


def _number(kind: type, what: str, accepts: Callable[[float], bool]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if accepts(value := kind(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"{text!r} is not {what}")

    return parse


POSITIVE = _number(float, "a number above 0", lambda value: 0 < value < math.inf)
NATURAL = _number(float, "a number from 0 up", lambda value: 0 <= value < math.inf)
COUNT = _number(int, "a whole number above 0", lambda value: value > 0)
SEED = _number(int, "a whole number from 0 to 1000000000", lambda value: 0 <= value <= 10**9)


def _json_object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError):
        raise ArgumentTypeError("""give a JSON object, such as '{"family": "point"}'""") from None


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("worldsim", description="A learned simulator for robot learning.")
    parser.add_argument("--version", action="version", version=version("worldsim"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for define in (
        _demo,
        _collect,
        _inspect,
        _export,
        _train,
        _reward,
        _serve,
        _bc,
        _rl,
        _eval,
        _rollout,
        _audit,
    ):
        summary = define.__doc__
        define(commands.add_parser(define.__name__[1:], help=summary, description=summary))
    return parser


def _demo(parser: ArgumentParser) -> None:
    """clone a policy, improve it in imagination, and score both on true physics"""
    _output(parser, "DIR", default=Path("worldsim-demo"))
    parser.add_argument(
        "--from-scratch", action="store_true", help="also train the world and reward"
    )
    parser.add_argument("--minutes", type=POSITIVE, help="default: 5, or 20 from scratch")
    parser.add_argument("--episodes", type=COUNT, default=600, help="to score on (default: 600)")
    _seed(parser)
    _json(parser)


def _collect(parser: ArgumentParser) -> None:
    """record episodes from a Gymnasium env"""
    parser.add_argument("env", metavar="ENV_ID")
    _output(parser, "DATA")
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument("--episodes", type=COUNT, help="default: 100")
    amount.add_argument("--frames", type=COUNT)
    parser.add_argument(
        "--policy", default="play", help="oracle, play (default), random or a policy"
    )
    parser.add_argument(
        "--noise", type=NATURAL, default=0.0, help="added to actions; 1 is half their range"
    )
    parser.add_argument("--no-actions", action="store_true", help="keep the video alone")
    parser.add_argument("--append", action="store_true", help="add to an existing dataset")
    _env_kwargs(parser)
    _seed(parser)


def _inspect(parser: ArgumentParser) -> None:
    """describe a dataset"""
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--sheet", metavar="PICTURE", type=Path, help="write a contact sheet here")
    _overwrite(parser)
    _json(parser)


def _export(parser: ArgumentParser) -> None:
    """write a dataset in LeRobot v3 format"""
    parser.add_argument("data", metavar="DATA", type=Path)
    _output(parser, "FOLDER")


def _train(parser: ArgumentParser) -> None:
    """train a world on recorded episodes"""
    _training(parser, minutes=None, default="30")
    _output(parser, "WORLD")
    parser.add_argument("--init", metavar="WORLD", help="start from this world")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    parser.add_argument("--preset", choices=PRESETS, help="default: small, or base on a GPU")
    parser.add_argument(
        "--vae", metavar="NAME", help=f"work in its latents (default for large: {DEFAULT_VAE})"
    )
    parser.add_argument(
        "--weights", type=POSITIVE, nargs="+", help="each dataset's share of the training"
    )
    _view(parser)
    _device(parser)


def _reward(parser: ArgumentParser) -> None:
    """learn a reward from successes and failures, or from recorded rewards"""
    _training(parser, minutes=3.0)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--world", help="give this world the reward")
    target.add_argument("--out", metavar="REWARD", type=Path, help="or write it to its own folder")
    _overwrite(parser)
    parser.add_argument(
        "--method",
        choices=("steps", "recorded"),
        default="steps",
        help="predict the steps to success (default), or the data's own rewards",
    )
    _senses(parser)
    _view(parser)


def _serve(parser: ArgumentParser) -> None:
    """serve a world over gRPC"""
    parser.add_argument("world", metavar="WORLD", nargs="?", default="tabletop")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument(
        "--port", type=int, default=50051, help="0 picks a free one (default: 50051)"
    )
    _other_reward(parser, "world")
    _sampling(parser)


def _bc(parser: ArgumentParser) -> None:
    """clone a policy from successful episodes"""
    _training(parser, minutes=2.0)
    _output(parser, "POLICY")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--init", metavar="POLICY", help="start from this policy")
    source.add_argument("--world", help="take this world's size, rate and cameras")
    parser.add_argument("--chunk", type=COUNT, help="actions predicted at a time (default: 1)")
    parser.add_argument(
        "--modes", type=COUNT, help="ways of acting that it can keep apart (default: 1)"
    )
    _senses(parser)
    _view(parser)


def _rl(parser: ArgumentParser) -> None:
    """fine-tune a policy with PPO"""
    parser.add_argument("policy", metavar="POLICY")
    _where(parser, true_env=True)
    _output(parser, "POLICY")
    _budget(parser, 3.0)
    _other_reward(parser, "env")
    _seed(parser)
    _json(parser)


def _eval(parser: ArgumentParser) -> None:
    """measure policies' success, with intervals"""
    parser.add_argument("policies", metavar="POLICY", nargs="+")
    _where(parser, true_env=True)
    parser.add_argument("--episodes", type=COUNT, default=600, help="default: 600")
    _seed(parser)
    _json(parser)


def _rollout(parser: ArgumentParser) -> None:
    """write a video of imagined episodes"""
    _where(parser, true_env=False)
    driver = parser.add_mutually_exclusive_group()
    driver.add_argument("--policy", help="default: smooth random actions")
    driver.add_argument(
        "--actions", metavar="FILE", type=Path, help="a table or .npy, one action a row"
    )
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument("--env", metavar="ENV_ID", help="show this true env beside it")
    truth.add_argument("--data", type=Path, help="or replay recorded episodes beside it")
    _output(parser, "CLIP", "an .mp4 or .gif file")
    parser.add_argument("--episodes", type=COUNT, help="default: 3, or 1 with --actions")
    _seed(parser)


def _audit(parser: ArgumentParser) -> None:
    """compare a world with recordings that it never saw"""
    parser.add_argument("world", metavar="WORLD")
    parser.add_argument("--data", type=Path, required=True)
    _output(parser, "DIR")
    _sampling(parser)
    _seed(parser)
    _json(parser)


def _training(parser: ArgumentParser, minutes: float | None, default: str = "%(default)g") -> None:
    parser.add_argument("data", metavar="DATA", type=Path, nargs="+")
    _budget(parser, minutes, default)
    _seed(parser)
    _json(parser)


def _budget(parser: ArgumentParser, minutes: float | None, default: str = "%(default)g") -> None:
    parser.add_argument("--minutes", type=POSITIVE, default=minutes, help=f"default: {default}")
    parser.add_argument(
        "--updates", type=COUNT, help="end after this many updates, if that is sooner"
    )


def _where(parser: ArgumentParser, true_env: bool) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--address", metavar="HOST:PORT", help="a running server")
    where.add_argument("--world", help="a world's folder, or tabletop")
    if true_env:
        where.add_argument("--env", metavar="ENV_ID", help="a true Gymnasium env")
    _env_kwargs(parser)
    _sampling(parser)


def _output(
    parser: ArgumentParser, name: str, hint: str | None = None, default: Path | None = None
) -> None:
    hint = f"default: {default}" if default else hint
    parser.add_argument(
        "--out", metavar=name, type=Path, required=not default, default=default, help=hint
    )
    _overwrite(parser)


def _overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")


def _view(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--size", type=COUNT, help="a frame's longer side (default: as it is up to 128, else 64)"
    )
    parser.add_argument("--fps", type=POSITIVE, help="lower the rate to this")


def _senses(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--vision", choices=("parts", "keypoints"), help="default: chosen from the frames"
    )
    parser.add_argument(
        "--text-encoder",
        metavar="NAME",
        help="a pretrained one, such as sentence-transformers/all-MiniLM-L6-v2",
    )


def _other_reward(parser: ArgumentParser, owner: str) -> None:
    parser.add_argument(
        "--reward",
        help=f"a reward's folder, module:function or file.py:function, in place of the {owner}'s",
    )


def _sampling(parser: ArgumentParser) -> None:
    parser.add_argument("--steps", type=COUNT, help="denoising steps (default: the world's own)")
    parser.add_argument(
        "--guidance", type=NATURAL, default=1.0, help="on the action (default: 1, none)"
    )
    _device(parser)


def _device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu or cuda (default: a GPU if there is one)")


def _env_kwargs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--env-kwargs", metavar="JSON", type=_json_object, default={}, help="for gymnasium.make"
    )


def _seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=SEED, default=0)


def _json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
