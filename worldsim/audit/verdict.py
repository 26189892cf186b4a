"""What the scores say about a world, in plain words."""

from collections.abc import Sequence

from worldsim.audit.fidelity import COPY, SHUFFLED, Fidelity, Scores

MARGIN = 0.5  # dB that a world must gain over a control.


def follows_actions(scores: Scores) -> bool:
    """At any horizon, since actions may take time to show, and drift hides them in the end."""
    return bool(_wins(scores, SHUFFLED))


def beats_copying(scores: Scores) -> bool:
    """At half of the horizons or more, since far enough ahead any blur beats a copy."""
    return 2 * len(_wins(scores, COPY)) >= len(scores["psnr"])


def verdict(fidelity: Fidelity) -> str:
    scores, wins = fidelity.scores, _wins(fidelity.scores, COPY)
    if follows_actions(scores):
        lines = ["The world follows its actions."]
    else:
        lines = ["The world ignores its actions: shuffled ones predict about as well."]
    if beats_copying(scores):
        losses = [horizon for horizon in scores["psnr"] if horizon not in wins]
        lines.append(f"It beats copying the first frame{_except(losses)}.")
    else:
        lines.append(f"It is no better than copying the first frame{_except(wins)}.")
    # A large camera that is predicted well would hide a small one that is not.
    for name, own in fidelity.cameras.items():
        if follows_actions(scores) and not follows_actions(own):
            lines.append(f"In camera {name}, it ignores its actions.")
        if beats_copying(scores) and not beats_copying(own):
            lines.append(f"In camera {name}, it is no better than copying.")
    episodes = counted(fidelity.episodes, "episode")
    return " ".join([*lines, f"Measured on {episodes} that it was never trained on."])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _wins(scores: Scores, control: str) -> list[int]:
    return [
        h for h, score in scores["psnr"].items() if score - scores["psnr" + control][h] >= MARGIN
    ]


def _except(horizons: Sequence[int]) -> str:
    if not horizons:
        return ""
    earlier = ", ".join(map(str, horizons[:-1]))
    return f", except at {earlier and earlier + ' and '}{counted(horizons[-1], 'step')}"
