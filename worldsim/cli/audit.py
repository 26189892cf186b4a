"""`worldsim audit`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from worldsim.audit import clips
from worldsim.audit.fidelity import Fidelity, measure_fidelity, unseen_tracks
from worldsim.audit.report import LineChart, Section, Table, Video, write_report
from worldsim.audit.video import write_video
from worldsim.cli.output import report
from worldsim.data.corpus import load_corpus
from worldsim.simulator.session import Session
from worldsim.simulator.simulator import load_simulator
from worldsim.storage import atomic_folder, check_output, write_manifest
from worldsim_client.env import BackendEnv

COLUMNS = {
    "": "one-step prediction",
    "_sampled": "default sampler",
    "_copy": "copying the first frame",
    "_shuffled_actions": "shuffled actions",
}


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "report")
    simulator = load_simulator(
        args.world, steps=args.steps, guidance=args.guidance, device=args.device
    )
    torch.set_num_threads(1)  # Idle threads would spin against the replays'.
    world = simulator.world
    corpus = load_corpus([args.data], world.view)
    if np.isnan(corpus.actions).all():
        raise ValueError(f"{args.data} has no actions to replay. Audit on recordings that have.")
    corpus = replace(corpus, tracks=unseen_tracks(world, corpus))
    fidelity = measure_fidelity(
        world.pipeline, corpus, simulator.sampling, simulator.runner, args.seed
    )
    result = {
        "episodes": fidelity.episodes,
        "follows_actions": fidelity.follows_actions,
        **fidelity.scores,
    }

    env = BackendEnv(lambda count: Session(simulator, count))
    tracks = clips.one_track_each(corpus.tracks, 3)
    with atomic_folder(args.out) as folder:
        replays = [clips.clip_beside_recording(env, corpus, track, args.seed) for track in tracks]
        write_video(folder / "replay.mp4", replays, world.view.fps)
        write_report(
            folder / "report.html",
            f"Audit of {Path(args.world).name}",
            _verdict(fidelity),
            _sections(fidelity, folder),
        )
        write_manifest(folder, "report", result)
    table = _table(fidelity, "psnr")
    lines = [
        "  ".join(cell.rjust(len(name)) for cell, name in zip(row, table.header, strict=True))
        for row in [table.header, *table.rows]
    ]
    report(
        args,
        result,
        "\n".join(["PSNR in dB", *lines, _verdict(fidelity), f"See {args.out / 'report.html'}"]),
    )


def _verdict(fidelity: Fidelity) -> str:
    finding = (
        "The world follows its actions."
        if fidelity.follows_actions
        else "The world ignores its actions: other episodes' actions predict about as well."
    )
    return f"{finding} Measured on {fidelity.episodes} episodes that it was never trained on."


def _table(fidelity: Fidelity, measure: str) -> Table:
    columns = [fidelity.scores[measure + suffix] for suffix in COLUMNS]
    digits = 1 if measure == "psnr" else 3
    rows = [
        [str(horizon), *(f"{column[horizon]:.{digits}f}" for column in columns)]
        for horizon in columns[0]
    ]
    return Table(["steps", *COLUMNS.values()], rows)


def _sections(fidelity: Fidelity, folder: Path) -> list[Section]:
    curves = {
        name: list(fidelity.scores["psnr" + suffix].items()) for suffix, name in COLUMNS.items()
    }
    return [
        Section(
            "Replays",
            "The world is given one true frame, and then only the recorded actions.",
            [Video(folder / "replay.mp4", "Imagined beside recorded")],
        ),
        Section(
            "PSNR",
            "A still background flatters any model, so read the gap to the two controls.",
            [LineChart("PSNR by horizon", "steps", "dB", curves), _table(fidelity, "psnr")],
        ),
        Section("SSIM", items=[_table(fidelity, "ssim")]),
    ]
