"""`worldsim inspect`: say what a dataset holds."""

import argparse
from dataclasses import asdict
from pathlib import Path

from worldsim.cli.output import report, say
from worldsim.data.formats import open_dataset
from worldsim.data.sheet import contact_sheet
from worldsim.data.summary import Summary, summarise
from worldsim.storage.atomic import atomic_file

_FAULTS_SHOWN = 10


def run(args: argparse.Namespace) -> None:
    if args.sheet:
        _check_sheet(args.sheet, args.overwrite)
    dataset = open_dataset(args.data, warn=False)
    summary = summarise(dataset)
    readable = [index for index in range(len(dataset)) if index not in summary.unreadable]
    if readable and args.sheet:
        with atomic_file(args.sheet) as staged:
            contact_sheet(dataset, readable).save(staged)
        say(f"Wrote {args.sheet}")
    if readable:
        report(args, asdict(summary), _as_text(summary))
    if faults := list(summary.unreadable.values()):
        raise ValueError(f"{len(faults)} of {len(dataset)} episodes cannot be read. {faults[0]}")


def _check_sheet(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise ValueError(f"--sheet is {path}. Give it a name that ends in .png or .jpg.")
    if path.is_dir() or (path.exists() and not overwrite):
        raise ValueError(f"{path} already exists. Choose another --sheet, or pass --overwrite.")


def _as_text(summary: Summary) -> str:
    minutes = summary.frames / summary.fps / 60
    success = f"{summary.successes:,} of {summary.flagged:,} flagged" if summary.flagged else None
    faults = list(dict.fromkeys(summary.unreadable.values()))[:_FAULTS_SHOWN]
    sections = {
        "dataset": [f"{summary.path} ({summary.format})"],
        "episodes": [f"{summary.episodes:,}, of {summary.shortest} to {summary.longest} frames"],
        "frames": [f"{summary.frames:,} at {summary.fps:g} Hz ({minutes:.1f} minutes)"],
        "cameras": [f"{name}: {w} wide, {h} high" for name, (h, w) in summary.cameras.items()],
        "state": [_dimensions(summary.state_dim)],
        "actions": [_dimensions(summary.action_dim), *_action_ranges(summary)],
        "successes": [success or "not recorded"],
        "rewards": [f"in {summary.rewarded:,} episodes" if summary.rewarded else "not recorded"],
        "instructions": [
            f"{summary.distinct_instructions:,} distinct" if summary.instructions else "none",
            *(f"{count:,} x {text!r}" for text, count in summary.instructions.items()),
        ],
        "problems": [*summary.problems, *faults] or ["none"],
    }
    return "\n".join(
        f"{'' if row else title:<14}{line}"
        for title, lines in sections.items()
        for row, line in enumerate(lines)
    )


def _dimensions(count: int) -> str:
    return f"{count}-dimensional" if count else "none"


def _action_ranges(summary: Summary) -> list[str]:
    ranges = zip(summary.action_min or [], summary.action_max or [], strict=True)
    return [
        f"[{axis}] always {least:.4g}" if least == most else f"[{axis}] {least:.4g} to {most:.4g}"
        for axis, (least, most) in enumerate(ranges)
    ]
