// The list of rooms, and the header's word on those that are not on show.

import { roomConditions } from "./conditions.js";
import { showPill } from "./health.js";
import { $, list, plural, shorten, write } from "./parts.js";

const ROOM = `<a class="room"><span class="who"><b></b><small></small></span><span class="pill"></span></a>`;

const daemon = ({ endpoint }) => endpoint.split("/").at(-1); // a host and port, or a socket's name
const inTrouble = ({ condition: [, tone] }) => tone === "warn" || tone === "bad";

function matches({ state, condition: [word] }) {
  const text = [state.room, word, daemon(state), ...state.talkers.map((talker) => talker.name)].join(" ").toLowerCase();
  return $("search").value.toLowerCase().split(" ").every((part) => text.includes(part));
}

function drawElsewhere(troubled) {
  $("elsewhere").hidden = !troubled.length;
  if (!troubled.length) return;
  const [{ state, condition }] = troubled;
  const text = troubled.length > 1 ? `${troubled.length} other rooms in trouble` : `${shorten(state.room, 24)}: ${condition[0]}`;
  showPill($("elsewhere"), [text, troubled.some((entry) => entry.condition[1] === "bad") ? "bad" : "warn"]);
}

export function drawDirectory(rooms, shown) {
  const entries = rooms.all.map((room) => ({ room, state: room.state, condition: roomConditions(rooms, room)[0] }));
  drawElsewhere(entries.filter((entry) => rooms.link.status === "open" && entry.room !== shown && inTrouble(entry)));
  if (!$("directory").matches(":popover-open")) return;
  const found = entries.filter((entry) => matches(entry) && (!$("troubled").checked || inTrouble(entry)));
  list($("rooms"), ROOM, found.map((entry) => [entry.room.address, entry]), (row, { room, state, condition }) => {
    const where = rooms.link.endpoints.length > 1 ? daemon(state) : `${state.mics.length} mics`;
    const facts = [where, rooms.isLive(room) && `${state.count} ${plural(state.count, "talker")}`];
    write(row.querySelector("b"), state.room);
    write(row.querySelector("small"), facts.filter(Boolean).join(" · "));
    showPill(row.querySelector(".pill"), condition);
    Object.assign(row, { href: room.address, title: state.endpoint, ariaCurrent: room === shown });
  });
}

// `draw` is called at once for each change of the search, so that Enter takes what is on show.
export function wireDirectory(draw) {
  for (const id of ["pick", "elsewhere"]) {
    $(id).onclick = () => ([$("search").value, $("troubled").checked] = ["", id === "elsewhere"]);
  }
  $("directory").ontoggle = $("directory").oninput = draw;
  $("search").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // or it would press the button that gets the focus back
    $("rooms").firstElementChild?.click();
  };
  $("rooms").onclick = (event) => event.target.closest("a") && $("directory").hidePopover();
}
