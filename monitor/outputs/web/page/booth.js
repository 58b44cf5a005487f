// Puts the booth page together.

import { disableButtons, showButtons } from "./buttons.js";
import { showFigures, showTransitions, voidFigures } from "./figures.js";
import { follow } from "./link.js";
import { showLost, showStatus } from "./status.js";
import { extendTimeline, resetTimeline } from "./timeline.js";

let newTransitions = null; // they are dated by the frame that follows them

follow({
  onHistory(history) {
    resetTimeline(history.seconds);
    newTransitions = history.transitions;
  },

  onFrame(frame, fresh) {
    extendTimeline(frame.seconds);
    if (newTransitions) showTransitions(newTransitions, frame);
    newTransitions = null;
    if (!fresh) return;
    document.body.dataset.link = "live";
    showStatus(frame);
    showFigures(frame);
    showButtons(frame);
  },

  onLost(seconds) {
    document.body.dataset.link = "lost";
    showLost(seconds);
    voidFigures();
    disableButtons();
  },
});

// Browsers allow this on loopback and over HTTPS, and take it back when the page is hidden.
const keepScreenOn = () => navigator.wakeLock?.request().catch(() => {});
document.addEventListener("visibilitychange", keepScreenOn);
keepScreenOn();
