// What a press, a drag and a release do with each tool. Points are in the image's pixels.

import { clamp } from "../dom.js";
import { emit, on } from "../events.js";
import { notify } from "../panels/notices.js";
import { postJson } from "../server/api.js";
import { item } from "../server/item.js";
import { activeClass, change, settings } from "../settings.js";
import { regionAt } from "./region.js";
import { distance, viewport } from "./viewport.js";

const MOST_POINTS = 10_000; // in one edit; a longer stroke goes on as another
const CLOSING_DISTANCE = 12; // on the screen, from a polygon's first corner
const SAME_CORNER_DISTANCE = 4; // on the screen: a double click

/** What is in hand, and not yet an edit. */
export const sketch = { stroke: null, corners: [], pointer: null, region: null };
let pressed = false;

export function startTools() {
  on("item", (changes) => {
    if (changes?.opened) cancelSketch();
  });
  on("settings prediction", () => {
    if (settings.tool !== "polygon") sketch.corners = [];
    hover(sketch.pointer);
  });
}

export function brushRadius() {
  return clamp(settings.brushSize / 2 / viewport.scale, 0.5, 2000);
}

export function hover(point) {
  sketch.pointer = point;
  const overPrediction = point && item?.prediction && viewport.contains(point);
  if (settings.tool === "region" && overPrediction) {
    sketch.region = regionAt(item.prediction, point, item.details, sketch.region);
  } else {
    sketch.region = null;
  }
  emit("sketch");
}

/** `erasing` is for the other end of a pen, which erases whatever the tool. */
export function press(point, erasing) {
  if (!item?.ready || !activeClass()) return;
  if (settings.overlayHidden) change({ overlayHidden: false });
  pressed = true;
  // The server holds its background work, so that the cores are free when the stroke ends.
  postJson("drawing").catch(() => {});
  const shape = { radius: brushRadius(), points: [rounded(point)] };
  if (erasing || settings.tool === "eraser") sketch.stroke = { kind: "erase", ...shape };
  else if (settings.tool === "brush") sketch.stroke = { kind: "brush", value: activeClass().value, ...shape };
  hover(point);
}

export function drag(point) {
  const stroke = sketch.stroke;
  if (stroke && screenDistance(point, stroke.points.at(-1)) >= 1) {
    stroke.points.push(rounded(point));
    if (stroke.points.length >= MOST_POINTS) {
      item.edit(stroke);
      sketch.stroke = { ...stroke, points: [rounded(point)] };
    }
  }
  hover(point);
}

/** Nothing counts before the release, so a touch that turns into a pinch leaves no mark. */
export function release(point) {
  if (!pressed) return;
  drag(point);
  if (sketch.stroke) finishStroke(sketch.stroke);
  else if (settings.tool === "polygon") addCorner(point);
  else if (settings.tool === "region") acceptRegion(point);
  cancelPress();
}

export function cancelPress() {
  pressed = false;
  sketch.stroke = null;
  emit("sketch");
}

export function cancelSketch() {
  sketch.corners = [];
  sketch.region = null;
  cancelPress();
}

export function finishPolygon() {
  if (sketch.corners.length < 3 || !activeClass()) return;
  item.edit({ kind: "polygon", value: activeClass().value, points: sketch.corners });
  cancelSketch();
}

export function removeCorner() {
  sketch.corners.pop();
  emit("sketch");
}

export function acceptAll() {
  item.edit({ kind: "accept_all", prediction: item.prediction.id });
}

function finishStroke(stroke) {
  const { points, radius } = stroke;
  const reaches = (axis, size) =>
    points.some((point) => point[axis] > -radius) && points.some((point) => point[axis] < size + radius);
  if (reaches(0, viewport.imageWidth) && reaches(1, viewport.imageHeight)) item.edit(stroke);
}

function addCorner(point) {
  const corners = sketch.corners;
  const repeated = corners.length > 0 && screenDistance(point, corners.at(-1)) < SAME_CORNER_DISTANCE;
  const closed = corners.length >= 3 && screenDistance(point, corners[0]) < CLOSING_DISTANCE;
  if (repeated || closed) finishPolygon();
  else corners.push(rounded(point));
}

function acceptRegion(point) {
  if (!item.prediction) notify("There is no prediction to accept yet. Paint a little first.");
  if (sketch.region) item.edit({ kind: "accept_region", prediction: sketch.region.prediction.id, point });
}

function screenDistance(point, other) {
  return distance(point, other) * viewport.scale;
}

function rounded(point) {
  return point.map((coordinate) => Math.round(coordinate * 100) / 100);
}
