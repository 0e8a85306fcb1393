// The latest of every room, and which rooms and daemons still speak.

import { History } from "./history.js";
import { SILENCE } from "./link.js";

const LISTED = 30_000; // ms for which a room that has ended or fallen silent stays in the list
const { compare } = new Intl.Collator("en", { numeric: true });

export class Rooms {
  all = []; // in the order of their names: { address, state, history, pulse, arrived }
  #byAddress = new Map();
  #heard = new Map(); // the last pulse at which each endpoint spoke

  constructor(link) {
    this.link = link;
  }

  take(state) {
    const daemon = this.link.endpoints.length > 1 && { daemon: state.endpoint };
    const address = `#${new URLSearchParams({ room: state.room, ...daemon })}`;
    if (!this.#byAddress.has(address)) {
      this.#byAddress.set(address, { address, state, history: new History() });
      this.#sort();
    }
    const room = this.#byAddress.get(address);
    if (room.state.session !== state.session) room.history = new History();
    room.history.add(state);
    this.#heard.set(state.endpoint, this.link.pulses);
    return Object.assign(room, { state, pulse: this.link.pulses, arrived: performance.now() });
  }

  find({ room, daemon }) {
    return this.all.find(({ state }) => state.room === room && (!daemon || state.endpoint === daemon));
  }

  prune(shown) {
    for (const room of this.all) {
      if (room === shown || !this.isSilent(room) || performance.now() - room.arrived < LISTED) continue;
      this.#byAddress.delete(room.address);
      this.#sort();
    }
  }

  answers(endpoint) {
    return this.link.pulses - (this.#heard.get(endpoint) ?? 0) <= SILENCE;
  }

  isSilent(room) {
    return this.link.pulses - room.pulse > SILENCE;
  }

  // Its daemon goes on without it.
  isGone(room) {
    const { endpoint } = room.state;
    return this.isSilent(room) && this.answers(endpoint) && this.#heard.get(endpoint) - room.pulse > SILENCE / 2;
  }

  isLive(room) {
    return this.link.status === "open" && room?.state.health.status === "live" && !this.isSilent(room);
  }

  #sort() {
    const order = ({ state: a }, { state: b }) => compare(a.room, b.room) || compare(a.endpoint, b.endpoint);
    this.all = [...this.#byAddress.values()].sort(order);
  }
}
