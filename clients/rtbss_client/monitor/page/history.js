// The last half minute of a room, as lanes.

import { drawAxis, showSpan } from "./lanes.js";
import { loudness } from "./parts.js";

const KEPT = 30; // s
const HOLDS = 0.5; // s; the longest that one state stands for
const narrow = matchMedia("(max-width: 760px)");

export class History {
  #lanes = new Map(); // by id: the talker's name, and their turns as lists of [time, loudness]
  #time = 0;
  #advanced = 0; // when the room's time last did

  get lanes() {
    return [...this.#lanes.values()];
  }

  add({ talkers, time, health }) {
    for (const { id, name, speaking, level_db } of talkers) {
      if (!this.#lanes.has(id)) this.#lanes.set(id, { id, turns: [], open: false });
      const lane = this.#lanes.get(id);
      const open = speaking && health.status === "live";
      const point = [time, open ? loudness(level_db) : 0];
      if (lane.open && time - lane.seen < HOLDS) lane.turns.at(-1)?.push(point);
      else if (open) lane.turns.push([point]);
      Object.assign(lane, { name, seen: time, open });
    }
    for (const [id, lane] of this.#lanes) {
      while (lane.turns[0]?.[0][0] < time - KEPT - 1) {
        lane.turns[0].shift();
        if (!lane.turns[0].length) lane.turns.shift();
      }
      if (lane.seen !== time && !lane.turns.length) this.#lanes.delete(id);
    }
    if (time !== this.#time) [this.#time, this.#advanced] = [time, performance.now()];
  }

  // When the room's time stands still, the lanes go on by the clock, and so are empty at "now".
  scroll(live) {
    const since = Math.min((performance.now() - this.#advanced) / 1000, live ? 0.2 : Infinity);
    const span = narrow.matches ? KEPT / 2 : KEPT;
    showSpan(this.#time + since - 0.1 - span, span); // a state behind, so the newest edge is whole
    const agos = Array.from({ length: span / 5 + 1 }, (_, step) => span - 5 * step);
    drawAxis(agos.map((ago) => [1 - ago / span, ago ? `−${ago} s` : "now"]));
  }
}
