// Which model makes the overlay, and how much the last strokes changed what it predicts.

import { byId, element, percent, setText } from "../dom.js";
import { on } from "../events.js";
import { item } from "../server/item.js";
import { state } from "../server/state.js";

const MOST_BARS = 12;

export function startModel() {
  on("state item", showStatus);
  on("prediction", ({ changed }) => {
    if (changed !== null) showChange(changed);
  });
}

function showStatus() {
  const { status, source, run } = state.model;
  let text = source === "run" ? `trained, ${run.split(/[\\/]/).slice(-2).join("/")}` : "live";
  if (status === "loading") text = "loading…";
  if (status === "failed") text = "not available";
  setText(byId("model-status"), text);
  byId("model-status").dataset.status = status === "ready" && item?.predicting ? "loading" : status;
}

function showChange(share) {
  setText(byId("change-value"), percent(share));
  setText(byId("change-text"), "of the image changed with your last strokes");
  const bars = byId("change-bars");
  const bar = element("i");
  // The root keeps the small changes of a settling model in sight beside the first large ones.
  bar.style.height = `${100 * Math.sqrt(share)}%`;
  bars.append(bar);
  if (bars.children.length > MOST_BARS) bars.firstChild.remove();
}
