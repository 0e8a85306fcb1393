// A talker's row: a button that plays them, with their name, a few facts, a meter and its figure.

import { label, shorten, tint, write } from "./parts.js";

export const HEAR = `<button class="hear"><span class="badge"></span><span class="who"><b></b><small></small></span>
  <span class="meter"><i></i></span><span class="level"></span><i class="play"></i></button>`;

export function fillRow(row, talker, facts, figure) {
  tint(row, talker);
  write(row.querySelector(".badge"), talker.id);
  write(row.querySelector("b"), shorten(label(talker), 48));
  write(row.querySelector("small"), facts.filter(Boolean).join(" · "));
  write(row.querySelector(".level"), figure);
}
