// What the user has chosen in this tab. None of it belongs to the project.

import { emit } from "./events.js";
import { state } from "./server/state.js";

export const CLASS_KEYS = [..."1234567890"];

export const settings = {
  tool: "brush", // brush, eraser, polygon, region or hand
  classValue: null,
  brushSize: 16, // a diameter on the screen, so that zooming in gives a finer brush
  opacity: 0.35,
  overlay: "classes", // classes, unsure or disagreement
  overlayHidden: false,
  pane: "label", // or train
  penSeen: false,
  fingersDraw: true,
};

export function change(changes) {
  Object.assign(settings, changes);
  emit("settings");
}

/** The class that the tools paint with; undefined while there is none. */
export function activeClass() {
  return findClass(settings.classValue) ?? state.classes[0];
}

export function findClass(value) {
  return state.classes.find((entry) => entry.value === value);
}

/** Whoever picks a class means to paint with it. */
export function selectClass(value) {
  change({ classValue: value, tool: settings.tool === "polygon" ? "polygon" : "brush" });
}
