// The dialog in which a talker is named.

import { showMessage } from "./health.js";
import { $, write } from "./parts.js";

// The reason, if it is refused.
async function request(naming) {
  try {
    const response = await fetch("name", { method: "POST", body: JSON.stringify(naming) });
    return response.ok ? "" : await response.text();
  } catch {
    return "the monitor cannot be reached";
  }
}

export function askName({ endpoint, room, session }, talker) {
  write($("whom"), `Name talker ${talker.id}`);
  $("name").value = talker.name ?? "";
  $("refusal").hidden = true;
  $("cancel").onclick = () => $("naming").close();
  $("naming").onsubmit = async (event) => {
    event.preventDefault();
    const refusal = await request({ endpoint, room, session, talker: talker.id, name: $("name").value.trim() || null });
    if (!refusal) return $("naming").close();
    showMessage($("refusal"), `Not named: ${refusal}.`);
    $("refusal").hidden = false;
  };
  $("naming").showModal();
  $("name").select();
}
