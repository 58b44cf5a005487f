// The connection to the daemon. Only a fresh frame counts as proof that it is watching.

const LOST_MS = 900;
const CHECK_MS = 100;
const RETRY_MS = 500;
const GIVE_UP_MS = 4000; // on a socket that is open, or opening, and brings nothing fresh
const CLOCK_DRIFT = 0.001;

export function follow({ onHistory, onFrame, onLost }) {
  let socket, openedAt, quickest;
  let refused = false;
  let freshAt = performance.now();

  function connect() {
    const address = new URL("api/live", location.href);
    address.protocol = address.protocol.replace("http", "ws");
    socket?.close();
    socket = new WebSocket(address);
    socket.onmessage = receive;
    socket.onerror = askWhy;
    openedAt = performance.now();
    quickest = null;
  }

  // A WebSocket keeps the status of its refusal from the page.
  async function askWhy() {
    const options = { method: "HEAD", signal: AbortSignal.timeout(GIVE_UP_MS) };
    const answer = await fetch("api/state", options).catch(() => null);
    refused = [401, 403].includes(answer?.status);
  }

  function receive(event) {
    refused = false;
    const message = JSON.parse(event.data);
    if (message.history) {
      onHistory(message.history);
      return;
    }
    const fresh = lateness(message) < LOST_MS;
    onFrame(message, fresh);
    if (fresh) freshAt = performance.now();
  }

  // How much longer this frame took than the quickest did: a poor network delivers old news.
  function lateness(frame) {
    const now = performance.now();
    const delay = now - frame.at * 1000;
    const best = quickest ? quickest.delay + (now - quickest.now) * CLOCK_DRIFT : Infinity;
    if (delay < best) quickest = { delay, now };
    return delay - best;
  }

  function check() {
    const now = performance.now();
    const closed = socket.readyState === WebSocket.CLOSED;
    if (closed || now - freshAt > LOST_MS) onLost((now - freshAt) / 1000, refused);
    if (now - Math.max(openedAt, freshAt) > (closed ? RETRY_MS : GIVE_UP_MS)) connect();
  }

  connect();
  setInterval(check, CHECK_MS);
  document.addEventListener("visibilitychange", check); // a hidden page's timers barely run
}
