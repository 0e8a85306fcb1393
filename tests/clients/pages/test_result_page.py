import json

import numpy as np
import pytest
from playwright.sync_api import expect

from rtbss_client.recording import Recording
from rtbss_client.result_page import write_page
from rtbss_client.result_page.summary import summarise
from scripted import RATE, REST, hum
from service.live import until

MARKUP = "</script><img src=x onerror=alert(1)> $script"
NAMES = {1: "Conference table left", 2: MARKUP}
FILES = ["rest.wav", *(f"talker-{talker}.wav" for talker in (1, 2, 3, 4))]
PLAYING = """Object.fromEntries([...document.querySelectorAll("audio")]
  .filter((audio) => !audio.paused && audio.readyState > 2)
  .map((audio) => [audio.getAttribute("src"), audio.currentTime]))"""


def talker(number, speaking=True, **fields):
    place = {"id": number, "azimuth": 90.0 * (number - 1), "level_db": -30.0}
    return place | {"speaking": speaking, "name": NAMES.get(number), "merged": []} | fields


def record(folder, states, seconds, **options):
    """Silence, but for a hum of each voice in the last second."""
    with Recording(folder, RATE, **options) as recording:
        for time, talkers in states:
            recording.write_state({"time": time, "count": len(talkers), "talkers": talkers})
        voices = {number: hum(number, 0, RATE) for number in recording.talkers}
        recording.write(voices, hum(REST, 0, RATE), sample=(seconds - 1) * RATE)


@pytest.fixture(scope="module")
def hour(tmp_path_factory):
    """Of every 12 s, three people take 6, 3 and 2. Talker 4 turns out to be talker 3."""
    folder = tmp_path_factory.mktemp("results") / "R&D #3 + 100%"

    def state(time):
        second = time % 12
        third = [talker(3, 9 <= second < 11, merged=[4])]
        if time < 24:
            third = [talker(3, 9 <= time < 11), talker(4, 21 <= time < 23)]
        return time, [talker(1, second < 6), talker(2, 6 <= second < 9), *third]

    record(folder, (state(step / 10) for step in range(36_001)), 3600)
    sentences = [
        {"start": start + at, "end": start + at + 0.5, "talker": number, "name": None, "text": text}
        for start in range(0, 3600, 12)
        for at, number, text in [(0, 1, f"Item {start // 12}."), (6, 2, MARKUP), (9, 3, "Agreed.")]
    ]
    (folder / "transcript.json").write_text(json.dumps(sentences))
    return write_page(folder)


def plays(page, files, start, end):
    def times():
        playing = page.evaluate(PLAYING)
        return sorted(playing) == files and all(start < time < end for time in playing.values())

    return until(times, 20)


