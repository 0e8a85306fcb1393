// What the views share. Names reach the page only as text, never as markup.

const QUIET = -65; // dB of full scale at which a meter is empty
const LOUD = -15; // and at which it is full

export const $ = (id) => document.getElementById(id);
export const label = (talker) => talker.name || `Talker ${talker.id}`;
export const plural = (count, word) => (count === 1 ? word : `${word}s`);
export const degrees = (azimuth) => `${Math.round(azimuth) % 360}°`;
export const byId = (talkers) => talkers.map((talker) => [talker.id, talker]);
export const loudness = (decibels) => Math.min(1, Math.max(0.04, (decibels - QUIET) / (LOUD - QUIET)));

export function clock(seconds) {
  const two = (value) => String(Math.floor(value) % 60).padStart(2, "0");
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two(seconds / 60)}`;
  return `${minutes}:${two(seconds)}`;
}

// Cut in the middle, since long names tend to differ at their ends.
export function shorten(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const half = Math.floor((most - 1) / 2);
  return `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
}

// A text node that is replaced between press and release would swallow the click.
export function write(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

export function tint(element, talker) {
  element.style.setProperty("--colour", `var(--talker-${(talker.id - 1) % 8})`);
  element.style.setProperty("--loud", talker.speaking ? loudness(talker.level_db) : 0);
  element.classList.toggle("speaking", Boolean(talker.speaking));
  element.classList.toggle("uncounted", talker.counted === false);
}

// Keep one child of `parent` for each [key, item], in their order, so that focus and transitions
// survive updates. `markup` is that of a new child, and always a constant.
export function list(parent, markup, entries, update) {
  const items = new Map(Array.from(entries, ([key, item]) => [String(key), item]));
  const children = new Map();
  for (const child of [...parent.children]) {
    if (items.has(child.dataset.key)) children.set(child.dataset.key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const [key, item] of items) {
    if (!children.has(key)) parent.insertAdjacentHTML("beforeend", markup);
    const child = children.get(key) ?? parent.lastElementChild;
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
    child.dataset.key = key;
    update(child, item, key);
  }
}
