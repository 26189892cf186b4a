"""Arguments that several commands take."""

import json
import math
import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any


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


def path(text: str) -> Path:
    """A shell leaves the tilde in `--out=~/world` as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own raises on "~$book.csv".


def json_object(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text).items())
    except (ValueError, AttributeError):
        raise ArgumentTypeError("""give a JSON object, such as '{"family": "point"}'""") from None


def add_training(
    parser: ArgumentParser, minutes: float | None, default: str = "%(default)g"
) -> None:
    parser.add_argument("data", metavar="DATA", type=path, nargs="+")
    add_budget(parser, minutes, default)
    add_seed(parser)
    add_json(parser)


def add_with(parser: ArgumentParser, hint: str, required: bool = False) -> None:
    parser.add_argument(
        "--with", dest="data", metavar="DATA", type=path, nargs="+", required=required, help=hint
    )


def add_budget(parser: ArgumentParser, minutes: float | None, default: str = "%(default)g") -> None:
    parser.add_argument("--minutes", type=POSITIVE, default=minutes, help=f"default: {default}")
    parser.add_argument(
        "--updates", type=COUNT, help="end after this many updates, if that is sooner"
    )


def add_where(parser: ArgumentParser, true_env: bool) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--address", metavar="HOST:PORT", help="a running server")
    where.add_argument("--world", help="a world's folder, or tabletop")
    if true_env:
        where.add_argument("--env", metavar="ENV_ID", help="a true Gymnasium env")
    add_env_kwargs(parser)
    add_sampling(parser)


def add_output(
    parser: ArgumentParser, name: str, hint: str | None = None, default: Path | None = None
) -> None:
    hint = f"default: {default}" if default else hint
    parser.add_argument(
        "--out", metavar=name, type=path, required=not default, default=default, help=hint
    )
    add_overwrite(parser)


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace earlier output")


def add_view(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--size", type=COUNT, help="a frame's longer side (default: as it is up to 128, else 64)"
    )
    parser.add_argument("--fps", type=POSITIVE, help="lower the rate to this")


def add_senses(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--vision",
        choices=("parts", "poses", "keypoints", "motion"),
        help="default: chosen from the frames",
    )
    parser.add_argument(
        "--text-encoder",
        metavar="NAME",
        help="a pretrained one, such as sentence-transformers/all-MiniLM-L6-v2",
    )


def add_other_reward(parser: ArgumentParser, owner: str) -> None:
    parser.add_argument(
        "--reward",
        help=f"a reward's folder, module:function or file.py:function, in place of the {owner}'s",
    )


def add_sampling(parser: ArgumentParser) -> None:
    parser.add_argument("--steps", type=COUNT, help="denoising steps (default: the world's own)")
    parser.add_argument(
        "--guidance", type=NATURAL, default=1.0, help="on the action (default: 1, none)"
    )
    add_device(parser)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu or cuda (default: a GPU if there is one)")


def add_env_kwargs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--env-kwargs", metavar="JSON", type=json_object, default={}, help="for gymnasium.make"
    )


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=SEED, default=0)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
