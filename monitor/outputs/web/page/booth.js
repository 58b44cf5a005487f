// Puts the booth page together.

import { disableButtons, showButtons } from "./buttons.js";
import { showFigures, voidFigures } from "./figures.js";
import { follow } from "./link.js";
import { showLost, showStatus } from "./status.js";
import { extendTimeline, resetTimeline } from "./timeline.js";
import { followTonight, pauseTonight } from "./tonight.js";

follow({
  onHistory(history) {
    resetTimeline(history.seconds);
  },

  onFrame(frame, fresh) {
    extendTimeline(frame.seconds, frame.unix - frame.at);
    if (!fresh) return;
    document.body.dataset.link = "live";
    showStatus(frame);
    showFigures(frame);
    showButtons(frame);
    followTonight(frame);
  },

  onLost(seconds, refused) {
    document.body.dataset.link = "lost";
    showLost(seconds, refused);
    voidFigures();
    disableButtons();
    pauseTonight();
  },
});

// Browsers allow this on loopback and over HTTPS, and take it back when the page is hidden.
const keepScreenOn = () => navigator.wakeLock?.request().catch(() => {});
document.addEventListener("visibilitychange", keepScreenOn);
keepScreenOn();
