const SKIP_S = 5;
const byId = (id) => document.getElementById(id);
const players = [...document.querySelectorAll("audio")];
const playButtons = [byId("play-1"), byId("play-2")];
const answerButtons = [...document.querySelectorAll("[data-answer]")];
const listener = new URLSearchParams(location.search).get("listener");
const query = new URLSearchParams({ listener });

let trials = [];
let index = 0; // past the last trial once all are answered
let side = 0;
let heard = new Set();
let loaded = false;
let busy = false;

async function request(path, options) {
  const response = await fetch(path, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// One step at a time, so that a key pressed twice cannot answer the next trial.
async function step(failure, work) {
  if (busy) return;
  busy = true;
  byId("trouble").textContent = "";
  draw();
  try {
    await work();
  } catch (error) {
    byId("trouble").textContent = `${failure} ${error.message}`;
  }
  busy = false;
  draw();
}

function unanswered() {
  const next = trials.findIndex((trial) => !trial.voted);
  return next < 0 ? trials.length : next;
}

function open(place) {
  return step("The audio did not load; reload the page to try again.", async () => {
    [index, side, heard, loaded] = [place, 0, new Set(), false];
    for (const player of players) player.pause();
    draw();
    if (index === trials.length) return;
    await Promise.all(players.map(load));
    loaded = true;
  });
}

async function load(player, number) {
  const response = await request(`audio/${trials[index].id}/${number + 1}.wav?${query}`);
  const previous = player.src;
  player.src = URL.createObjectURL(await response.blob());
  await new Promise((resolve, reject) => {
    player.oncanplay = resolve;
    player.onerror = () => reject(new Error("This browser cannot play it."));
  });
  URL.revokeObjectURL(previous);
}

function play(wanted) {
  if (busy || !loaded) return;
  const [from, to] = [players[side], players[wanted]];
  if (from === to && !from.paused) return from.pause();
  // A version that has not been heard yet starts from its beginning.
  if (from !== to) to.currentTime = from.ended || !heard.has(wanted) ? 0 : from.currentTime;
  from.pause();
  side = wanted;
  heard.add(wanted);
  to.play().catch((error) => {
    if (error.name !== "AbortError") byId("trouble").textContent = error.message;
  });
  draw();
}

function seek(seconds) {
  if (loaded) players[side].currentTime = Math.max(0, seconds);
}

async function vote(answer) {
  let stored = false;
  await step("That answer was not saved; give it again.", async () => {
    const body = JSON.stringify({ listener, trial: trials[index].id, answer });
    const headers = { "Content-Type": "application/json" };
    await request("api/votes", { method: "POST", headers, body });
    trials[index].voted = stored = true;
  });
  if (stored) await open(unanswered());
}

function draw() {
  byId("trial").hidden = index >= trials.length;
  byId("done").hidden = !trials.length || index < trials.length;
  byId("back").hidden = index === 0;
  byId("place").textContent = `Trial ${index + 1} of ${trials.length}`;
  byId("progress").max = trials.length;
  byId("progress").value = trials.filter((trial) => trial.voted).length;
  playButtons.forEach((button, number) => {
    button.disabled = busy || !loaded;
    button.setAttribute("aria-pressed", !players[number].paused);
  });
  for (const button of answerButtons) button.disabled = busy || heard.size < 2;
  const waiting = heard.size < 2 ? "Play both before you answer." : "";
  byId("hint").textContent = busy ? "One moment…" : waiting;
  const [now, length] = loaded ? [players[side].currentTime, players[side].duration] : [0, 0];
  byId("position").max = length;
  byId("position").value = now;
  byId("time").textContent = `${Math.floor(now)} of ${Math.floor(length)} s`;
}

const keys = {
  1: () => play(0),
  2: () => play(1),
  " ": () => play(side),
  arrowleft: () => seek(players[side].currentTime - SKIP_S),
  arrowright: () => seek(players[side].currentTime + SKIP_S),
  r: () => seek(0),
  f: () => byId("first").click(),
  s: () => byId("second").click(),
  n: () => byId("neither").click(),
  b: () => byId("back").click(),
};

document.addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!action || !trials.length || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});
playButtons.forEach((button, number) => (button.onclick = () => play(number)));
for (const button of answerButtons) button.onclick = () => vote(button.id);
for (const player of players) player.onplay = player.onpause = player.ontimeupdate = draw;
byId("position").oninput = (event) => seek(event.target.valueAsNumber);
byId("back").onclick = () => index > 0 && open(index - 1);

if (listener) {
  await step("The test did not start.", async () => {
    trials = await (await request(`api/trials?${query}`)).json();
  });
}
if (trials.length) {
  await open(unanswered());
} else {
  byId("welcome").hidden = false;
  byId("welcome").listener.focus();
}
