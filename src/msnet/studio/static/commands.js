// Everything that a key or a button can do. The buttons, their tips and the list of keys all come from here.
//
// A command has a `label`, its `keys`, and `run`. `enabled` and `pressed` say how its button looks, and
// `repeats` that a held key runs it again.

import * as tools from "./canvas/tools.js";
import { viewport } from "./canvas/viewport.js";
import { byId, clamp } from "./dom.js";
import { item } from "./server/item.js";
import { state } from "./server/state.js";
import { CLASS_KEYS, change, selectClass, settings } from "./settings.js";
import { stepTile } from "./strip/mosaic.js";
import { openNext, stepItem } from "./strip/strip.js";

const ZOOM_STEP = 1.4;
const PAN_STEP = 80;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const COMMANDS = {
  Draw: {
    brush: choice("Brush", "B", "tool", "brush"),
    eraser: choice("Eraser", "E", "tool", "eraser"),
    polygon: choice("Polygon", "P", "tool", "polygon"),
    finish: {
      label: "Close the polygon",
      keys: ["Enter"],
      run: tools.finishPolygon,
      enabled: () => tools.sketch.corners.length >= 3,
    },
    back: { label: "Take back a corner", keys: ["Backspace"], run: tools.removeCorner, repeats: true },
    cancel: { label: "Drop the polygon or stroke", keys: ["Escape"], run: tools.cancelSketch },
    smaller: { label: "Smaller brush", keys: ["["], run: () => resizeBrush(0.8), repeats: true },
    larger: { label: "Larger brush", keys: ["]"], run: () => resizeBrush(1.25), repeats: true },
    region: choice("Accept a predicted region", "A", "tool", "region"),
    "accept-all": {
      label: "Accept the whole prediction",
      keys: ["Shift+A"],
      run: tools.acceptAll,
      enabled: () => Boolean(item?.prediction),
    },
    undo: { label: "Undo", keys: ["Ctrl+Z"], run: undo, enabled: canUndo },
    redo: { label: "Redo", keys: ["Ctrl+Shift+Z", "Ctrl+Y"], run: redo, enabled: canRedo },
  },
  Look: {
    hand: choice("Move the image", "H", "tool", "hand"),
    pan: { label: "Pan", keys: Object.keys(ARROWS), run: pan, repeats: true },
    "zoom-in": { label: "Zoom in", keys: ["+", "="], run: () => viewport.zoom(ZOOM_STEP), repeats: true },
    "zoom-out": { label: "Zoom out", keys: ["-"], run: () => viewport.zoom(1 / ZOOM_STEP), repeats: true },
    fit: { label: "Fit the image", keys: ["F"], run: () => viewport.fit() },
    classes: overlay("Labels and prediction", "V", "classes"),
    unsure: overlay("Where the model is unsure", "U", "unsure"),
    disagreement: overlay("Where it disagrees with the labels", "D", "disagreement"),
    hide: {
      label: "Hide or show the overlay",
      keys: ["O"],
      run: () => change({ overlayHidden: !settings.overlayHidden }),
      pressed: () => settings.overlayHidden,
    },
    fainter: { label: "Fainter overlay", keys: ["J"], run: () => changeOpacity(-0.1), repeats: true },
    stronger: { label: "Stronger overlay", keys: ["K"], run: () => changeOpacity(0.1), repeats: true },
    contrast: { label: "Contrast and bands", keys: ["I"], run: toggleContrast },
  },
  Go: {
    class: { label: "Choose a class", keys: CLASS_KEYS, run: chooseClass },
    "add-class": { label: "Add a class", keys: ["C"], run: focusNewClass },
    next: { label: "Next suggested image", keys: ["N"], run: openNext, enabled: () => item !== null },
    earlier: { label: "Left along the strip", keys: [","], run: () => stepItem(-1) },
    later: { label: "Right along the strip", keys: ["."], run: () => stepItem(1) },
    tile: {
      label: "Next tile of a mosaic",
      keys: Object.keys(ARROWS).map((arrow) => `Shift+${arrow}`),
      run: (key) => stepTile(...ARROWS[key.replace("Shift+", "")]),
    },
    "label-tab": choice("Classes and overlay", "L", "pane", "label"),
    "train-tab": choice("Train and use", "T", "pane", "train"),
    keys: { label: "Keys and gestures", keys: ["?"], run: () => byId("keys-dialog").showModal() },
  },
};

function choice(label, key, setting, value) {
  return {
    label,
    keys: [key],
    run: () => change({ [setting]: value }),
    pressed: () => settings[setting] === value,
  };
}

/** Chosen a second time, it gives way to the prediction. */
function overlay(label, key, name) {
  const run = () => change({ overlay: settings.overlay === name ? "classes" : name, overlayHidden: false });
  return { ...choice(label, key, "overlay", name), run };
}

function canUndo() {
  if (!item?.ready) return false;
  return item.details.can_undo || item.pendingEdits().length > 0 || tools.sketch.corners.length > 0;
}

function undo() {
  if (tools.sketch.corners.length > 0) tools.removeCorner();
  else item.edit({ kind: "undo" });
}

function canRedo() {
  if (!item?.ready) return false;
  return item.details.can_redo || item.pendingEdits().some((edit) => edit.kind === "undo");
}

function redo() {
  item.edit({ kind: "redo" });
}

function resizeBrush(factor) {
  change({ brushSize: clamp(settings.brushSize * factor, 2, 256) });
}

function changeOpacity(step) {
  change({ opacity: clamp(settings.opacity + step, 0, 1), overlayHidden: false });
}

function pan(key) {
  const [right, down] = ARROWS[key];
  viewport.pan(-right * PAN_STEP, -down * PAN_STEP);
}

function chooseClass(key) {
  const chosen = state.classes[CLASS_KEYS.indexOf(key)];
  if (chosen) selectClass(chosen.value);
}

function focusNewClass() {
  change({ pane: "label" });
  byId("new-class").focus();
}

function toggleContrast() {
  change({ pane: "label" });
  byId("contrast").toggleAttribute("open");
  byId("contrast").scrollIntoView({ block: "nearest" });
}
