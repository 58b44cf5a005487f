// What is read from across the room: who has control, and the most urgent thing.

import { UNKNOWN, byId, duration, make, sentence, tapName, timeOfDay, write } from "./words.js";

const OWNERS = { ai: "AI", human: "HUMAN", none: "NOBODY" };
const BEGAN_UNDER = { ai: "the AI had the set", human: "a human had the set" };
const CAUSES = {
  takeover: "Took over",
  handover: "Planned handover",
  handback: "Handed back",
  ai_lost: "The AI was lost",
};
const SIGNS = {
  clear: "\u2713",
  quiet: "\u2013",
  notice: "i",
  alert: "!",
  acknowledged: "!",
  lost: "?",
};
const REFUSED = {
  title: "Token changed",
  facts: "The monitor is running, but no longer lets this page in. Nothing here is live.",
  advice: "Open the new link that \u201csetwatch link\u201d prints, or reload and enter the token.",
};

export function showStatus(frame) {
  write(byId("name"), frame.name);
  write(byId("clock"), timeOfDay(frame.unix, { second: "2-digit" }));
  showOwner(frame.owner, OWNERS[frame.owner], ownerSince(frame));
  show(mostUrgent(frame), frame.name);
  showChips(chipsOf(frame));
}

export function showLost(seconds, refused) {
  write(byId("clock"), "");
  showOwner("unknown", UNKNOWN, "Unknown");
  const lost = {
    title: "Monitor lost",
    facts: `No word for ${duration(seconds)}. Nothing on this page is live.`,
    advice: "Listen to the room, then check setwatch and the network. This page keeps trying.",
  };
  show({ level: "lost", ...(refused ? REFUSED : lost) });
}

function showOwner(owner, name, since) {
  byId("control").dataset.owner = owner;
  write(byId("owner"), name);
  write(byId("owner-since"), since);
}

function ownerSince({ owner, cause, owner_s }) {
  if (owner_s == null) return "Since before the monitor's restart";
  if (CAUSES[cause]) return `${CAUSES[cause]} ${duration(owner_s)} ago`;
  return owner === "none" ? "Waiting for the AI or a human to act" : `For ${duration(owner_s)}`;
}

function show({ level, title, facts, advice = "" }, booth = "setwatch") {
  byId("status").dataset.level = level;
  write(byId("status-sign"), SIGNS[level]);
  write(byId("status-title"), title);
  write(byId("status-facts"), facts);
  write(byId("status-advice"), advice);
  const tab = `${title} \u00b7 ${booth}`;
  if (document.title !== tab) document.title = tab;
}

function mostUrgent(frame) {
  const waiting = frame.alerts.filter((alert) => !alert.excused);
  const severe = waiting.filter((alert) => !alert.notice);
  const alert = severe.find((each) => !each.acknowledged) ?? severe[0];
  if (alert) return alertStatus(alert, frame.alerts);
  if (frame.opens_at != null) {
    const facts = `Opens ${timeOfDay(frame.opens_at, { weekday: "long" })}`;
    return { level: "quiet", title: "Closed", facts, advice: alsoActive(frame.alerts) };
  }
  if (frame.planned_s != null) {
    const facts = `No silence alert for another ${duration(Math.ceil(frame.planned_s))}`;
    return { level: "quiet", title: "Planned silence", facts, advice: alsoActive(waiting) };
  }
  if (frame.owner === "none" && frame.cause === "ai_lost") {
    const facts = "The AI was lost, and has not acted since";
    const advice = `Take over, or hand back if the AI is playing. ${alsoActive(waiting)}`;
    return { level: "notice", title: "Nobody in control", facts, advice };
  }
  if (waiting.length) return alertStatus(waiting[0], frame.alerts);
  return { level: "clear", title: "All clear", facts: "No alert is active" };
}

function alertStatus(alert, all) {
  const place = alert.port ?? (alert.tap && tapName(alert.tap));
  const facts = [
    place,
    duration(alert.duration_s),
    alert.notice && "minor",
    BEGAN_UNDER[alert.owner],
    alert.acknowledged && "acknowledged",
  ];
  const others = alsoActive(all.filter((each) => each !== alert));
  let level = alert.acknowledged ? "acknowledged" : "alert";
  if (alert.notice) level = "notice";
  return {
    level,
    title: alert.title,
    facts: facts.filter(Boolean).join(" \u00b7 "),
    advice: [alert.detail && sentence(alert.detail), alert.remedy, others].filter(Boolean).join(" "),
  };
}

function alsoActive(alerts) {
  const titles = new Set(alerts.map((alert) => alert.title));
  return titles.size ? `Also: ${[...titles].join(", ")}.` : "";
}

function chipsOf(frame) {
  const chips = [];
  if (frame.planned_s != null && frame.opens_at == null) {
    chips.push([`Planned silence: ${duration(Math.ceil(frame.planned_s))} left`, "warn"]);
  }
  for (const [port, connected] of Object.entries(frame.ports)) {
    chips.push(connected ? [`\u2713 ${port}`] : [`\u2715 ${port}: not connected`, "warn"]);
  }
  for (const metric of frame.failed_metrics) {
    chips.push([`\u2715 ${metric.replaceAll("_", " ")} failed`, "warn"]);
  }
  const receivers = Object.entries(frame.receivers);
  const failing = receivers.filter(([, works]) => !works).map(([label]) => label);
  if (failing.length) chips.push([`\u2715 Cannot notify: ${failing.join(", ")}`, "warn"]);
  if (frame.muted_s > 0) chips.push([`Muted for ${duration(Math.ceil(frame.muted_s))}`, "warn"]);
  else if (!receivers.length) chips.push(["No notifications set up"]);
  else if (!failing.length) chips.push(["\u2713 Notifications on"]);
  return chips;
}

function showChips(chips) {
  const list = byId("chips");
  if (list.textContent === chips.map(([text]) => text).join("")) return;
  list.replaceChildren(...chips.map(([text, tone]) => make("li", text, tone)));
}
