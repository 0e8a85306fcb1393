// The pills, the banners, and the card of the room's health.

import { $, clock, list, write } from "./parts.js";

const FAULTS = { noise: "only noise" };

export function showPill(pill, [word, tone]) {
  write(pill, word);
  pill.dataset.tone = tone;
}

// The daemon's messages put commands between backticks.
export function showMessage(element, text) {
  if (element.dataset.text === text) return;
  element.dataset.text = text;
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  element.replaceChildren(...text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part)));
}

export function drawConditions(conditions) {
  showPill($("status"), conditions[0]);
  list($("notices"), "<p></p>", conditions.filter(([, , why]) => why).entries(), (notice, [, tone, why]) => {
    showMessage(notice, why);
    notice.dataset.tone = tone;
  });
}

export function drawHealth({ health, time, mics }, live) {
  list($("mics"), `<li class="pill"></li>`, health.mics.entries(), (pill, mic, index) => {
    showPill(pill, mic === "ok" ? [`Mic ${index}`, live ? "good" : ""] : [`Mic ${index}: ${FAULTS[mic] ?? mic}`, "bad"]);
  });
  for (const name of ["dropped", "lost", "rejected", "restarts"]) {
    const seconds = name === "dropped" || name === "lost";
    showPill($(name), [seconds ? `${health[name].toFixed(1)} s` : health[name], health[name] ? "warn" : ""]);
  }
  const span = Math.max(...mics.flatMap((a) => mics.map((b) => Math.hypot(a[0] - b[0], a[1] - b[1]))));
  write($("scale"), mics.length ? `${mics.length} mics, ${Math.round(span * 1000)} mm across` : "");
  write($("clock"), clock(time));
}
