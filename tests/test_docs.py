"""The manual's examples run, on a little tabletop data, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import pytest
from PIL import Image

from conftest import TABLETOP
from worldsim.cli.arguments import build_parser
from worldsim.cli.main import main
from worldsim.simulator.simulator import load_simulator
from worldsim.storage.formats import locate
from worldsim_server.server import running

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
DATASETS = ("DATA", "my_recordings", "demos", "videos", "episodes_with_instructions")
# These never end, take minutes, or need a stranger's server or model. Other tests run their like.
ONLY_PARSED = re.compile(r"^(serve|play|demo|rounds)|ws://|example\.org:|Smol|mine\.py|ALE/")
LONG = ("docs/audit.md", "docs/video.md", "docs/words.md")
SHORTER = {
    "--updates 2": ("train", "reward", "words", "bc", "rl", "label", "subgoals", "hindsight"),
    "--episodes 2": ("eval", "audit", "rollout", "hindsight"),
    "--preset tiny": ("train",),
    "--probe 1": ("audit",),
    "--max-steps 2": ("plan",),
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page], re.S | re.M)
    return [code for language, code in found if language in languages]


def commands(code):
    return re.findall(r"^(?:\$ )?worldsim (.*)", code, re.M)


@pytest.fixture(scope="module")
def address():
    with running(load_simulator("tabletop", device="cpu")) as address:
        yield address


@pytest.fixture(scope="module")
def belongings(tmp_path_factory):
    """What the pages take a reader to have."""
    folder = tmp_path_factory.mktemp("reader")
    for name, how in {"DATA": "--policy oracle --episodes 8", "play": "--episodes 4"}.items():
        assert main(["collect", TABLETOP, "--out", str(folder / name), *how.split()]) == 0
    for name in DATASETS[1:]:
        shutil.copytree(folder / "DATA", folder / name)
    for name in ("cloned", "other", "first", "second", "third"):
        shutil.copytree(locate("tabletop-bc"), folder / name)
    shutil.copytree(locate("tabletop"), folder / "my_world")
    Image.fromarray(gym.make(TABLETOP).reset(seed=5)[0]["pixels"]).save(folder / "goal.png")
    return folder


@pytest.fixture
def reader(belongings, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(belongings, tmp_path / "home"))
    monkeypatch.setitem(sys.modules, "my_package", ModuleType("my_package"))
    spec = replace(gym.spec(TABLETOP), id="MyEnv-v0", max_episode_steps=8)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    for name in ("commands.rl.RL_ENVS", "commands.hindsight.PLAY_FRAMES"):
        monkeypatch.setattr(f"worldsim.cli.{name}", 8)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, address, reader):
    names = {}
    for code in blocks(page, "python"):
        exec(code.replace("localhost:50051", address).replace("100_000", "0"), names)
    for name in ("env", "envs"):
        if name in names:
            assert names[name].reset() is not None
            names[name].close()


@pytest.mark.parametrize("page", PAGES)
def test_every_command_is_understood(page):
    for code in blocks(page, "sh", "console"):
        for line in commands(code):
            assert build_parser().parse_args(shlex.split(line)).command == line.split()[0]


def runnable(page):
    examples = map(commands, blocks(page, "sh"))
    return [line for lines in examples if not any(map(ONLY_PARSED.search, lines)) for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.long] * (page in LONG))
        for page in PAGES
        if runnable(page)
    ],
)
def test_commands_run(page, cli, reader):
    for line in runnable(page):
        words = shlex.split(line.replace("--frames 30000", "--frames 100"))
        words += [w for more, names in SHORTER.items() if words[0] in names for w in more.split()]
        cli(*words, *["--overwrite"] * (words[0] != "eval"))
        if "--out" in words:
            assert Path(words[words.index("--out") + 1]).exists()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
