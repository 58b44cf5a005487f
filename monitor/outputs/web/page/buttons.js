// The buttons. None changes the page: it shows only what the daemon then says.

import { byId, write } from "./words.js";

const SOURCE = "page";
const PATIENCE_MS = 3000;
const COMPLAINT_MS = 8000;

let shown = null;
let complaintTimer;

const actions = {
  "take-over": () => declare({ type: "owner", owner: "human", reason: "the booth page" }),
  "hand-back": () => declare({ type: "owner", owner: "ai", reason: "the booth page" }),
  acknowledge: () => post("api/acknowledge", { alerts: shown.alerts.map((each) => each.number) }),
  plan() {
    const plan = (duration_s, source) => declare({ type: "planned_silence", duration_s, source });
    if (shown.planned_by.length) shown.planned_by.forEach((source) => plan(0, source));
    else ask("Silence is intended for", (seconds) => plan(seconds, SOURCE));
  },
  mute() {
    const mute = (duration_s) => post("api/mute", { duration_s });
    if (shown.muted_s > 0) mute(0);
    else ask("Mute notifications and the command for", mute);
  },
};

for (const [id, action] of Object.entries(actions)) {
  // A double tap would undo a button that has just turned into its opposite.
  byId(id).addEventListener("click", (event) => event.detail < 2 && action());
}

export function showButtons(frame) {
  shown = frame;
  for (const id of ["take-over", "plan", "mute"]) byId(id).disabled = false;
  byId("hand-back").disabled = frame.owner === "ai";
  byId("acknowledge").disabled = frame.alerts.every((alert) => alert.acknowledged || !alert.number);
  toggle("plan", frame.planned_by.length > 0, "End planned silence", "Planned silence");
  toggle("mute", frame.muted_s > 0, "Unmute", "Mute");
}

export function disableButtons() {
  for (const id of Object.keys(actions)) byId(id).disabled = true;
}

function toggle(id, on, undo, label) {
  byId(id).classList.toggle("on", on);
  write(byId(id), on ? undo : label);
}

function ask(question, then) {
  const dialog = byId("how-long");
  write(byId("question"), question);
  dialog.returnValue = "";
  dialog.onclose = () => dialog.returnValue && then(Number(dialog.returnValue));
  dialog.showModal();
}

const declare = (event) => post("api/events", { source: SOURCE, ...event });

async function post(path, body) {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(path, { method: "POST", body: JSON.stringify(body), signal });
    if (!response.ok) complain(`The monitor refused that: ${await response.text()}`);
  } catch {
    complain("The monitor did not answer, so that may not have been done.");
  }
}

function complain(text) {
  const complaint = byId("complaint");
  write(complaint, text);
  complaint.hidden = false;
  clearTimeout(complaintTimer);
  complaintTimer = setTimeout(() => (complaint.hidden = true), COMPLAINT_MS);
}
