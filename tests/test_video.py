import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from worldsim.audit import storyboard
from worldsim.audit.storyboard import Clip, Panel
from worldsim.audit.video import check_video_path, write_video

RED, BLUE, YELLOW = (220, 40, 40), (40, 90, 230), (240, 200, 30)
FPS, HELD = 5, 4


def solid(*colours, shape=(64, 64)):
    return np.stack([np.full((*shape, 3), colour, np.uint8) for colour in colours])


def decode(path):
    """What is on screen at each tick. A GIF stores a held frame once, with a longer delay."""
    if path.suffix.lower() == ".mp4":
        with av.open(str(path)) as container:
            return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()])
    with Image.open(path, formats=["GIF"]) as gif:
        return np.stack(
            [
                np.asarray(frame.convert("RGB"))
                for frame in ImageSequence.Iterator(gif)
                for _ in range(frame.info["duration"] * FPS // 1000)
            ]
        )


def near(pixels, colour, tolerance=8):
    return (np.abs(pixels.astype(np.int16) - colour) <= tolerance).all(axis=-1)


@pytest.fixture
def play(tmp_path):
    def write_and_decode(*clips, name="video.gif"):
        write_video(tmp_path / name, clips, FPS)
        return decode(tmp_path / name)

    return write_and_decode


@pytest.mark.parametrize("name", ["video.MP4", "video.Gif"])
def test_clips_play_in_turn_and_a_shorter_panel_holds(play, name):
    first = Clip("a", [Panel("long", solid(RED, BLUE, YELLOW)), Panel("short", solid(BLUE, RED))])
    second = Clip("b", [Panel("long", solid(BLUE)), Panel("short", solid(YELLOW))])
    frames = play(first, second, name=name)
    left, right = frames[:, 150, 140], frames[:, 150, 420]
    assert near(left, [RED, BLUE] + [YELLOW] * (1 + HELD) + [BLUE] * (1 + HELD)).all()
    assert near(right, [BLUE] + [RED] * (2 + HELD) + [YELLOW] * (1 + HELD)).all()


def test_mp4_is_what_browsers_play_even_from_odd_and_mixed_shapes(tmp_path):
    small, large = Panel("a", solid(RED, shape=(37, 13))), Panel("b", solid(RED, shape=(301, 333)))
    path = tmp_path / "new" / "12:30.mp4"
    write_video(path, [Clip("", [small]), Clip("two", [small, large])], 12.5)
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert stream.average_rate == 12.5
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize("shape, factor", [((64, 64), 4), ((95, 31), 3), ((1, 1), 280)])
def test_frames_are_enlarged_by_a_whole_factor(play, shape, factor):
    red = near(play(Clip("", [Panel("", solid(RED, shape=shape))]))[0], RED)
    assert (red.any(1).sum(), red.any(0).sum()) == (factor * shape[0], factor * shape[1])


@pytest.mark.parametrize("text", ["many words " * 200, "W" * 500, "Déplace\n把红色 🙂\0"], ids=len)
def test_text_stays_inside_the_margins(play, text):
    frame = play(Clip(text, [Panel(text, solid(RED, RED), [-98765.4], success_step=1)]))[-1]
    drawn = ~near(frame, storyboard.BACKGROUND)
    picture_top = near(frame, RED).any(1).argmax()
    assert 24 < picture_top <= 96
    assert drawn[:picture_top].any() and not drawn[picture_top - 2 : picture_top].any()
    assert not drawn[:, :14].any() and not drawn[:, -14:].any()


def test_captions_show_the_last_reward_and_the_return_so_far(play):
    def captions(rewards):
        frames = play(Clip("", [Panel("", solid(RED, RED, RED), rewards)]))[:3, -32:]
        return frames[:, :, 80:180], frames[:, :, 180:]

    def same_by_step(a, b):
        return (a == b).all(axis=(1, 2, 3)).tolist()

    rewards, returns = captions([1.0, 2.0])
    assert same_by_step(rewards, captions([5.0, 2.0])[0]) == [True, False, True]
    assert same_by_step(returns, captions([2.0, 1.0])[1]) == [True, False, True]


def test_success_is_marked_from_its_step_on(play):
    frames = solid(RED, RED, RED)
    shown = play(Clip("", [Panel("a", frames, success_step=1), Panel("b", frames)]))[:3]
    marked = near(shown, storyboard.SUCCESS)
    assert marked[:, :, :280].any(axis=(1, 2)).tolist() == [False, True, True]
    assert not marked[:, :, 280:].any()


def test_gif_keeps_a_rare_colour_and_drops_flicker(play):
    generator = np.random.default_rng(0)
    scene = generator.integers(60, 120, (64, 64, 3))
    frames = np.stack([scene] * 4).astype(np.uint8)
    frames[1::2] += 3
    frames[3, :2, :2] = YELLOW
    pictures = play(Clip("", [Panel("", frames)]))[:4, 16:272:4, 16:272:4]
    assert near(pictures[3, :2, :2], YELLOW, 2).all()
    assert np.abs(pictures.astype(int) - frames).mean() < 4
    assert (pictures[:, 2:] == pictures[0, 2:]).all()


def test_gif_leaves_no_ghost_of_a_faint_edge(play):
    faint, table = (64, 64, 64), (60, 60, 60)
    assert play(Clip("", [Panel("", solid(faint, table, table))]))[-1, 99, 99].tolist() == [*table]


@pytest.mark.parametrize("name", ["video.mp4", "video.gif"])
def test_an_interrupted_write_leaves_the_earlier_video(tmp_path, name):
    class Interrupting(list):
        def __getitem__(self, steps):
            if steps.stop == 2:
                raise KeyboardInterrupt
            return super().__getitem__(steps)

    path = tmp_path / name
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        write_video(path, [Clip("", [Panel("", solid(RED, BLUE, RED), Interrupting([0, 1]))])], FPS)
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]


def test_bad_input_gets_a_clear_error_and_writes_nothing(tmp_path):
    clips = [Clip("", [Panel("", solid(RED))])]
    for message, attempt in {
        ".mp4 or .gif": lambda: check_video_path(tmp_path / "video"),
        "video.avi is not": lambda: write_video(tmp_path / "video.avi", clips, FPS),
        "one clip": lambda: write_video(tmp_path / "video.gif", [], FPS),
        "one panel": lambda: write_video(tmp_path / "video.gif", [Clip("", [])], FPS),
        "frame rate": lambda: write_video(tmp_path / "video.gif", clips, float("nan")),
        "not float64": lambda: Panel("", solid(RED) / 255),
        r"not uint8 \(64, 64, 3\)": lambda: Panel("", solid(RED)[0]),
        "2 rewards, not 1": lambda: Panel("", solid(RED, RED, RED), [0.0]),
    }.items():
        with pytest.raises(ValueError, match=message):
            attempt()
    assert not list(tmp_path.iterdir())
