// The WebSocket to the monitor. The monitor's pulse tells its own silence from a daemon's.

const PULSE = 500; // ms
const GOING_AWAY = 1001; // how a monitor that is stopped closes the socket

export const SILENCE = 4; // pulses without a word, when monitor and daemon both send two a second

export class Link {
  status = "connecting"; // then "open", "frozen", "cut" or "stopped"
  pulses = 0; // a clock that stands still while the monitor is away
  endpoints = []; // of the daemons
  controlled = []; // those of them whose talkers can be named
  room = null; // the only one that the monitor follows, if it was given one
  #socket;
  #missed = 0; // counted and not timed, so that a stall of this page is not the monitor's

  constructor(on) {
    this.#connect(on);
    setInterval(() => {
      if (++this.#missed > SILENCE && this.status === "open") this.status = "frozen";
      on.change();
    }, PULSE);
  }

  send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #connect(on) {
    this.#socket = new WebSocket("live");
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => {
      [this.status, this.#missed] = ["open", 0];
      if (typeof data !== "string") return on.sound(data);
      const message = JSON.parse(data);
      if (message.endpoints) Object.assign(this, message, { pulses: this.pulses + 1 });
      else on.state(message);
    };
    this.#socket.onclose = ({ code }) => {
      this.status = code === GOING_AWAY ? "stopped" : "cut";
      if (this.status === "cut") setTimeout(() => this.#connect(on), 2 * PULSE);
      on.change();
    };
  }
}
