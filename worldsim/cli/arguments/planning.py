"""The command that plans towards a picture."""

from argparse import ArgumentParser

from worldsim.cli.arguments.common import COUNT, add_json, add_overwrite, add_seed, add_where, path

FEATURES, SAMPLES = "facebook/dinov2-small", 32


def define_plan(parser: ArgumentParser) -> None:
    """push objects to where a picture shows them, by trying actions in a world"""
    add_where(parser, true_env=False)
    add = parser.add_argument
    add("--goal", metavar="IMAGE", type=path, required=True, help="framed as the camera's view")
    add("--env", metavar="ENV_ID", help="act in this true env (default: in the world)")
    add("--camera", metavar="NAME", help="whose view the goal is (default: the first)")
    add("--max-steps", metavar="N", type=COUNT, help="default: the world's time limit")
    add("--out", metavar="CLIP", type=path, help="an .mp4 or .gif file")
    add_overwrite(parser)
    add_planner(parser)
    add_json(parser)


def add_planner(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--features", metavar="NAME", default=FEATURES, help="a DINOv2 (default: %(default)s)")
    add("--samples", type=COUNT, default=SAMPLES, help="plans tried at once (default: %(default)s)")
    add_seed(parser)
