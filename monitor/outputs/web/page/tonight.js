// Tonight's alerts, takeovers and transitions, newest first, and the player for their clips.

import { UNKNOWN, byId, duration, make, number, signed, tapName, timeOfDay, write } from "./words.js";

const SOON_MS = 400; // for the journal to have what a frame has just told of
const EAGER_MS = 3000;
const EAGER_FOR_MS = 30_000; // an incident's clip is written about 10 s after it
const IDLE_MS = 60_000;
const PATIENCE_MS = 10_000;
const LEAD_IN_S = 4;
const OUTCOMES = { abandoned: "given up", unfinished: "unfinished", partial: "partly heard" };
const FILTERS = {
  alerts: ["severe", "minor"],
  takeovers: ["takeover"],
  transitions: ["transition"],
};

const player = byId("player");
const rows = new Map(); // by their content, so that one which stays keeps its focus

let listing = null;
let filter = null;
let playing = null;
let live = false;
let dueAt = Infinity;
let news, newsAt, beatLimitMs, seesTakeovers, timer;

export function followTonight(frame) {
  const changed = !live || frame.news !== news;
  [live, news, beatLimitMs] = [true, frame.news, frame.beat_limit_ms];
  seesTakeovers = frame.watched || frame.ai_s > 0;
  if (!changed) return;
  newsAt = performance.now();
  loadIn(listing ? SOON_MS : 0);
}

export function pauseTonight() {
  live = false;
}

function loadIn(ms) {
  if (performance.now() + ms >= dueAt) return;
  dueAt = performance.now() + ms;
  clearTimeout(timer);
  timer = setTimeout(load, ms);
}

async function load() {
  if (live) {
    try {
      const response = await fetch("api/tonight", { signal: AbortSignal.timeout(PATIENCE_MS) });
      listing = await response.json();
      show();
    } catch {
      write(byId("tonight-note"), "This list could not be brought up to date.");
      newsAt = performance.now();
    }
  }
  dueAt = Infinity;
  loadIn(performance.now() - newsAt < EAGER_FOR_MS ? EAGER_MS : IDLE_MS);
}

for (const name of Object.keys(FILTERS)) {
  byId(`only-${name}`).addEventListener("click", () => {
    filter = filter === name ? null : name;
    if (listing) show();
  });
}

function show() {
  const { since_unix, counts, entries, unreadable } = listing;
  const total = (groups) => groups.reduce((sum, group) => sum + counts[group], 0);
  write(byId("tonight-since"), since_unix ? `since ${timeOfDay(since_unix)}` : "");
  for (const [name, groups] of Object.entries(FILTERS)) {
    const known = total(groups) || (since_unix && (name !== "takeovers" || seesTakeovers));
    write(byId(`only-${name}`).lastChild, known ? String(total(groups)) : UNKNOWN);
    byId(`only-${name}`).setAttribute("aria-pressed", filter === name);
  }
  const groups = FILTERS[filter] ?? Object.keys(counts);
  const shown = entries.filter((entry) => groups.includes(entry.group));
  const older = total(groups) - shown.length;
  const notes = [
    unreadable && "Part of tonight's record cannot be read.",
    older && `${older} earlier ones are only in the report.`,
    !unreadable && !shown.length && "None seen so far.",
  ];
  write(byId("tonight-note"), notes.filter(Boolean).join(" "));
  showRows(new Map(shown.map((entry) => [JSON.stringify(entry), entry])));
}

function showRows(wanted) {
  for (const [key, row] of rows) {
    if (!wanted.has(key) && rows.delete(key)) row.remove();
  }
  const list = byId("entries");
  let next = list.firstChild;
  for (const [key, entry] of wanted) {
    if (!rows.has(key)) rows.set(key, rowOf(entry));
    if (rows.get(key) === next) next = next.nextSibling;
    else list.insertBefore(rows.get(key), next);
  }
  showPlaying();
}

function rowOf(entry) {
  const row = make("li", "", entry.group);
  const [title, facts] = entry.transition ? blendWords(entry.transition) : incidentWords(entry);
  const time = timeOfDay(entry.unix, { second: "2-digit" });
  const about = make("span", "", "facts");
  for (const [text, flawed] of facts.filter(([text]) => text)) {
    about.append(make("span", flawed ? `! ${text}` : text, flawed ? "warn" : ""));
  }
  row.append(make("time", time), make("b", title), about);
  if (entry.clip) {
    const button = row.appendChild(make("button", ""));
    button.dataset.clip = entry.clip;
    button.setAttribute("aria-label", `Play ${title}, ${time}`);
    button.addEventListener("click", () => toggle(entry));
  } else if (entry.group !== "unwatched") {
    row.append(make("small", "no clip"));
  }
  return row;
}

function incidentWords({ group, title, place, unix, end_unix, ongoing }) {
  let length = ongoing ? "still on" : "end not seen";
  if (end_unix != null) length = end_unix - unix < 1 ? "under 1 s" : duration(end_unix - unix + 0.5);
  const where = place && (/^(master|deck\d)$/.test(place) ? tapName(place) : place);
  return [title, [[length], [group === "minor" && "minor"], [where]]];
}

function blendWords(transition) {
  const { status, duration_s, beat_error_ms, loudness_change_lu, key_from, key_to } = transition;
  const unknown = transition.missing.beat_error === "unknown_track";
  const title = `Into ${transition.title_to ?? (unknown ? "an unknown track" : tapName(transition.to))}`;
  if (OUTCOMES[status]) return [title, [[OUTCOMES[status]]]];
  const cut = duration_s === 0;
  const beat = beat_error_ms == null ? `beat ${UNKNOWN}` : number(beat_error_ms, 0, "ms");
  const keys = (key_from || key_to) && `${key_from ?? UNKNOWN} \u2192 ${key_to ?? UNKNOWN}`;
  const facts = [
    [cut ? "cut" : number(duration_s, 0, "s")],
    [!cut && beat, beat_error_ms > beatLimitMs],
    [loudness_change_lu != null && signed(loudness_change_lu, 1, "LU")],
    [keys, transition.harmonic_compatible === false],
  ];
  return [title, facts];
}

function toggle({ clip, clip_at_s = 0 }) {
  if (clip === playing && !player.paused) {
    player.pause();
    return;
  }
  playing = clip;
  const path = clip.split("/").map(encodeURIComponent).join("/");
  player.src = `clips/${path}#t=${Math.max(0, clip_at_s - LEAD_IN_S).toFixed(1)}`;
  player.hidden = false;
  player.play().catch(() => {}); // another clip took its place, or `error` tells of it
}

function showPlaying() {
  for (const button of byId("entries").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.dataset.clip === playing && !player.paused);
  }
}

for (const event of ["play", "pause", "emptied"]) player.addEventListener(event, showPlaying);
player.addEventListener("ended", () => (player.hidden = true));
player.addEventListener("error", () => {
  player.pause();
  player.hidden = true;
  write(byId("tonight-note"), "That clip could not be played.");
});
