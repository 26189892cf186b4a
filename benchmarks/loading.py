"""Random training windows a second beside LeRobot's loader, and a dataset ten times as large."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
import torch

from worldsim.data.corpus import load_corpus, window_rows
from worldsim.data.episodes import Dataset
from worldsim.data.export import export_lerobot
from worldsim.data.formats import open_dataset
from worldsim.data.store import StoreWriter
from worldsim.data.view import SIZES, scaled_cameras
from worldsim.model.transitions import Recordings
from worldsim_client.backend import HISTORY

BATCH, CORES, SMALL_FRAMES = 32, 2, 2000

# Run by the other interpreter. It prints each setting's speed, without the time to start.
LEROBOT_WINDOWS = """
import sys, time
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from torch.utils.data import DataLoader, RandomSampler

root, seconds, history, batch, cores = sys.argv[1], float(sys.argv[2]), *map(int, sys.argv[3:])
meta = LeRobotDataset("local/benchmark", root).meta
times = [step / meta.fps for step in range(1 - history, 2)]
windows = {key: times for key in meta.camera_keys}
windows |= {key: times[:-1] for key in ("action", "observation.state") if key in meta.features}
for backend, workers in (("torchcodec", cores), ("torchcodec", 0), ("pyav", cores)):
    dataset = LeRobotDataset(
        "local/benchmark", root, delta_timestamps=windows, video_backend=backend, return_uint8=True
    )
    sampler = RandomSampler(dataset, replacement=True, num_samples=10**9)
    batches = iter(DataLoader(dataset, batch, sampler=sampler, num_workers=workers))
    for _ in range(max(1, workers)):
        next(batches)
    count, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        count += sum(len(next(batches)["index"]) for _ in range(max(1, workers)))
    print(f"{backend}, {workers} workers", count / (time.perf_counter() - started), sep="=")
    del batches
"""
# Run in a fresh process, whose memory is watched.
BUILD_AND_READ = """
import sys, time
from pathlib import Path
from worldsim.data.corpus import load_corpus

started = time.perf_counter()
load_corpus([Path(sys.argv[1])]).frames.max()
print(time.perf_counter() - started)
"""


def lerobot_speeds(python: Path, data: Path, seconds: float, work: Path) -> dict[str, float]:
    printed = subprocess.check_output(
        [python, "-c", LEROBOT_WINDOWS, *map(str, (data, seconds, HISTORY, BATCH, CORES))],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(work / "hf")},
        text=True,
    )
    lines = (line.split("=") for line in printed.splitlines())
    return {setting: float(speed) for setting, speed in lines}


def our_speed(data: Path, size: int | None, seconds: float) -> tuple[float, float]:
    """Windows a second, and the seconds that building the cache took."""
    started = time.perf_counter()
    corpus = load_corpus([data], size=size)
    building = time.perf_counter() - started
    recordings = Recordings(corpus, torch.device("cpu"))
    usable = torch.from_numpy(window_rows(corpus.tracks))
    count, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        rows = usable[torch.randint(len(usable), (BATCH,))]
        recordings.context(rows)
        count += len(recordings.frames.index_select(0, rows + 1))
    return count / (time.perf_counter() - started), building


def write_copies(dataset: Dataset, folder: Path, copies: int) -> int:
    """A dataset of the first episodes, at the default size, so many times. Returns its frames."""
    cameras, frames = scaled_cameras(dataset.info.cameras, None), 0
    with StoreWriter(folder, replace(dataset.info, cameras=cameras)) as writer:
        for index, length in enumerate(dataset.lengths):
            episode = dataset.episode(index, cameras)
            for _ in range(copies):
                writer.add(episode)
            if (frames := frames + length) >= SMALL_FRAMES:
                break
    return copies * frames


def loading_cost(data: Path) -> tuple[float, int]:
    """Seconds to build the cache and read it all, and the most anonymous bytes in use (Linux)."""
    command, peak = [sys.executable, "-c", BUILD_AND_READ, str(data)], 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.01)
        return float(process.stdout.read()), peak


def compare(dataset: Dataset, python: Path, seconds: float, work: Path) -> None:
    data = dataset.path
    if dataset.info.format != "lerobot-v3.0":
        export_lerobot(dataset, data := work / "export")
    full = min(max(max(shape) for shape in dataset.info.cameras.values()), SIZES[-1])
    theirs = lerobot_speeds(python, data, seconds, work)
    print(f"\n{sum(dataset.lengths)} frames, on {CORES} cores\n")
    print("| Loader | Windows a second | Times LeRobot's best | Building the cache, s |")
    print("|---|---|---|---|")
    for setting, speed in theirs.items():
        print(f"| LeRobot, {full} px: {setting} | {speed:,.0f} | | |")
    usual = max(max(shape) for shape in scaled_cameras(dataset.info.cameras, None).values())
    for size in dict.fromkeys((full, usual)):
        speed, building = our_speed(data, size, seconds)
        ratio = speed / max(theirs.values())
        print(f"| worldsim, {size} px: 1 thread | {speed:,.0f} | {ratio:.1f} | {building:.1f} |")


def grow(dataset: Dataset, work: Path) -> None:
    print("\n| Frames | Building and reading the cache, s | Peak anonymous memory, MB |")
    print("|---|---|---|")
    for copies in (1, 10):
        frames = write_copies(dataset, work / f"copies-{copies}", copies)
        seconds, peak = loading_cost(work / f"copies-{copies}")
        print(f"| {frames:,} | {seconds:.2f} | {peak / 1e6:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.loading", description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--lerobot-python", metavar="PATH", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=3, help="for each loader and setting")
    args = parser.parse_args()
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[:CORES])  # Child processes inherit it.
    torch.set_num_threads(1)  # Drawing a window is a copy, which threads do not pay for.
    dataset = open_dataset(args.data)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["WORLDSIM_CACHE"] = str(work / "cache")
        compare(dataset, args.lerobot_python, args.seconds, work)
        grow(dataset, work)


if __name__ == "__main__":
    main()
