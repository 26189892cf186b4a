"""Each CPU preset and the baseline, trained on the same data for the same time."""

import tempfile
from pathlib import Path

from benchmarks import baseline, fidelity, kept, speed
from benchmarks.diamond import diamond_model
from benchmarks.models import Model, world_model
from benchmarks.plot import Mark, speed_plot
from benchmarks.table import Table
from worldsim.cli.envs import IMAGINED
from worldsim.model.presets import LATENT_PRESET, PRESETS
from worldsim.model.train import TrainOptions
from worldsim.model.world import World

MINUTES = 2.0
STEP_COUNTS = (1, 2, 4)
EPISODES, HORIZONS, PLOTTED = 12, (1, 5, 10, 20), 10
SECONDS = 2.0  # For each speed.


def table(world: str | Path, device: str, work: Path, minutes: float = MINUTES) -> Table:
    play = kept.training_play(work)
    folders = {
        preset: kept.trained(
            work, preset, [play], TrainOptions(minutes, preset=preset, device=device)
        )
        for preset in PRESETS
        if preset != LATENT_PRESET
    }
    episodes, script = fidelity.oracle_episodes(work), speed.play_scripts(speed.ENVS)
    episodes = episodes.starting_at(episodes.rows[:EPISODES])
    rows: list[list[str]] = []
    lines: dict[str, list[Mark]] = {}

    def add(name: str, steps: int, default: bool, rate: float, model: Model) -> None:
        scores = episodes.score(model, HORIZONS)
        gains = (f"{score['gain']:+.1f}" for score in scores.values())
        intact = f"{scores[HORIZONS[-1]]['intact']:.0%}"
        rows.append([name, f"{steps}{' (default)' * default}", f"{rate:.0f}", *gains, intact])
        lines.setdefault(name, []).append(Mark(rate, scores[PLOTTED]["gain"], str(steps)))

    diamond = diamond_model(work, play, minutes, device)
    add("baseline", baseline.CALLS, True, speed.baseline_rates(device)[1], diamond)
    with tempfile.TemporaryDirectory() as scratch:
        given = Path(scratch) / "world"
        World.load(world).save(given)  # Without its reward, since the others have none.
        for name, folder in [*folders.items(), (f"{Path(world).name}, as given", given)]:
            default = World.load(folder).steps
            for steps in sorted({*STEP_COUNTS, default}):
                how = {"world": folder, "device": device, "steps": steps}
                rate = speed.vector_rate(IMAGINED, speed.ENVS, script, SECONDS, **how)
                add(name, steps, steps == default, rate, world_model(folder, device, steps))

    plot = work / "speed-against-fidelity.svg"
    plot.write_text(speed_plot(lines, f"dB over copying at {PLOTTED} steps"), encoding="utf-8")
    header = [
        "Model",
        "Denoising steps",
        "Steps a second",
        *(f"dB over copying at {step}" for step in HORIZONS),
        f"Intact at {HORIZONS[-1]}",
    ]
    note = (
        f"The presets and the baseline each trained for {minutes:g} minutes, set-up included, on "
        f"the same {kept.PLAY_FRAMES:,} frames of play. The baseline is slow, so all are scored on "
        f"only the first {EPISODES} fidelity episodes, up to {HORIZONS[-1]} steps. Speeds are in "
        f"process with no reward: {speed.ENVS} envs, or the baseline's best batch. "
        f"The plot is {plot}"
    )
    return Table(f"Rivals on {device}", header, rows, note)
