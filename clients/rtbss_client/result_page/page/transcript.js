// The sentences, their search, and which of them sound now.

import { $, clock, label, list, shorten, tint, write } from "./parts.js";

const SENTENCE = `<li class="line"><button title="Play this sentence"></button><span class="badge"></span><b></b><p dir="auto"></p></li>`;

export class Transcript {
  #lines = []; // { row, sentence, text }

  constructor(sentences, talkers, play) {
    $("words").hidden = !sentences.length;
    list($("lines"), SENTENCE, sentences.entries(), (row, sentence) => {
      const talker = talkers.find(({ id }) => id === sentence.talker);
      const name = talker ? label(talker) : (sentence.name ?? "Unknown");
      const [time, badge, who, words] = row.children;
      if (talker) tint(row, talker);
      write(time, clock(sentence.start));
      write(badge, talker?.id ?? "?");
      write(who, shorten(name, 32));
      write(words, sentence.text);
      row.onclick = (event) => (event.target === time || getSelection().isCollapsed) && play(sentence, talker);
      this.#lines.push({ row, sentence, text: `${name} ${sentence.text}`.toLowerCase() });
    });
    $("search").oninput = () => this.#search();
    this.#search();
  }

  // `isHeard` says whether a sentence is in what plays.
  mark(time, isHeard) {
    for (const { row, sentence } of this.#lines) {
      const current = String(sentence.start <= time && time < sentence.end && isHeard(sentence));
      if (row.ariaCurrent !== current) row.ariaCurrent = current;
    }
  }

  #search() {
    const parts = $("search").value.toLowerCase().split(" ");
    for (const { row, text } of this.#lines) row.hidden = !parts.every((part) => text.includes(part));
    $("unfound").hidden = this.#lines.some(({ row }) => !row.hidden);
  }
}
