// The bar above the image, and the controls that mirror the settings.

import { brushRadius, sketch } from "../canvas/tools.js";
import { viewport } from "../canvas/viewport.js";
import { byId, setText } from "../dom.js";
import { on } from "../events.js";
import { item } from "../server/item.js";
import { state } from "../server/state.js";
import { activeClass, change, settings } from "../settings.js";

// Labels that cover a whole image would hide it at the usual opacity.
const REVIEW_OPACITY = 0.15;

export function startOptions() {
  if (state.review) settings.opacity = REVIEW_OPACITY;
  byId("size").addEventListener("input", (event) => change({ brushSize: 2 ** event.target.valueAsNumber }));
  byId("opacity").addEventListener("input", (event) => {
    change({ opacity: event.target.valueAsNumber, overlayHidden: false });
  });
  byId("fingers").addEventListener("change", (event) => change({ fingersDraw: event.target.checked }));
  on("state settings", showSettings);
  on("settings viewport", showSizes);
  on("sketch", showPolygonButtons);
  on("item image labels", showItem);
}

function showSettings() {
  byId("label-pane").hidden = settings.pane !== "label";
  byId("train-pane").hidden = settings.pane !== "train";
  byId("size-option").hidden = settings.tool !== "brush" && settings.tool !== "eraser";
  byId("opacity").value = settings.opacity;
  setText(byId("opacity-text"), `${Math.round(100 * settings.opacity)}%`);
  for (const name of ["classes", "unsure", "disagreement"]) {
    byId(`legend-${name}`).hidden = settings.overlay !== name;
  }
  byId("fingers-option").hidden = !settings.penSeen;
  byId("fingers").checked = settings.fingersDraw;
  document.body.style.setProperty("--class", activeClass()?.color ?? null);
}

function showSizes() {
  byId("size").value = Math.log2(settings.brushSize);
  setText(byId("size-text"), `${Math.round(2 * brushRadius())} px`);
  setText(byId("zoom-text"), `${Math.round(100 * viewport.scale)}%`);
}

function showPolygonButtons() {
  byId("finish").hidden = byId("cancel").hidden = sketch.corners.length === 0;
}

function showItem() {
  const message = byId("stage-message");
  message.hidden = item.ready;
  byId("zoom").hidden = !item.ready;
  message.classList.toggle("failed", item.error !== null);
  setText(message, item.error ?? "Opening…");
  const details = item.details;
  setText(byId("item-name"), details?.name ?? "");
  byId("item-name").title = details?.name ?? "";
  const facts = [];
  if (details) facts.push(`${details.width} × ${details.height}`);
  if (details?.adjustable) facts.push(`${details.bands} × ${details.dtype}`);
  if (item.reason) facts.push(item.reason);
  setText(byId("item-facts"), facts.join(" · "));
}
