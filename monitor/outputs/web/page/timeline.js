// The scrolling timeline. Each lane is told apart by its place and its words, as well as colour.

import { byId, make, timeOfDay, write } from "./words.js";

const KEPT_S = 600;
const SPANS_S = [120, 300, KEPT_S]; // it widens as the set grows
const POINTER_PX = 6;
const QUIETEST_LUFS = -40;
const OWNERS = { ai: ["AI", "ai"], human: ["Human", "human"], none: ["Nobody", "soft"] };
const LANES = [fault, activity, control];

const canvas = byId("timeline");
const pen = canvas.getContext("2d");
const style = getComputedStyle(canvas);
const colour = (name) => style.getPropertyValue(`--${name}`);

const seconds = new Map();
let drawnAt = null;
let zeroUnix, secondAt;

export function resetTimeline(rows) {
  seconds.clear();
  drawnAt = null;
  rows.forEach(keep);
}

export function extendTimeline(rows, unixAtZero) {
  zeroUnix = unixAtZero;
  rows.forEach(keep);
  const [now] = rows.at(-1);
  if (now === drawnAt) return;
  drawnAt = now;
  for (const at of seconds.keys()) if (at < now - KEPT_S) seconds.delete(at);
  draw();
}

new ResizeObserver(draw).observe(canvas);
for (const event of ["pointerdown", "pointermove"]) canvas.addEventListener(event, point);
canvas.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && point({}));
canvas.addEventListener("pointercancel", () => point({}));

// Says what lies under a pointer, which is too wide to hit one second.
function point({ offsetX }) {
  const [first, last] = [-1, 1].map((side) => secondAt?.(offsetX + side * POINTER_PX));
  const near = [...seconds.values()].filter(({ at }) => at >= first && at <= last);
  const labels = new Set(LANES.flatMap((lane) => near.map((second) => lane(second)?.[0])));
  const time = near.length && timeOfDay(zeroUnix + (first + last) / 2, { second: "2-digit" });
  write(byId("pointed"), time ? `${time}: ${[...labels].filter(Boolean).join(", ")}` : "");
}

function keep([at, lufs, owner, alert, blend, planned, takeover, severe]) {
  seconds.set(at, { at, lufs, owner, alert, blend, planned, takeover, severe });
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
  secondAt = (place) => drawnAt + 1 - span * (1 - place / width);
  const lane = 1.3 * em;
  const top = (lanesUp) => height - lanesUp * (lane + 2);

  drawLoudness(x, lane + 2, top(3) - 2);
  const tops = [0, top(3), top(2)];
  const key = new Map();
  LANES.forEach((describe, index) => drawLane(x, tops[index], lane, describe, key));
  drawAxis(x, span, top(0.45));
  showKey(key);
}

function fault({ alert, severe }) {
  return alert ? [alert, severe ? "bad" : "warn"] : null;
}

function activity({ lufs, blend, planned }) {
  if (planned) return ["Planned silence", "soft"];
  if (lufs == null) return ["No audio", "warn"];
  return blend ? ["Transition", "blend"] : null;
}

function control({ owner, takeover }) {
  return OWNERS[takeover ? "human" : owner];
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

// Runs too short for their labels are named together, before the first of those that stand close.
// Where the names do not fit either, they shrink to letters, which the key spells out.
function drawLane(x, top, height, describe, key) {
  const margin = height / 4;
  const width = (text) => pen.measureText(text).width;
  const put = (text, left, tone) => {
    pen.fillStyle = colour(tone);
    pen.fillText(text, left, top + height / 2);
  };
  const clusters = [];
  let free = 0;
  pen.textAlign = "left";
  for (const run of runsOf(describe)) {
    run.left = Math.max(0, x(run.start));
    run.wide = Math.max(3, x(run.end) - run.left);
    pen.fillStyle = colour(run.tone);
    pen.fillRect(run.left, top, run.wide, height);
    const [last, room] = [clusters.at(-1), run.left - free];
    if (width(run.label) + 2 * margin <= run.wide) put(run.label, run.left + margin, "ground");
    else if (last?.end === free && room < 1.5 * height) last.runs.push(run);
    else clusters.push({ room, runs: [run] });
    free = run.left + run.wide;
    if (clusters.at(-1)?.runs.at(-1) === run) clusters.at(-1).end = free;
  }

  for (const { room, runs } of clusters) {
    const kinds = [...new Map(runs.map((run) => [run.label, run])).values()];
    const putBefore = (name) => {
      const texts = kinds.map((run, index) => name(run) + (index < kinds.length - 1 ? ", " : ""));
      if (width(texts.join("")) + 2 * margin > room) return false;
      let left = runs[0].left - margin - width(texts.join(""));
      texts.forEach((text, index) => {
        put(text, left, kinds[index].tone);
        left += width(text);
      });
      return true;
    };
    const letters = ({ label, tone }) => lettersOf(label, tone, key);
    if (putBefore((run) => run.label) || putBefore(letters)) continue;
    for (const run of runs) {
      const spare = run.wide - width(letters(run));
      if (spare >= 0) put(letters(run), run.left + spare / 2, "ground");
    }
  }
}

function lettersOf(label, tone, key) {
  if (!key.has(label)) {
    const taken = [...key.values()].map(({ letters }) => letters);
    const letters = [1, 2, 3].map((n) => label.slice(0, n)).find((each) => !taken.includes(each));
    key.set(label, { letters: letters ?? label, tone });
  }
  return key.get(label).letters;
}

function showKey(key) {
  const items = [...key].map(([label, { letters, tone }]) => {
    const item = make("li", label);
    item.prepend(make("b", letters));
    item.firstChild.style.background = colour(tone);
    return item;
  });
  byId("key").replaceChildren(...items);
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
