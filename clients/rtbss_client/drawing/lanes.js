// Who spoke when: a lane for each talker, in which a unit of x is a second.

import { $, label, list, shorten, tint, write } from "./parts.js";

const LANE = `<div class="lane"><span class="badge"></span><span class="name"></span>
  <svg class="track" preserveAspectRatio="none" aria-hidden="true"><path/></svg></div>`;

// A turn is a list of [time, loudness], and is as thick as it is loud.
function outline(turn) {
  const edge = (side) => turn.map(([time, loud]) => `${time.toFixed(2)},${(side * (1.5 + 10 * loud)).toFixed(1)}`);
  return `M${[...edge(-1), ...edge(1).reverse()].join(" ")}Z`;
}

export function drawLanes(lanes) {
  list($("lanes"), LANE, lanes.map((lane) => [lane.id, lane]), (row, lane) => {
    tint(row, { id: lane.id });
    write(row.querySelector(".badge"), lane.id);
    write(row.querySelector(".name"), shorten(label(lane), 32));
    row.title = label(lane);
    row.querySelector("path").setAttribute("d", lane.turns.map(outline).join(""));
  });
}

export function showSpan(start, length) {
  for (const track of $("lanes").querySelectorAll(".track")) track.setAttribute("viewBox", `${start} -12 ${length} 24`);
}

// Each tick is [its share of the way along, its text].
export function drawAxis(ticks) {
  list($("axis"), "<span></span>", ticks, (tick, text, share) => {
    write(tick, text);
    tick.style.setProperty("--share", share);
  });
}
