"""`worldsim train`."""

from argparse import Namespace
from dataclasses import asdict, fields

from accelerate import PartialState

from worldsim.cli.output import report
from worldsim.model.train import TrainOptions, train_world


def run(args: Namespace) -> None:
    options = TrainOptions(
        **{field.name: getattr(args, field.name) for field in fields(TrainOptions)}
    )
    world = train_world(args.data, args.out, options, args.started)
    if not PartialState().is_main_process:
        return
    report(
        args,
        {"world": str(args.out), "steps": world.steps, **asdict(world.training)},
        f"Saved {args.out} after {world.training.updates} updates. Denoising steps: {world.steps}. "
        f"Check it with: worldsim audit {args.out} --data {args.data[0]} --out audit",
    )
