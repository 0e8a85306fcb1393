// Which room is on show and which voice plays. The other files draw them.

import { isUnsure, pageConditions } from "./conditions.js";
import { drawDirectory, wireDirectory } from "./directory.js";
import { drawConditions, drawHealth } from "./health.js";
import { drawLanes } from "./lanes.js";
import { Link, SILENCE } from "./link.js";
import { askName } from "./naming.js";
import { $, write } from "./parts.js";
import { drawPlan } from "./plan.js";
import { Rooms } from "./rooms.js";
import { Speaker } from "./speaker.js";
import { drawTalkers } from "./talkers.js";

const FRAME = 33; // ms between two drawings

const speaker = new Speaker();
const link = new Link({ state: take, sound: (message) => speaker.play(message), change: review });
const rooms = new Rooms(link);
let shown; // the room on show
let session; // of that room, in which `hearing` was chosen
let hearing = null; // a talker's id, "clean" or "mic"
let changed = true;

const wanted = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function take(state) {
  if (rooms.take(state) === shown || !shown) review();
}

// The room in the address. With none there, the first, once all have had time to speak.
function roomToShow() {
  if (wanted().room) return rooms.find(wanted());
  if (shown && !rooms.isGone(shown) && (link.pulses > SILENCE || hearing !== null)) return shown;
  return rooms.all.find((room) => !rooms.isSilent(room)) ?? shown;
}

function review() {
  const before = shown;
  changed = true;
  shown = roomToShow();
  rooms.prune(shown);
  if (hearing === null) return;
  if (shown !== before || !rooms.isLive(shown)) return hear(null);
  const restarted = shown.state.session !== session;
  if (typeof hearing === "string") return restarted && hear(hearing);
  // After a restart the same id is someone else.
  const talker = !restarted && shown.state.talkers.find(({ id, merged }) => id === hearing || merged.includes(hearing));
  if (talker?.id !== hearing) hear(talker?.id ?? null);
}

function hear(voice) {
  [hearing, session, changed] = [voice, shown?.state.session, true];
  if (voice === null) speaker.stop();
  else speaker.start(shown.state.rate);
  link.send({ endpoint: shown?.state.endpoint, room: shown?.state.room, session, voice });
}

// A room that is not live has nobody speaking, whatever its last state says.
const hushed = (state) => ({ ...state, sources: [], talkers: state.talkers.map((talker) => ({ ...talker, speaking: false })) });

function draw() {
  changed = false;
  drawConditions(pageConditions(rooms, shown, wanted().room));
  drawDirectory(rooms, shown);
  write($("pick"), shown?.state.room ?? wanted().room ?? "Rooms");
  document.querySelector("main").hidden = $("clock").hidden = !shown;
  if (!shown) return;
  const live = rooms.isLive(shown);
  const state = live ? shown.state : hushed(shown.state);
  const choose = live ? (voice) => hear(voice === hearing ? null : voice) : null;
  const rename = live && link.controlled.includes(state.endpoint) ? (talker) => askName(state, talker) : null;
  document.body.classList.toggle("stale", !live);
  document.body.classList.toggle("unsure", isUnsure(state));
  drawPlan(state, hearing, choose);
  drawTalkers(state, hearing, choose, rename);
  drawLanes(shown.history.lanes);
  drawHealth(state, live);
}

function animate() {
  if (changed) draw();
  shown?.history.scroll(rooms.isLive(shown));
  setTimeout(() => requestAnimationFrame(animate), FRAME);
}

onhashchange = review;
wireDirectory(() => drawDirectory(rooms, shown));
animate();
