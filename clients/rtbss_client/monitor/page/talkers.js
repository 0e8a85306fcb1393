// The count, and a row for each talker.

import { isUnsure } from "./conditions.js";
import { $, byId, degrees, label, list, plural, shorten, write } from "./parts.js";
import { HEAR, fillRow } from "./rows.js";

const TALKER = `<li class="talker">${HEAR}
  <button class="rename"><svg viewBox="0 0 16 16"><path d="M2 14 L3 10 L11 2 L14 5 L6 13 Z"/></svg></button></li>`;

// An older daemon says neither how long its window is, nor who is in it.
function counting({ count_fixed, count_window }) {
  if (count_fixed) return "by a fixed count";
  return count_window ? `heard in the last ${count_window} s` : "heard lately";
}

function activity({ speaking, muted, counted }) {
  if (counted === false) return [muted && "muted", "not counted"];
  return [muted ? "muted" : speaking ? "speaking" : "silent"];
}

// Without `choose` the room is not live, and without `rename` its talkers cannot be named.
export function drawTalkers(state, hearing, choose, rename) {
  const { talkers, count } = state;
  const unsure = isUnsure(state);
  write($("count"), choose ? count : "–");
  write($("count-label"), choose ? `${plural(count, "talker")} ${counting(state)}` : "no count while the room is not live");
  $("nobody").hidden = talkers.length > 0 || !choose;
  list($("talkers"), TALKER, byId(talkers), (row, talker) => {
    const [hear, name] = row.children;
    const facts = [!unsure && degrees(talker.azimuth), ...(choose ? activity(talker) : [])];
    fillRow(row, talker, facts, talker.speaking ? `${Math.round(talker.level_db)} dB`.replace("-", "−") : "");
    Object.assign(hear, { disabled: !choose, ariaPressed: hearing === talker.id, onclick: () => choose(talker.id) });
    Object.assign(name, { hidden: !rename, title: `Name ${label(talker)}`, onclick: () => rename(talker) });
  });
  for (const voice of ["clean", "mic"]) {
    Object.assign($(voice), { disabled: !choose, ariaPressed: hearing === voice, onclick: () => choose(voice) });
  }
  const alone = talkers.find((talker) => talker.id === hearing);
  const heard = alone ? `${shorten(label(alone), 24)} alone` : { clean: "all talkers", mic: "the raw mic" }[hearing];
  write($("hearing"), heard ? `Hearing ${heard}` : choose && talkers.length ? "Pick one to hear them alone" : "");
}
