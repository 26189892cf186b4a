"""The page's sections on ranking, RL and uncertainty. The command prints the same tables."""

from worldsim.audit.fitness import Fitness
from worldsim.audit.report import Figure, Item, Section, Table
from worldsim.audit.transfer import Comparison, Transfer
from worldsim.audit.uncertainty import Detection

ANSWERS = {True: "Yes", False: "No", None: "Unknown"}
RESULTS = {True: "passed", False: "failed", None: "too thin"}


def checks_table(fitness: Fitness) -> Table:
    rows = [
        [check.name.removeprefix("the "), use.name, check.found, check.limit, RESULTS[check.passed]]
        for use in (fitness.ranking, fitness.rl)
        for check in use.checks
    ]
    return Table(["check", "for", "found", "limit", "result"], rows)


def outcomes_table(transfer: Transfer) -> Table:
    rows = [
        [
            each.name,
            _measure(each),
            f"{each.true:.2f}",
            f"{each.imagined:.2f}",
            "" if each.gap is None else f"{each.gap:+z.2f}",
        ]
        for each in transfer.comparisons()
    ]
    return Table(["driven by", "measure", "true", "imagined", "gap"], rows)


def false_successes_table(transfer: Transfer) -> Table:
    rows = [
        [
            each.name,
            f"{each.failures} of {each.episodes}",
            str(each.false_on_true_frames),
            str(each.false_in_imagination),
        ]
        for each in transfer.comparisons()
    ]
    header = ["driven by", "true failures", "called successes on true frames", "in imagination"]
    return Table(header, rows)


def fitness_sections(fitness: Fitness, transfer: Transfer) -> list[Section]:
    uses = (fitness.ranking, fitness.rl)
    items: list[Item] = [Figure(f"Fit for {use.name}", ANSWERS[use.fit]) for use in uses]
    if not transfer.comparisons():
        return [Section("Ranking and RL", items=items)]
    return [
        Section(
            "Ranking and RL",
            "A check passes or fails only if its whole 95% interval is to one side of the limit.",
            [*items, checks_table(fitness)],
        ),
        Section(
            "Imagined against true",
            "Each imagined episode starts from a true one's first frame and instruction. The "
            "probe is a short run of RL in imagination from the first policy. Successes that are "
            "false on true frames are the reward's fault; in imagination, also the world's.",
            [outcomes_table(transfer), false_successes_table(transfer)],
        ),
    ]


def detection_text(detection: Detection) -> str:
    return (
        f"Detecting the worst tenth of predictions, AUROC: uncertainty {_area(detection.auroc)}, "
        f"pixel change {_area(detection.auroc_pixel_change)}."
    )


def detection_section(detection: Detection) -> Section:
    return Section(
        "Uncertainty",
        f"How well each detects the worst tenth of {detection.steps:,} one-step predictions, by "
        "squared pixel error. An AUROC of 0.5 is chance, and 1 is perfect.",
        [
            Figure("The step's uncertainty", _area(detection.auroc), "AUROC"),
            Figure("Predicted pixel change", _area(detection.auroc_pixel_change), "AUROC"),
        ],
    )


def _area(auroc: float | None) -> str:
    return "n/a" if auroc is None else f"{auroc:.2f}"


def _measure(comparison: Comparison) -> str:
    true = comparison.measure.replace("_", " ")
    return true if comparison.gap else f"{true}; imagined {comparison.imagined_measure}"