def test_an_hour_is_drawn_from_its_files_alone(hour, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(hour.as_uri())
    expect(page.locator("header")).to_contain_text("R&D #3 + 100% 3 talkers · 1:00:00")
    expect(page.locator(".talker b")).to_have_text([NAMES[1], MARKUP, "Talker 3"])
    expect(page.locator(".talker small")).to_have_text(
        ["30:00 · 0°", "15:00 · 90°", "10:00 · 180°"]
    )
    expect(page.locator(".level")).to_have_text(["55%", "27%", "18%"])
    expect(page.locator(".seat")).to_have_count(3)
    assert page.locator(".track path").last.get_attribute("d").count("M") == 300
    expect(page.locator(".line")).to_have_count(900)
    expect(page.locator(".line p").nth(1)).to_have_text(MARKUP)
    assert asked == [hour.as_uri()]
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        expect(page.locator("#toggle")).to_be_in_viewport(ratio=1)


def test_a_click_plays_a_voice_the_mix_or_a_sentence(hour, page):
    page.goto(hour.as_uri())
    page.click(".hear >> nth=2")
    assert plays(page, FILES[3:], 9, 20)  # both their files, from their first turn
    page.click(".track >> nth=0")
    assert plays(page, FILES, 1790, 1820)
    page.click("#clean")
    assert plays(page, FILES[1:], 1790, 1820)
    page.click("#toggle")
    assert page.evaluate(PLAYING) == {}

    page.fill("#search", "item 250 LEFT")
    expect(page.locator(".line:visible")).to_contain_text(["50:00"])
    page.click(".line:visible p")
    expect(page.locator("#hearing")).to_have_text(NAMES[1])
    expect(page.locator("#toggle")).to_have_attribute("aria-pressed", "false")  # by itself
    played = "(audio) => [audio.played.start(audio.played.length - 1), audio.currentTime]"
    start, end = page.locator("audio[src='talker-1.wav']").evaluate(played)
    assert 2999.5 < start < 3000 and 3000.5 < end < 3002

    page.locator("#seek").fill("3599.7")
    page.click("#mix")
    expect(page.locator("#clock")).to_have_text("0:00 / 1:00:00")  # it ran to the end


def test_a_page_without_its_files_says_so(hour, page, tmp_path):
    page.goto(hour.copy_into(tmp_path).as_uri())
    page.click(".hear >> nth=0")
    expect(page.locator("#hearing")).to_contain_text("Cannot play talker-1.wav")
    expect(page.locator("#toggle")).to_have_attribute("aria-pressed", "false")


@pytest.mark.parametrize("format", ["flac", "opus"])
def test_a_recording_leaves_a_page_that_plays_its_format(page, tmp_path, format):
    record(tmp_path, [(9.0, [talker(1)]), (10.0, [talker(1)])], 10, format=format)
    page.goto((tmp_path / "index.html").as_uri())
    page.click(".track")
    assert plays(page, [f"rest.{format}", f"talker-1.{format}"], 5, 10)


def test_a_result_with_nobody_in_it(page, tmp_path):
    record(tmp_path, [(2.0, [])], 2)
    page.goto(write_page(tmp_path).as_uri())
    expect(page.locator("#nobody")).to_be_visible()
    expect(page.locator("#words")).to_be_hidden()
    page.click("#toggle")
    assert plays(page, ["rest.wav"], 0, 2)


def test_the_page_is_private_and_can_be_written_again(tmp_path):
    record(tmp_path, [(0.5, [talker(3)]), (1.0, [talker(3)])], 1)
    sentence = {"start": 0, "end": 1, "talker": 3, "name": "Ada", "text": "Good morning."}
    (tmp_path / "transcript.json").write_text(json.dumps([sentence]))
    before = set(tmp_path.iterdir())
    path = write_page(tmp_path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert summarise(tmp_path)["talkers"][0]["name"] == "Ada"

    (tmp_path / "transcript.json").write_text(json.dumps([sentence | {"end": "late"}]))
    with pytest.raises(ValueError, match=r"transcript.json\[0\]\['end'\] is wrong"):
        write_page(tmp_path)
    assert "Good morning." in path.read_text()
    assert set(tmp_path.iterdir()) == before


def test_the_turns_are_those_of_the_rttm(tmp_path):
    random = np.random.default_rng(0)
    times = random.choice([0.064, 0.1, 1.5], 400, p=[0.6, 0.35, 0.05]).cumsum().round(3)
    speaking = random.random((400, 2)) < 0.7
    speaking[-1] = False
    rows = zip(times.tolist(), speaking.tolist(), strict=True)
    record(tmp_path, [(time, [talker(3, a), talker(4, b)]) for time, (a, b) in rows], 100)
    lines = [line.split() for line in (tmp_path / "talkers.rttm").read_text().splitlines()]
    for each in summarise(tmp_path)["talkers"]:
        spans = [line[3:5] for line in lines if line[7] == f"talker-{each['id']}"]
        np.testing.assert_allclose(each["turns"], np.array(spans, float).cumsum(axis=1), atol=2e-3)
