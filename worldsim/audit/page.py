"""An audit's findings as a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from worldsim.audit.charts import LineChart
from worldsim.audit.episodes import EXAMPLE_STEPS, Example
from worldsim.audit.fidelity import COPY, ONE_STEP, SAMPLED, SHUFFLED, Fidelity, Scores
from worldsim.audit.findings import Findings
from worldsim.audit.fitness_page import detection_section, fitness_sections
from worldsim.audit.report import Figure, Item, Section, Table, Video, write_report
from worldsim.audit.storyboard import Clip, Panel
from worldsim.audit.verdict import counted
from worldsim.audit.video import write_video

WAYS = {
    ONE_STEP: "one-step prediction",
    SAMPLED: "default sampler",
    COPY: "copying the first frame",
    SHUFFLED: "shuffled actions",
}


@dataclass(frozen=True)
class Measure:
    key: str
    title: str
    unit: str
    digits: str
    text: str
    ways: Sequence[str] = tuple(WAYS)

    def table(self, scores: Scores, corner: str = "steps") -> Table:
        rows = [
            [str(h), *(f"{scores[self.key + way][h]:{self.digits}}" for way in self.ways)]
            for h in scores[self.key]
        ]
        return Table([corner, *(WAYS[way] for way in self.ways)], rows)

    def chart(self, scores: Scores, title: str) -> LineChart:
        curves = {WAYS[way]: list(scores[self.key + way].items()) for way in self.ways}
        if scores["psnr" + SAMPLED] == scores["psnr"]:
            del curves[WAYS[SAMPLED]]  # The default is one step, whose line it would hide.
        return LineChart(title, "steps ahead", self.unit, curves)


PSNR = Measure(
    "psnr",
    "Pixels",
    "PSNR in dB",
    ".1f",
    "Higher is better. A still background flatters any model, so read the gap to the two controls.",
)
MEASURES = (
    PSNR,
    Measure(
        "gmsd",
        "Perceptual distance",
        "GMSD",
        ".3f",
        "Gradient magnitude similarity deviation. Lower is better: it grows as edges blur or move.",
    ),
    Measure(
        "state_error",
        "Robot state",
        "RMS error",
        "#.3g",
        "Root-mean-square error over the state's values, in the dataset's units. Lower is better.",
    ),
    Measure(
        "sharpness",
        "Sharpness",
        "ratio to the true frames",
        ".2f",
        "Gradient energy over that of the true frames. Under 1 is blurred, and over 1 is noisy.",
        (ONE_STEP, SAMPLED),
    ),
    Measure("ssim", "Structural similarity", "SSIM", ".3f", "Higher is better, up to 1."),
)


def write_page(path: Path, world: str, findings: Findings) -> None:
    """The page, with its videos inside it and also beside it."""
    fidelity, headline = findings.fidelity, findings.fidelity.headline.horizon

    def video(name: str, clip: Clip, caption: str) -> Video:
        write_video(path.with_name(f"{name}.mp4"), [clip], findings.fps)
        return Video(path.with_name(f"{name}.mp4"), caption)

    examples = [
        video(f"episode-{number}", example.clip, _title(example))
        for number, example in enumerate(findings.examples, 1)
    ]
    worst = [
        video(
            f"worst-{number}", failure.clip, f"Episode {failure.name}, from {failure.seconds:.1f} s"
        )
        for number, failure in enumerate(findings.worst, 1)
    ]
    ranking = Table(
        ["episode", WAYS[ONE_STEP], WAYS[COPY]],
        [[f.name, f"{f.psnr:.1f}", f"{f.psnr_copy:.1f}"] for f in findings.worst],
    )
    sections = [
        *fitness_sections(findings.fitness, findings.transfer),
        Section(f"{counted(headline, 'step')} ahead", items=_figures(fidelity.scores, headline)),
        Section(
            "Imagined beside recorded",
            "The default sampler is given the first frame, and then only the recorded actions.",
            examples,
        ),
        Section(
            "The worst episodes",
            f"By PSNR in dB, {counted(headline, 'step')} ahead. Each video is the one-step "
            "prediction from the episode's worst start.",
            [ranking, *worst],
        ),
        *([_rewards(findings.examples)] if findings.has_reward else []),
        detection_section(findings.detection),
        *(_by_horizon(measure, fidelity) for measure in MEASURES if measure.key in fidelity.scores),
    ]
    write_report(path, f"Audit of {world}", findings.verdict, sections)


def _figures(scores: Scores, horizon: int) -> list[Figure]:
    at = {name: values[horizon] for name, values in scores.items()}
    return [
        Figure("PSNR", f"{at['psnr']:.1f} dB", f"default sampler: {at['psnr' + SAMPLED]:.1f} dB"),
        Figure("Over copying", f"{at['psnr'] - at['psnr' + COPY]:+z.1f} dB"),
        Figure("Over shuffled actions", f"{at['psnr'] - at['psnr' + SHUFFLED]:+z.1f} dB"),
        Figure(
            "Sharpness",
            f"{at['sharpness']:.2f}",
            f"default sampler: {at['sharpness' + SAMPLED]:.2f}",
        ),
    ]


def _by_horizon(measure: Measure, fidelity: Fidelity) -> Section:
    charts: list[Item] = [measure.chart(fidelity.scores, f"{measure.title} by horizon")]
    tables = [measure.table(fidelity.scores)]
    for name, scores in fidelity.cameras.items():
        if len(fidelity.cameras) > 1 and measure.key in scores:
            charts.append(measure.chart(scores, f"Camera {name}"))
            tables.append(measure.table(scores, f"steps, camera {name}"))
    return Section(measure.title, measure.text, [*charts, *tables])


def _rewards(examples: Sequence[Example]) -> Section:
    charts = [
        LineChart(
            ": ".join(filter(None, [_title(example), example.clip.instruction])),
            "step",
            "sum of rewards so far",
            {f"{p.label} frames": list(enumerate(_returns(p))) for p in example.clip.panels},
        )
        for example in examples
    ]
    flags = {None: "not stated", True: "success", False: "failure"}
    outcomes = Table(
        ["episode", "in the dataset", "judged on imagined frames", "judged on recorded frames"],
        [[e.name, flags[e.success], *map(_outcome, e.clip.panels)] for e in examples],
    )
    return Section(
        "Reward",
        "The world's reward along the episodes shown above. The recorded frames test the "
        "reward itself. Where the curves part, a policy would be paid for the world's mistakes.",
        [*charts, outcomes],
    )


def _title(example: Example) -> str:
    return f"Episode {example.name}" + f", first {EXAMPLE_STEPS} steps" * example.cut_short


def _returns(panel: Panel) -> Iterator[float]:
    return accumulate(panel.rewards or (), initial=0.0)


def _outcome(panel: Panel) -> str:
    return "no success" if panel.success_step is None else f"success at step {panel.success_step}"
