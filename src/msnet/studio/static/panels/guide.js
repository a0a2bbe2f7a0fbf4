// Leads a newcomer: name two classes, paint a little of each, correct, go on, train.

import { byId, element, onSubmit, swatch } from "../dom.js";
import { on } from "../events.js";
import { item } from "../server/item.js";
import { state } from "../server/state.js";
import { activeClass, change, selectClass, settings } from "../settings.js";
import { addClass } from "./classes.js";
import { attempt } from "./notices.js";

const IMAGES_BEFORE_TRAINING = 5;
const TOOL_HINTS = {
  polygon: "Click the corners, then the first one again",
  region: "Click a region that is predicted rightly, to keep it",
};

let shownHint = "";

export function startGuide() {
  onSubmit(byId("welcome"), () => attempt(addFirstClasses, byId("welcome-error")));
  on("state settings item image labels prediction", showGuide);
}

async function addFirstClasses() {
  const [sought, around] = [byId("first-class").value, byId("second-class").value];
  if (sought.trim() === around.trim()) throw new Error("The two classes need different names.");
  selectClass(await addClass(sought));
  // The form has gone by now, so a failure needs a notice.
  await attempt(() => addClass(around));
}

function showGuide() {
  const welcome = byId("welcome");
  const wasHidden = welcome.hidden;
  welcome.hidden = state.classes.length > 0;
  if (wasHidden && !welcome.hidden) byId("first-class").focus();
  byId("next").classList.toggle("primary", state.model.can_predict && !(item?.details && isBeginning()));
  showHint(item?.ready && welcome.hidden ? nextStep() : []);
}

/** The hint, as text, classes, and at most one {button, run}. */
function nextStep() {
  if (item.details.problem) return [item.details.problem];
  if (isBeginning()) return paintingStep();
  if (!item.prediction) return waitingStep();
  if (state.counts.labelled > IMAGES_BEFORE_TRAINING + 1) return [];
  if (settings.tool in TOOL_HINTS) return [TOOL_HINTS[settings.tool]];
  if (state.model.source === "run" || state.jobs.train.status !== "idle") return [];
  if (state.counts.labelled >= Math.min(IMAGES_BEFORE_TRAINING, state.counts.items)) {
    if (settings.pane === "train") return [];
    return ["Mostly right on new images?", { button: "Train", run: () => change({ pane: "train" }) }];
  }
  if (state.counts.labelled > 2) return [];
  return ["Paint over its mistakes, then go to the next image"];
}

/** Whether the model may still know of fewer than two classes. */
function isBeginning() {
  if (state.model.source === "run" || state.review) return false;
  const paintedHere = Object.keys(item.details.pixels).length;
  const labelledElsewhere = state.counts.labelled - Math.min(1, paintedHere);
  return paintedHere < 2 && labelledElsewhere <= 0;
}

function paintingStep() {
  const unpainted = state.classes.filter((entry) => !item.details.pixels[entry.value]);
  if (unpainted.length === 0) return ["Add a second class"];
  if (unpainted.includes(activeClass())) return ["Paint a little of", activeClass()];
  const next = unpainted[0];
  return ["Now a little of", next, { button: "Switch to it", run: () => selectClass(next.value) }];
}

function waitingStep() {
  if (state.model.status === "loading") return ["The model is loading. You can paint meanwhile"];
  if (state.model.can_predict && item.predicting) return ["The model is looking at this image…"];
  return [];
}

function showHint(parts) {
  const described = JSON.stringify(parts);
  if (described === shownHint) return;
  shownHint = described;
  byId("hint").hidden = parts.length === 0;
  byId("hint").replaceChildren(...parts.map(hintPart));
}

function hintPart(part) {
  if (part.button)
    return element("button", { type: "button", className: "primary", onclick: part.run }, part.button);
  if (part.color) return element("strong", {}, swatch(part.color), element("span", {}, part.name));
  return element("span", {}, part);
}
