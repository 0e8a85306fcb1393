// Plays some of a result's files together. A page on disk may play files but not read them, so it
// cannot add them up itself: each has an audio element, and they are kept in step.

const SLIP = 0.08; // s between two files, at which all start again from one place

export class Player {
  playing = false;
  failed = null; // the name of a file that would not play
  #audios; // by file name
  #chosen = [];
  #time = 0; // while the files are not running
  #until = Infinity;
  #running = false;
  #starts = 0;
  #timer;

  constructor(files, changed) {
    this.changed = changed;
    this.#audios = new Map(files.map((file) => [file, this.#add(file)]));
  }

  get time() {
    return this.#running ? this.#chosen[0].currentTime : this.#time;
  }

  async play(files, from = this.time, until = Infinity) {
    this.#halt();
    const start = this.#starts;
    const chosen = files.map((file) => this.#audios.get(file));
    [this.#chosen, this.#time, this.#until] = [chosen, from, until];
    [this.playing, this.failed] = [chosen.length > 0, null];
    this.changed();
    await Promise.all(chosen.map((audio) => seek(audio, from)));
    if (start !== this.#starts || !this.playing) return;
    this.#running = true;
    for (const audio of chosen) audio.play().catch(() => {}); // a pause may overtake it
    this.#timer = setInterval(() => this.#watch(files), 25);
  }

  pause(at = this.time) {
    this.#halt();
    [this.playing, this.#time] = [false, at];
    this.changed();
  }

  #halt() {
    this.#starts++;
    this.#running = false;
    clearInterval(this.#timer);
    for (const audio of this.#chosen) audio.pause();
  }

  #watch(files) {
    const { time } = this;
    if (this.#chosen.some((audio) => audio.ended)) this.pause(0);
    else if (time >= this.#until) this.pause();
    else if (this.#chosen.some((audio) => Math.abs(audio.currentTime - time) > SLIP)) this.play(files, time, this.#until);
  }

  #add(file) {
    const audio = document.body.appendChild(Object.assign(new Audio(), { preload: "none", src: file }));
    audio.ontimeupdate = () => audio === this.#chosen[0] && this.changed();
    audio.onpause = () => this.#running && this.#chosen.includes(audio) && audio.paused && !audio.ended && this.pause(); // by a media key
    audio.onerror = () => {
      this.failed = file;
      this.pause();
    };
    return audio;
  }
}

async function seek(audio, time) {
  const event = (name) => new Promise((resolve) => audio.addEventListener(name, resolve, { once: true }));
  if (audio.readyState === audio.HAVE_NOTHING) {
    audio.preload = "auto";
    audio.load();
    await event("loadedmetadata");
  }
  audio.currentTime = time;
  await event("seeked");
  if (audio.readyState < audio.HAVE_FUTURE_DATA && !audio.ended) await event("canplay");
}
