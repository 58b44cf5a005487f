// The scrolling timeline. Each lane is told apart by its place and its words, as well as colour.

import { byId } from "./words.js";

const KEPT_S = 600;
const SPANS_S = [120, 300, KEPT_S]; // it widens as the set grows
const QUIETEST_LUFS = -40;
const OWNERS = { ai: ["AI", "ai"], human: ["Human", "human"], none: ["Nobody", "soft"] };

const canvas = byId("timeline");
const pen = canvas.getContext("2d");
const style = getComputedStyle(canvas);
const colour = (name) => style.getPropertyValue(`--${name}`);

const seconds = new Map();
let drawnAt = null;

export function resetTimeline(rows) {
  seconds.clear();
  drawnAt = null;
  rows.forEach(keep);
}

export function extendTimeline(rows) {
  rows.forEach(keep);
  const [now] = rows.at(-1);
  if (now === drawnAt) return;
  drawnAt = now;
  for (const at of seconds.keys()) if (at < now - KEPT_S) seconds.delete(at);
  draw();
}

new ResizeObserver(draw).observe(canvas);

function keep([at, lufs, owner, alert, blend, planned, takeover]) {
  seconds.set(at, { at, lufs, owner, alert, blend, planned, takeover });
}

function draw() {
  if (drawnAt === null) return;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const em = parseFloat(style.fontSize);
  pen.font = `bold ${0.85 * em}px ${style.fontFamily}`;
  pen.textBaseline = "middle";

  const age = drawnAt - Math.min(...seconds.keys());
  const span = SPANS_S.find((each) => each > age) ?? KEPT_S;
  const x = (at) => Math.round(width * (1 - (drawnAt + 1 - at) / span));
  const lane = 1.3 * em;
  const top = (lanesUp) => height - lanesUp * (lane + 2);

  drawLoudness(x, lane + 2, top(3) - 2);
  drawLane(x, 0, lane, ({ alert }) => alert && [alert, "bad"], { spill: true });
  drawLane(x, top(3), lane, activity, { spill: true });
  drawLane(x, top(2), lane, (second) => OWNERS[second.takeover ? "human" : second.owner]);
  drawAxis(x, span, top(0.45));
}

function activity({ lufs, blend, planned }) {
  if (planned) return ["Planned silence", "soft"];
  if (lufs == null) return ["No audio", "warn"];
  return blend && ["Blend", "blend"];
}

function drawLoudness(x, top, bottom) {
  pen.fillStyle = "#3f8f70";
  for (const { at, lufs } of seconds.values()) {
    if (lufs == null) continue; // a gap stays empty, where silence keeps its line
    const share = Math.min(1, Math.max(0, 1 - lufs / QUIETEST_LUFS));
    const tall = Math.max(2, share * (bottom - top));
    pen.fillRect(x(at), bottom - tall, x(at + 1) - x(at), tall);
  }
}

function runsOf(describe) {
  const runs = [];
  for (const second of seconds.values()) {
    const [label, tone] = describe(second) || [];
    const last = runs.at(-1);
    if (last?.label === label && last?.end === second.at) last.end += 1;
    else if (label) runs.push({ label, tone, start: second.at, end: second.at + 1 });
  }
  return runs;
}

// A label that is too long for its run shrinks to its initial or, with `spill`, stands before it.
function drawLane(x, top, height, describe, { spill = false } = {}) {
  const margin = height / 4;
  let free = 0;
  pen.textAlign = "left";
  for (const { label, tone, start, end } of runsOf(describe)) {
    const left = Math.max(0, x(start));
    const wide = Math.max(2, x(end) - left);
    pen.fillStyle = colour(tone);
    pen.fillRect(left, top, wide, height);
    const needs = pen.measureText(label).width + 2 * margin;
    if (needs <= wide) {
      pen.fillStyle = colour("ground");
      pen.fillText(label, left + margin, top + height / 2);
    } else if (spill && left - needs >= free) {
      pen.fillText(label, left - needs + margin, top + height / 2);
    } else if (wide >= pen.measureText(label[0]).width) {
      pen.fillStyle = colour("ground");
      pen.fillText(label[0], left + (wide - pen.measureText(label[0]).width) / 2, top + height / 2);
    }
    free = left + wide;
  }
}

function drawAxis(x, span, y) {
  const step = span > SPANS_S[1] ? 120 : 60;
  pen.font = pen.font.replace("bold", "");
  pen.fillStyle = colour("soft");
  for (let ago = 0; ago <= span; ago += step) {
    pen.textAlign = { 0: "right", [span]: "left" }[ago] ?? "center";
    pen.fillText(ago ? `\u2212${ago / 60} min` : "now", x(drawnAt + 1 - ago), y);
  }
}
