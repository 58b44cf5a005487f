const SKIP_S = 5;
const RUN_UP_S = 1;
const MIN_HEARD_S = 2; // of each excerpt, after its transition has started
const ANSWERS = { first: "the first", second: "the second", neither: "no preference" };

const byId = (id) => document.getElementById(id);
const players = [...document.querySelectorAll("audio")];
const playButtons = [byId("play-1"), byId("play-2")];
const answerButtons = [...document.querySelectorAll("[data-answer]")];
const query = new URLSearchParams(location.search);

let trials = [];
let index = 0; // past the last trial once all are answered
let side = 0;
let loaded = false;
let busy = false;
let ahead = null; // the next trial's audio, fetched while this one plays

async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`${path}?${query}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// One step at a time, so that a key pressed twice cannot answer the next trial.
async function step(failure, work) {
  if (busy) return false;
  busy = true;
  byId("trouble").textContent = "";
  draw();
  try {
    await work();
    return true;
  } catch (error) {
    byId("trouble").textContent = `${failure} ${error.message}`;
    return false;
  } finally {
    busy = false;
    draw();
  }
}

function fetchAudio(trial) {
  const sides = [1, 2].map(async (n) => (await request(`audio/${trial.id}/${n}.flac`)).blob());
  return Promise.all(sides);
}

async function open(place) {
  const opened = await step("The audio did not load; reload the page to try again.", async () => {
    [index, side, loaded] = [place, 0, false];
    for (const player of players) player.pause();
    draw();
    const [trial, next] = trials.slice(index);
    if (!trial) return;
    const files = (ahead?.trial === trial && (await ahead.files)) || (await fetchAudio(trial));
    await Promise.all(players.map((player, number) => load(player, files[number])));
    loaded = true;
    ahead = next && { trial: next, files: fetchAudio(next).catch(() => null) };
  });
  if (opened && loaded) playButtons[0].focus(); // or Space would give the last answer again
}

function load(player, file) {
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(file);
  return new Promise((resolve, reject) => {
    player.onloadedmetadata = resolve;
    player.onerror = () => reject(new Error("This browser cannot play it."));
    player.load(); // phones load nothing until they are asked
  });
}

function wasHeard(player) {
  if (!loaded) return false;
  const start = trials[index].transition_s;
  let seconds = 0;
  for (let n = 0; n < player.played.length; n++) {
    seconds += Math.max(0, player.played.end(n) - Math.max(start, player.played.start(n)));
  }
  return seconds >= Math.min(MIN_HEARD_S, (player.duration - start) / 2);
}

function play(wanted) {
  if (busy || !loaded) return;
  const [from, to] = [players[side], players[wanted]];
  playButtons[wanted].focus();
  if (from === to && !from.paused) return from.pause();
  if (from !== to) to.currentTime = from.ended || !wasHeard(to) ? 0 : from.currentTime;
  from.pause();
  side = wanted;
  to.play().catch((error) => {
    if (error.name !== "AbortError") byId("trouble").textContent = error.message;
  });
  draw();
}

function seek(seconds) {
  if (loaded) players[side].currentTime = Math.max(0, seconds);
}

// It always goes on to the next trial, so that the previous one is the one just answered.
async function vote(answer) {
  const trial = trials[index];
  const stored = await step("That answer was not saved; give it again.", async () => {
    await request("api/votes", { trial: trial.id, answer });
    trial.answer = answer;
  });
  if (stored) await open(index + 1);
}

function draw() {
  const trial = trials[index];
  byId("trial").hidden = !trial;
  byId("done").hidden = !trials.length || Boolean(trial);
  byId("steps").hidden = !trials.length;
  byId("back").disabled = busy || index === 0;
  byId("forward").disabled = busy || !trial?.answer;
  if (!trial) return;

  byId("place").textContent = `Trial ${index + 1} of ${trials.length}`;
  byId("progress").max = trials.length;
  byId("progress").value = trials.filter((each) => each.answer).length;
  playButtons.forEach((button, number) => {
    button.disabled = busy || !loaded;
    button.setAttribute("aria-pressed", !players[number].paused);
  });
  const mayAnswer = trial.answer || players.every(wasHeard);
  for (const button of answerButtons) {
    button.disabled = busy || !mayAnswer;
    button.setAttribute("aria-pressed", button.id === trial.answer);
  }
  let hint = mayAnswer ? "" : "Listen to the transition in both before you answer.";
  if (trial.answer) hint = `You answered “${ANSWERS[trial.answer]}”. You can change that.`;
  byId("hint").textContent = busy ? "One moment…" : hint;

  const [now, length] = loaded ? [players[side].currentTime, players[side].duration] : [0, 0];
  byId("position").max = length;
  byId("position").value = now;
  byId("mark").hidden = !loaded;
  byId("mark").style.left = `${(100 * trial.transition_s) / length}%`;
  byId("time").textContent = `${Math.floor(now)} of ${Math.floor(length)} s`;
}

function begin(listener) {
  location.search = new URLSearchParams({ listener });
}

function takeName(name) {
  step("The test did not start.", async () => {
    const { asked, free } = await (await request("api/listeners", { name })).json();
    if (asked === free) return begin(free);
    byId("taken").hidden = false;
    byId("other-person").textContent = `I am someone else: start as “${free}”`;
    byId("other-person").onclick = () => takeName(free);
    byId("same-person").onclick = () => begin(asked);
  });
}

const press = (id) => () => byId(id).click();
const keys = {
  1: () => play(0),
  2: () => play(1),
  " ": () => play(side),
  arrowleft: () => seek(players[side].currentTime - SKIP_S),
  arrowright: () => seek(players[side].currentTime + SKIP_S),
  r: () => seek(0),
  t: press("to-transition"),
  f: press("first"),
  s: press("second"),
  n: press("neither"),
  b: press("back"),
  g: press("forward"),
};

document.addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!action || !trials.length || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === " " && event.target.matches("button")) return; // Space presses that button
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});
playButtons.forEach((button, number) => (button.onclick = () => play(number)));
for (const button of answerButtons) button.onclick = () => vote(button.id);
for (const player of players) player.onplay = player.onpause = player.ontimeupdate = draw;
byId("position").oninput = (event) => seek(event.target.valueAsNumber);
byId("to-transition").onclick = () => {
  seek(trials[index]?.transition_s - RUN_UP_S);
  playButtons[side].focus();
};
byId("back").onclick = () => open(index - 1);
byId("forward").onclick = () => open(index + 1);
byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  takeName(event.target.listener.value);
};
byId("next-listener").hidden = query.has("key");

if (query.has("listener")) {
  await step("The test did not start.", async () => {
    const listed = await (await request("api/trials")).json();
    // Runs that were added since the last sitting would otherwise stand among the answered ones.
    trials = listed.sort((a, b) => !a.answer - !b.answer);
  });
}
if (trials.length) {
  await open(trials.filter((trial) => trial.answer).length);
} else if (!query.has("key")) {
  byId("welcome").hidden = false;
  byId("welcome").listener.focus();
}
