// A finished result: who was there, when they spoke, and what plays.

import { drawAxis, drawLanes, showSpan } from "./lanes.js";
import { $, byId, clock, degrees, label, list, plural, shorten, write } from "./parts.js";
import { drawPlan } from "./plan.js";
import { Player } from "./player.js";
import { HEAR, fillRow } from "./rows.js";
import { Transcript } from "./transcript.js";

const MARGIN = 0.15; // s that are played before and after a sentence, whose times are not exact
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400]; // s
const TICK_WIDTH = 70; // px

const { length, talkers, files, transcript: sentences } = JSON.parse($("result").textContent);
const mix = { name: "The mix", files };
const clean = { name: "All talkers", files: talkers.flatMap((talker) => talker.files) };
const player = new Player(files, draw);
const transcript = new Transcript(sentences, talkers, ({ start, end }, talker) => {
  play(talker ?? mix, Math.max(0, start - MARGIN), end + MARGIN);
});
let voice = mix; // or `clean`, or a talker

const talkingTime = ({ turns }) => turns.reduce((sum, [start, end]) => sum + end - start, 0);
const isPlaying = (which) => player.playing && voice === which;
const isHeard = (id) => player.playing && (!voice.id || voice.id === id);

function play(which, from, until) {
  voice = which;
  player.play(voice.files, from, until);
}

// A talker alone starts at their turn, and not in the silence before it.
function choose(which) {
  if (isPlaying(which)) return player.pause();
  const turn = which.turns?.find(([, end]) => end > player.time);
  play(which, turn ? Math.max(player.time, turn[0] - MARGIN) : which.turns?.[0]?.[0]);
}

function draw() {
  const { time, playing, failed } = player;
  const now = talkers.map((talker) => {
    const speaking = isHeard(talker.id) && talker.turns.some(([start, end]) => start <= time && time < end);
    return { ...talker, speaking, level_db: -35 };
  });
  drawPlan({ talkers: now }, playing && voice.id, (id) => choose(talkers.find((talker) => talker.id === id)));
  $("talkers").querySelectorAll(".hear").forEach((button, index) => (button.ariaPressed = isPlaying(talkers[index])));
  $("mix").ariaPressed = isPlaying(mix);
  $("clean").ariaPressed = isPlaying(clean);
  transcript.mark(time, (sentence) => isHeard(sentence.talker));
  Object.assign($("toggle"), { ariaPressed: playing, title: playing ? "Pause" : "Play" });
  write($("hearing"), failed ? `Cannot play ${failed}. Keep this page in its folder.` : shorten(label(voice), 32));
  $("hearing").dataset.tone = failed ? "bad" : "";
  write($("clock"), `${clock(time)} / ${clock(length)}`);
  $("seek").value = time;
  $("playhead").style.setProperty("--at", Math.min(1, time / length));
}

function drawTalkingTimes() {
  const times = talkers.map(talkingTime);
  const [most, total] = [Math.max(...times), times.reduce((sum, time) => sum + time, 0)];
  list($("talkers"), `<li class="talker">${HEAR}</li>`, byId(talkers), (row, talker) => {
    const time = talkingTime(talker);
    fillRow(row, talker, [clock(Math.round(time)), degrees(talker.azimuth)], `${Math.round((100 * time) / total) || 0}%`);
    row.style.setProperty("--share", time / most || 0);
    row.firstElementChild.onclick = () => choose(talker);
  });
}

function drawTicks() {
  const room = $("axis").clientWidth / TICK_WIDTH;
  const step = TICKS.find((seconds) => length / seconds <= room) ?? length;
  const times = Array.from({ length: Math.ceil(length / step) }, (_, index) => index * step);
  drawAxis(times.filter((time) => time / length < 1 - 0.5 / room).map((time) => [time / length, clock(time)]));
}

// The folder's name. Unlike decodeURIComponent, this takes one that is not UTF-8.
const title = new URLSearchParams(`name=${location.pathname.split("/").at(-2).replace(/[+&]/g, encodeURIComponent)}`).get("name");
document.title = `${title} · rtbss`;
write($("title"), title);
write($("about"), `${talkers.length} ${plural(talkers.length, "talker")} · ${clock(length)}`);
$("nobody").hidden = talkers.length > 0;
$("history").hidden = $("clean").disabled = !talkers.length;
drawTalkingTimes();
drawLanes(talkers.map((talker) => ({ ...talker, turns: talker.turns.map((turn) => turn.map((time) => [time, 0.6])) })));
showSpan(0, length);
new ResizeObserver(drawTicks).observe($("axis"));

$("mix").onclick = () => choose(mix);
$("clean").onclick = () => choose(clean);
$("toggle").onclick = () => (player.playing ? player.pause() : play(voice));
$("seek").max = length;
$("seek").oninput = ({ target }) => (player.playing ? play(voice, target.valueAsNumber) : player.pause(target.valueAsNumber));
$("lanes").onclick = ({ target, clientX }) => {
  const box = target.closest(".track")?.getBoundingClientRect();
  if (box) play(mix, (length * (clientX - box.left)) / box.width);
};
draw();
