// How things stand, in words. A condition is [word, tone, explanation]; the gravest comes first.

import { SILENCE } from "./link.js";

const OFFLINE = {
  connecting: ["Connecting", "", ""],
  stopped: ["Offline", "bad", "The monitor has stopped. Start it again, and open the address that it prints."],
  cut: ["Offline", "bad", "The link to the monitor is cut. Still trying. Check the tunnel, if you use one, and that the monitor runs; a new one has a new address."],
  frozen: ["Offline", "bad", "The monitor does not answer: it is frozen, or the link to it is. Still waiting."],
};
const STATUSES = {
  starting: ["Starting", "", "The engine is loading"],
  waiting: ["No audio", "warn", "No audio is coming in"],
  failed: ["Failed", "bad", "The room stopped on an error"],
  ended: ["Ended", "", "This room has ended"],
};
const FAULTS = { dead: "is dead", duplicated: "is a copy of another", noise: "gives only noise" };
const THIN = 0.12; // an array whose spread on an axis is under this share of its length cannot sense it

const sentence = (...parts) => `${parts.filter(Boolean).join(": ").replace(/\.$/, "")}.`;

// How many axes of the floor these mics sense: none, one for a line, or two.
function axes(mics) {
  const pairs = mics.flatMap((a) => mics.map((b) => [a[0] - b[0], a[1] - b[1]]));
  const [xx, yy, xy] = [[0, 0], [1, 1], [0, 1]].map(([i, j]) => pairs.reduce((sum, pair) => sum + pair[i] * pair[j], 0));
  const swing = Math.hypot(xx - yy, 2 * xy);
  return xx + yy === 0 ? 0 : xx + yy - swing <= THIN ** 2 * (xx + yy + swing) ? 1 : 2;
}

const lostAnAxis = ({ mics, health }) => axes(mics.filter((_, mic) => (health.mics[mic] ?? "ok") === "ok")) < axes(mics);

export const isUnsure = (state) => Boolean(state.health.array) || lostAnAxis(state);

function micFault(state) {
  const faults = state.health.mics.flatMap((fault, mic) => (fault === "ok" ? [] : `Mic ${mic} ${FAULTS[fault] ?? fault}.`));
  if (!faults.length) return null;
  if (lostAnAxis(state)) return ["Mic fault", "bad", `${faults.join(" ")} Directions cannot be trusted until that is mended.`];
  return ["Mic fault", "warn", `${faults.join(" ")} The other mics still give directions, if less exactly.`];
}

function noDaemon({ room }, endpoint) {
  return ["No daemon", "bad", `No daemon answers at ${endpoint}, or it has no ${room ? `room “${room}”` : "rooms"}. Still trying.`];
}

export function roomConditions(rooms, room) {
  const { link } = rooms;
  const { endpoint, health } = room.state;
  if (link.status !== "open") return [OFFLINE[link.status]];
  if (health.status !== "ended" && rooms.isSilent(room)) {
    if (rooms.isGone(room)) return [["Gone", "warn", `The daemon at ${endpoint} no longer has this room. Choose another at the top.`]];
    return [noDaemon(link, endpoint)];
  }
  if (health.status !== "live") {
    const [word, tone, why] = STATUSES[health.status];
    return [[word, tone, sentence(why, health.detail)]];
  }
  return [
    health.array && ["Wrong array", "bad", `Directions cannot be trusted. ${health.array}`],
    micFault(room.state),
    health.saving && ["Not saving", "warn", sentence(`The room has ${health.saving}`)],
    ["Live", "good", ""],
  ].filter(Boolean);
}

// Those of the room on show, or of the want of one, and then those of the other daemons.
export function pageConditions(rooms, shown, wanted) {
  const { link } = rooms;
  if (link.status !== "open") return [OFFLINE[link.status]];
  const others = link.endpoints.filter((endpoint) => endpoint !== shown?.state.endpoint);
  const down = others.filter((endpoint) => !rooms.answers(endpoint)).map((endpoint) => noDaemon(link, endpoint));
  if (shown) return [...roomConditions(rooms, shown), ...down];
  if (link.pulses <= SILENCE) return [OFFLINE.connecting];
  if (down.length === others.length) return down;
  return [["No room", "warn", `No daemon that answers has the room “${wanted}”. Choose another at the top.`], ...down];
}
