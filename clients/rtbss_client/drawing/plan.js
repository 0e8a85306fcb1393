// The room from above: +x is to the right, and azimuth runs counter-clockwise.

import { $, byId, label, list, loudness, shorten, tint, write } from "./parts.js";

const RIM = 172;
const ORBITS = [140, 102, 66]; // where talkers sit, inwards if crowded; an array hears no distance
const HEAD = 17;
const ARRAY = 31; // the radius that the array is scaled to
const SEAT_REACH = 20; // degrees within which a talker fills a seat
const LINE = 13; // letters in a line of a name
const SIDES = [[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]];

const SEAT = `<g class="seat" role="button"><circle class="halo"/><circle class="ring" r="22"/>
  <rect class="focus" x="-26" y="-26" width="52" height="52" rx="8"/>
  <circle class="head" r="${HEAD}"/><text></text><title></title></g>`;
const EMPTY_SEAT = `<rect class="empty" x="-13" y="-13" width="26" height="26" rx="6"/>`;
const BEAM = `<path class="beam" d="M0 0 L138 -17 L138 17 Z"/>`;
const IGNORED = `<path class="ignored" d="M45 -8 L169.4 -30 A${RIM} ${RIM} 0 0 1 169.4 30 L45 8 Z"/>`;
const SOURCE = `<path class="source" d="M-9 0 L0 -9 L9 0 L0 9 Z"/>`;

function at(azimuth, radius) {
  const angle = (azimuth * Math.PI) / 180;
  return [radius * Math.cos(angle), -radius * Math.sin(angle)];
}

const move = (element, [x, y]) => element.setAttribute("transform", `translate(${x} ${y})`);
const turn = (element, azimuth) => element.setAttribute("transform", `rotate(${-azimuth})`);
const apart = (a, b) => Math.abs(((a.azimuth - b.azimuth + 540) % 360) - 180);

function dial() {
  let marks = `<circle r="${RIM}"/><circle class="inner" r="${ORBITS[0]}"/><circle class="inner" r="92"/>`;
  for (let azimuth = 0; azimuth < 360; azimuth += 10) {
    const inner = azimuth % 90 ? RIM - (azimuth % 30 ? 5 : 10) : 46;
    marks += `<path d="M${at(azimuth, RIM)} L${at(azimuth, inner)}"/>`;
    const [[x], [, y]] = [at(azimuth, RIM + 24), at(azimuth, RIM + 17)]; // labels are wider than high
    if (azimuth % 30 === 0) marks += `<text x="${x}" y="${y}">${azimuth}°</text>`;
  }
  return marks;
}

$("plan").setAttribute("viewBox", "-212 -200 424 400");
$("plan").innerHTML = `<g id="dial" aria-hidden="true">${dial()}</g><g id="ignored"></g><g id="beams"></g>
  <circle class="board" r="46"/><g id="array"></g><g id="sources"></g><g id="empty"></g>
  <g id="seats"></g><g id="names"></g>`;

// Hands out places on the plan that nothing else has taken.
class Floor {
  #taken = [{ spot: [0, 0], half: [36, 36] }];

  // The first of `spots` where a box of `half` its width and height fits, if there is one.
  take(spots, half) {
    const free = (spot) =>
      Math.abs(spot[0]) + half[0] < 212 &&
      this.#taken.every((box) => [0, 1].some((axis) => Math.abs(box.spot[axis] - spot[axis]) >= box.half[axis] + half[axis]));
    const spot = spots.find(free);
    if (spot) this.#taken.push({ spot, half });
    return spot;
  }

  sit({ azimuth }) {
    const spots = ORBITS.map((orbit) => at(azimuth, orbit));
    return this.take(spots, [HEAD - 2, HEAD - 2]) ?? spots[0];
  }
}

function twoLines(name) {
  const letters = [...name];
  if (letters.length <= LINE) return [name];
  const space = letters.lastIndexOf(" ", LINE);
  const cut = space > 0 ? space : LINE;
  return [letters.slice(0, cut).join(""), shorten(letters.slice(cut).join("").trim(), LINE)];
}

// Each name goes beside its spot. One that finds no room is left out, as are degrees that it covers.
function drawNames(names, floor) {
  list($("names"), "<text></text>", names.entries(), (text, { name, spot: [x, y], faint }) => {
    const lines = twoLines(name);
    list(text, `<tspan x="0"></tspan>`, lines.entries(), (span, line, row) => {
      write(span, line);
      span.setAttribute("y", 14 * (row - (lines.length - 1) / 2));
    });
    const half = [text.getBBox().width / 2 + 2, 7 * lines.length];
    const beside = ([right, down]) => [x + right * (half[0] + HEAD + 5), y + down * (half[1] + HEAD + 7)];
    const spot = floor.take(SIDES.map(beside), half);
    text.setAttribute("visibility", spot ? "visible" : "hidden");
    text.classList.toggle("faint", faint);
    if (spot) move(text, spot);
  });
  for (const text of $("dial").querySelectorAll("text")) {
    const spot = ["x", "y"].map((axis) => Number(text.getAttribute(axis)));
    text.setAttribute("visibility", floor.take([spot], [15, 6]) ? "visible" : "hidden");
  }
}

function drawArray(mics, faults) {
  const centre = [0, 1].map((axis) => mics.reduce((sum, mic) => sum + mic[axis], 0) / mics.length);
  const spots = mics.map(([x, y]) => [x - centre[0], y - centre[1]]);
  const scale = ARRAY / Math.max(1e-6, ...spots.map((spot) => Math.hypot(...spot)));
  list($("array"), `<g class="mic"><circle r="7"/><text></text></g>`, spots.entries(), (dot, [x, y], index) => {
    move(dot, [x * scale, -y * scale]);
    dot.dataset.tone = (faults[index] ?? "ok") === "ok" ? "" : "bad";
    write(dot.querySelector("text"), index);
  });
}

// `choose` is told of a click on a talker; without it, they cannot be clicked.
export function drawPlan({ talkers, mics = [], health, seats = [], ignored = [], sources = [] }, hearing, choose) {
  const floor = new Floor();
  const names = [];
  drawArray(mics, health?.mics ?? []);
  list($("beams"), BEAM, byId(talkers), (beam, talker) => {
    tint(beam, talker);
    turn(beam, talker.azimuth);
  });
  list($("seats"), SEAT, byId(talkers), (seat, talker) => {
    const spot = floor.sit(talker);
    if (talker.name) names.push({ name: talker.name, spot, faint: talker.counted === false });
    move(seat, spot);
    tint(seat, talker);
    seat.setAttribute("aria-pressed", hearing === talker.id);
    seat.setAttribute("aria-disabled", !choose);
    seat.setAttribute("tabindex", choose ? 0 : -1);
    write(seat.querySelector("text"), talker.id);
    write(seat.querySelector("title"), label(talker));
    seat.onclick = () => choose?.(talker.id);
    seat.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose?.(talker.id);
    };
  });
  const empty = seats.filter((seat) => talkers.every((talker) => apart(seat, talker) >= SEAT_REACH));
  list($("empty"), EMPTY_SEAT, empty.entries(), (box, seat) => {
    const spot = floor.sit(seat);
    names.push({ name: seat.name, spot, faint: true });
    move(box, spot);
  });
  list($("ignored"), IGNORED, ignored.entries(), turn);
  list($("sources"), SOURCE, sources.entries(), (mark, source) => {
    mark.style.setProperty("--loud", loudness(source.level_db));
    move(mark, at(source.azimuth, RIM));
  });
  drawNames(names, floor);
}
