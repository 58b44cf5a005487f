// The meters, the takeovers, the beat offset and the last transitions.

import { UNKNOWN, byId, duration, make, number, signed, tapName, write } from "./words.js";

const RANGE_DB = 48;
const MARKS_DB = [-48, -36, -24, -12, 0];
const SILENT_DB = -99;
const GAUGE_LIMITS = 3; // the gauge's end, in beat error thresholds

const clamp = (share) => Math.min(1, Math.max(0, share));
const along = (dbfs) => `${100 * clamp(1 + dbfs / RANGE_DB)}%`;
const level = (dbfs) => (dbfs != null && dbfs <= SILENT_DB ? "silent" : number(dbfs, 1));

for (const dbfs of MARKS_DB) {
  byId("scale").appendChild(make("span", number(dbfs, 0))).style.left = along(dbfs);
}

export function showFigures(frame) {
  showMeters(frame);
  showTakeovers(frame);
  showBeat(frame);
}

export function voidFigures() {
  for (const row of byId("meters").children) {
    row.className = "meter unknown";
    write(row.querySelector(".void"), "unknown");
    write(row.querySelector(".peak"), UNKNOWN);
    write(row.querySelector(".about"), "");
  }
  for (const id of ["takeover-count", "beat-offset"]) showFigure(id, UNKNOWN);
  for (const id of ["takeover-rate", "takeover-note", "beat-note"]) write(byId(id), "");
}

function showFigure(id, text, tone = "") {
  write(byId(id), text);
  byId(id).className = `figure ${tone}`;
}

function showMeters(frame) {
  const { meters } = frame;
  const rows = byId("meters");
  if (rows.children.length !== meters.length) {
    rows.replaceChildren(...meters.map(() => byId("meter").content.cloneNode(true)));
  }
  meters.forEach((meter, index) => showMeter(rows.children[index], meter, frame));
}

function showMeter(row, { tap, peak_dbfs, held_dbfs, lufs, deck }, frame) {
  const part = (name) => row.querySelector(`.${name}`);
  const known = peak_dbfs != null;
  const over = known && held_dbfs >= frame.ceiling_dbfs;
  const severe = (alert) => alert.kind === "clipping" && alert.tap === tap && !alert.notice;
  row.classList.toggle("unknown", !known);
  row.classList.toggle("over", over);
  row.classList.toggle("severe", frame.alerts.some(severe));
  write(part("tap"), tapName(tap));
  write(part("void"), "no audio");
  write(part("peak"), over ? "OVER" : level(known ? held_dbfs : null));
  if (known) {
    part("unlit").style.left = along(peak_dbfs);
    part("hold").style.left = along(held_dbfs);
  }
  const about = deck
    ? [deck.bpm && number(deck.bpm, 1, "BPM"), deck.key, deck.title]
    : [lufs != null && lufs > SILENT_DB && number(lufs, 1, "LUFS"), frame.playing.join(" + ")];
  write(part("about"), about.filter(Boolean).join(" \u00b7 "));
}

function showTakeovers({ takeovers, per_ai_minute, ai_s, watched, watching }) {
  const neverWatched = takeovers == null || (!watched && !takeovers && !ai_s);
  showFigure("takeover-count", neverWatched ? UNKNOWN : String(takeovers));
  // One in a long night must not round to none.
  const digits = per_ai_minute ? Math.max(2, 1 - Math.floor(Math.log10(per_ai_minute))) : 2;
  const rate = per_ai_minute == null ? "No rate yet" : number(per_ai_minute, digits, "per AI minute");
  write(byId("takeover-rate"), neverWatched ? "Not watched" : rate);
  const mouse = watching.includes("mixxx") ? "watched too" : "not watched";
  let note = `In ${duration(ai_s)} under the AI. Mouse and keys ${mouse}`;
  const unrated = takeovers - Math.round((per_ai_minute * ai_s) / 60);
  if (unrated > 0) note = `The rate leaves out ${unrated} in time that was not watched`;
  if (takeovers == null) note = "Needs a human MIDI port, Mixxx's reports, or self_reported";
  else if (!watched && unrated > 0) note = `\u2715 ${note}, as now`;
  else if (!watched) note = "\u2715 A takeover could not be seen now";
  write(byId("takeover-note"), note);
  byId("takeover-note").classList.toggle("warn", takeovers != null && !watched);
}

function showBeat({ blend, beat_limit_ms, meters }) {
  const offset = blend?.offset_ms;
  byId("needle").hidden = offset == null;
  if (!blend) {
    const heard = meters.some((meter) => meter.peak_dbfs != null);
    showFigure("beat-offset", heard ? "\u2013" : UNKNOWN, "idle");
    write(byId("beat-note"), heard ? "No transition" : "No audio");
    return;
  }
  const decks = blend.to ? `${tapName(blend.from)} \u2192 ${tapName(blend.to)}: ` : "";
  if (offset == null) {
    showFigure("beat-offset", UNKNOWN, "idle");
    write(byId("beat-note"), `${decks}no sure reading`);
    return;
  }
  const loose = Math.abs(offset) > beat_limit_ms;
  const verdict = loose ? `comes in ${offset > 0 ? "late" : "early"}` : "in time";
  const reach = GAUGE_LIMITS * Math.max(beat_limit_ms, 1);
  showFigure("beat-offset", signed(offset, 0, "ms"), loose ? "warn" : "");
  byId("needle").style.left = `${100 * clamp(0.5 + offset / reach / 2)}%`;
  write(byId("beat-note"), decks + verdict + (blend.evidence === "estimated" ? " (estimated)" : ""));
}
