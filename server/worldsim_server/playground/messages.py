"""What the page and a player say to each other.

The page sends an order as JSON, or a picture's bytes. Each gets one answer: the length of a JSON
header in four bytes, that header, the frames shown as RGB, and then a clip if one was asked for.
"""

import json
import logging
import struct
from itertools import islice
from typing import Any

from worldsim_server.playground.clip import imagined_frame, mp4
from worldsim_server.playground.pictures import MAX_PICTURE_BYTES
from worldsim_server.playground.player import Player, Setup
from worldsim_server.playground.timeline import Timeline

CHART_MOMENTS = 120

logger = logging.getLogger(__name__)


def greeting(player: Player, setup: Setup) -> bytes:
    spec = player.spec
    about = {
        "world": setup.world_name,
        "policy": setup.policy_name,
        "words": player.world.env.takes_words,
        "fps": spec.fps,
        "low": spec.action_low,
        "high": spec.action_high,
        "maxPictureBytes": MAX_PICTURE_BYTES,
        "chartMoments": CHART_MOMENTS,
    }
    return _showing(player, {"about": about})


def refusal(reason: str) -> bytes:
    """In place of a greeting."""
    return _packed({"outage": reason})


def answer(player: Player, message: str | bytes) -> bytes:
    remarks: dict[str, Any] = {}
    clip = b""
    try:
        match message if isinstance(message, bytes) else _parsed(message):
            case bytes(picture):
                player.start_from(picture)
            case {"do": "step", "action": list(action)}:
                player.step(action)
            case {"do": "policy"}:
                remarks["handback"] = player.step_by_policy()
            case {"do": "say", "text": str(text)}:
                player.say(text)
            case {"do": "imagine", "text": str(text)}:
                frames = player.imagine(text)
                player.timeline.seek(player.timeline.cursor - frames)  # The page plays them.
            case {"do": "seek", "position": int(position)}:
                player.timeline.seek(position)
            case {"do": "switch", "branch": int(number)}:
                player.timeline.switch(number)
            case {"do": "new"}:
                player.new_episode()
            case {"do": "save"}:
                clip = mp4(player.timeline.branch.moments, [*player.spec.cameras], player.spec.fps)
            case {"do": "check"}:
                player.world.check(player.timeline.now.imagined.snapshot)
            case _:
                raise ValueError("The playground does not know that order. Reload this page.")
    except (ValueError, OSError) as error:
        remarks["error"] = str(error)
    except Exception:  # A user's env or policy may raise anything.
        logger.exception("An order from the page failed.")
        remarks["error"] = "That failed. Look for the cause in the playground's terminal."
    return _showing(player, remarks, clip)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _showing(player: Player, remarks: dict[str, Any], clip: bytes = b"") -> bytes:
    timeline, now = player.timeline, player.timeline.now
    imagined, real = now.imagined, now.real
    frames = [imagined_frame(now, player.spec.cameras), *([real.frame] if real else [])]
    view = {
        "height": frames[0].shape[0],
        "width": frames[0].shape[1],
        "seed": player.seed,
        "step": now.step,
        "instruction": imagined.instruction,
        "action": (timeline.branch.actions[now.step - 1] or None) if now.step else None,
        "success": imagined.success,
        "earned": now.earned,
        "real": real and {"success": real.success and not now.task.typed, "ended": real.ended},
        "position": timeline.cursor,
        "lastPosition": len(timeline.branch.moments) - 1,
        "branch": timeline.branch.number,
        "branches": [branch.number for branch in timeline.branches],
        "charts": _charts(timeline),
    }
    header = {"view": view, "outage": player.world.outage, **remarks}
    return _packed(header, *(frame.tobytes() for frame in frames), clip)


def _charts(timeline: Timeline) -> dict[str, Any]:
    moments = timeline.branch.moments
    first = max(0, min(timeline.cursor - CHART_MOMENTS // 2, len(moments) - CHART_MOMENTS))
    shown = [moment.imagined for moment in islice(moments, first, first + CHART_MOMENTS)]
    return {
        "cursor": timeline.cursor - first,
        "reward": [None if each.uncertainty is None else each.reward for each in shown],
        "uncertainty": [each.uncertainty for each in shown],
    }


def _packed(header: dict[str, Any], *parts: bytes) -> bytes:
    # A browser's JSON has no NaN or infinity, which a world that has diverged may give.
    text = json.dumps(json.loads(json.dumps(header), parse_constant=lambda _: None)).encode()
    return b"".join([struct.pack("<I", len(text)), text, *parts])
