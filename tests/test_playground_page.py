"""The playground in Chromium."""

import contextlib
import http.server
import re
import threading
from functools import partial

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, chromium
from benchmarks.playground import playing
from fake_engine import ROBOT, CountingEngine
from playgrounds import hosted, saved, setup_for
from serving import port_of
from worldsim.tabletop.shapes import BLOCKS, PUSHER_RGB
from worldsim_server.playground.pictures import MAX_PICTURE_BYTES
from worldsim_server.server import running

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=30_000)

READ_CANVAS = """canvas => [canvas.height,
    canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.join()]"""
# In one task: on a busy machine a real press may last two ticks, and so rightly take two steps.
TAP = """code => ["keydown", "keyup"].forEach(type => document.activeElement.dispatchEvent(
    new KeyboardEvent(type, {code, key: code, bubbles: true, cancelable: true})))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def tabletop():
    with playing("--seed", "3") as url:
        yield url


@pytest.fixture(scope="module")
def robot():
    with running(CountingEngine(ROBOT)) as address, hosted(setup_for(address)) as url:
        yield url


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        opened, errors = context.new_page(), []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
        assert not errors


def visit(page, url):
    page.goto(url)
    expect(page.locator("#imagined")).to_be_visible()


def frame(page, canvas="#imagined"):
    height, values = page.locator(canvas).evaluate(READ_CANVAS)
    return np.array(values.split(","), int).reshape(height, -1, 4)[..., :3]


def place(page, colour, canvas="#imagined"):
    return np.argwhere(np.abs(frame(page, canvas) - colour).max(-1) < 40).mean(0)[::-1]


def tap(page, *keys):
    for key in keys:
        step = int(page.inner_text("#step"))
        page.evaluate(TAP, key)
        expect(page.locator("#step")).to_have_text(str(step + 1))


def say(page, text):
    page.fill("#command", text)
    page.press("#command", "Enter")
    expect(page.locator("#instruction")).to_have_text(text)


def upload(page, data):
    with page.expect_file_chooser() as chooser:
        page.click("#choose-picture")
    chooser.value.set_files({"name": "start.png", "mimeType": "image/png", "buffer": data})


def test_keys_and_the_mouse_drive_both_pictures_and_a_rewind_branches(page, tabletop):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(page, tabletop)
    start = place(page, PUSHER_RGB)

    def moved():
        return [place(page, PUSHER_RGB, canvas) - start for canvas in ("#imagined", "#real")]

    tap(page, "ArrowRight", "KeyD", "ArrowUp")
    assert np.allclose(moved(), (3.2, -1.6), atol=1)
    expect(page.locator("#reward .reading")).to_have_text(re.compile(r"\d\.\d\d"))
    expect(page.locator("#uncertainty .reading")).to_have_text(re.compile(r"\d\.\d\d"))
    first_branch = frame(page)

    page.fill("#position", "0")
    expect(page.locator("#step")).to_have_text("0")
    box = page.locator("#imagined").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 100 - 7 * box["width"] / 64, box["y"] + 100)
    page.mouse.up()
    expect(page.locator("#step")).to_have_text("2")
    assert np.allclose(moved(), (-7, 0), atol=1)

    page.get_by_role("button", name="Branch 1").click()
    expect(page.locator("#step")).to_have_text("3")
    assert np.array_equal(frame(page), first_branch)
    assert all(url.startswith(tabletop) for url in asked)


def test_the_world_draws_a_typed_command_itself(page, tabletop):
    visit(page, tabletop)
    page.fill("#command", "push the blue cube to the top left corner")
    page.click("#imagine")
    expect(page.locator("#real")).to_be_hidden()
    page.wait_for_function("() => position.value === position.max")
    assert np.hypot(*place(page, BLOCKS[1].rgb) - 12) < 8
    tap(page, "ArrowRight")
    with page.expect_download():
        page.click("#save")


def test_the_policy_carries_out_a_typed_command_and_the_clip_is_saved(page, tabletop):
    visit(page, tabletop)
    say(page, "push the blue cube to the top left corner")
    expect(page.locator("#imagined-success")).to_be_visible()
    expect(page.locator("#policy")).to_have_text("Hand over to tabletop-rl")
    assert np.hypot(*place(page, BLOCKS[1].rgb, "#real") - 12) < 8
    with page.expect_download() as download:
        page.click("#save")
    with av.open(download.value.path()) as video:
        assert sum(1 for _ in video.decode()) > int(page.inner_text("#step"))


def test_an_episode_starts_from_a_picture_with_no_true_env_beside_it(page, tabletop):
    visit(page, tabletop)
    upload(page, b"not a picture")
    expect(page.locator("#toast")).to_contain_text("not a PNG")
    page.locator("#picture").evaluate(
        """(input, size) => {
            const chosen = new DataTransfer();
            chosen.items.add(new File([new Uint8Array(size)], "large.png"));
            input.files = chosen.files;
            input.dispatchEvent(new Event("change"));
        }""",
        MAX_PICTURE_BYTES + 1,
    )
    expect(page.locator("#toast")).to_contain_text("limit of 20 MB")

    mirrored = frame(page)[:, ::-1].astype(np.uint8)
    upload(page, saved(Image.fromarray(mirrored.repeat(5, 0).repeat(5, 1))))
    expect(page.locator("#real")).to_be_hidden()
    assert np.array_equal(frame(page), mirrored)
    tap(page, "ArrowUp")
    page.keyboard.press("n")
    expect(page.locator("#real")).to_be_visible()


def test_sliders_drive_other_actions(page, robot):
    visit(page, robot)
    assert frame(page).shape == (6, 13, 3)
    page.get_by_label("Action 2").fill("-1.5")
    expect(page.locator("#uncertainty .reading")).to_have_text("1.50")
    expect(page.locator("#step")).to_have_text("1")
    page.click("#hold")
    expect(page.locator("#step")).to_have_text(re.compile(r"\d\d"))


def test_typed_text_stays_text_and_fits_a_phone(page, robot):
    page.set_viewport_size({"width": 340, "height": 700})
    visit(page, robot)
    say(page, "<img src=x onerror=alert(1)><b>né</b> " + "w" * 200)
    assert page.locator("#instruction *").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_the_page_says_when_either_server_is_gone_and_carries_on(page):
    outage = page.locator("#outage")
    with contextlib.ExitStack() as world, contextlib.ExitStack() as site:
        address = world.enter_context(running(CountingEngine()))
        url = site.enter_context(hosted(setup_for(address)))
        visit(page, url)
        tap(page, "ArrowLeft", "ArrowLeft")

        world.close()
        expect(outage).to_contain_text("The world's server is gone")
        expect(page.locator("#new")).to_be_disabled()
        with page.expect_download():
            page.click("#save")
        world.enter_context(running(CountingEngine(), port=port_of(address)))
        expect(outage).to_be_hidden()
        tap(page, "ArrowLeft")
        expect(page.locator("#reward .reading")).to_have_text("+3.00")

        site.close()
        expect(outage).to_contain_text("The playground's server is gone")
        site.enter_context(hosted(setup_for(address), port_of(url)))
        expect(outage).to_be_hidden()
        expect(page.locator("#step")).to_have_text("0")
        tap(page, "ArrowLeft")


def test_another_site_can_neither_frame_it_nor_connect(page, robot, tmp_path):
    (tmp_path / "index.html").write_text(f'<iframe src="{robot}"></iframe>')
    files = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as other:
        threading.Thread(target=other.serve_forever, args=(0.01,)).start()
        try:
            page.goto(f"http://127.0.0.1:{other.server_port}")
        finally:
            other.shutdown()
    assert page.frames[1].locator("#main").count() == 0
    connects = """url => new Promise(done => Object.assign(new WebSocket(url),
        {onopen: () => done(true), onerror: () => done(false)}))"""
    assert not page.evaluate(connects, f"ws{robot[4:]}/socket")
    visit(page, robot)
    assert page.evaluate(connects, f"ws{robot[4:]}/socket")
