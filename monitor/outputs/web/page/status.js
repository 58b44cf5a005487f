// What is read from across the room: who has control, and the most urgent thing.

import { UNKNOWN, byId, duration, make, sentence, tapName, timeOfDay, write } from "./words.js";

const OWNERS = { ai: "AI", human: "HUMAN", none: "NOBODY" };
const BEGAN_UNDER = { ai: "the AI had the set", human: "a person had the set" };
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

export function showStatus(frame) {
  write(byId("name"), frame.name);
  write(byId("clock"), timeOfDay(frame.unix, { second: "2-digit" }));
  showOwner(frame.owner, OWNERS[frame.owner], ownerSince(frame));
  show(mostUrgent(frame), frame.name);
  showChips(chipsOf(frame));
}

export function showLost(seconds) {
  write(byId("clock"), "");
  showOwner("unknown", UNKNOWN, "Unknown");
  show({
    level: "lost",
    title: "Monitor lost",
    facts: `No word for ${duration(seconds)}. Nothing on this page is live.`,
    advice: "Listen to the room, then check setwatch and the network. This page keeps trying.",
  });
}

function showOwner(owner, name, since) {
  byId("control").dataset.owner = owner;
  write(byId("owner"), name);
  write(byId("owner-since"), since);
}

function ownerSince({ owner, cause, owner_s }) {
  if (owner_s == null) return "";
  if (CAUSES[cause]) return `${CAUSES[cause]} ${duration(owner_s)} ago`;
  return owner === "none" ? "Waiting for the AI or a person to act" : `For ${duration(owner_s)}`;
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
  const alert = waiting.find((each) => !each.acknowledged && !each.notice) ?? waiting[0];
  if (alert) return alertStatus(alert, frame.alerts);
  if (frame.opens_at != null) {
    const facts = `Opens ${timeOfDay(frame.opens_at, { weekday: "long" })}`;
    return { level: "quiet", title: "Closed", facts, advice: alsoActive(frame.alerts) };
  }
  if (frame.planned_s != null) {
    const facts = `No silence alert for another ${duration(Math.ceil(frame.planned_s))}`;
    return { level: "quiet", title: "Planned silence", facts };
  }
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
