// Paints the stack of canvases. Each is painted again only when what it shows has changed.

import { byId, element } from "../dom.js";
import { on } from "../events.js";
import { item } from "../server/item.js";
import { state } from "../server/state.js";
import { activeClass, settings } from "../settings.js";
import * as overlay from "./overlay.js";
import { Raster } from "./raster.js";
import { drawBrushOutline, drawEdits, drawOpenPolygon } from "./shapes.js";
import { brushRadius, sketch } from "./tools.js";
import { viewport } from "./viewport.js";

const SETTLE_MS = 150; // after a pan or zoom, until a dense screen is painted at its full resolution
const SHARP_PIXELS_SCALE = 3;

const surface = byId("surface");
const savedLabels = element("canvas"); // never shown: the labels layer copies it, and adds pending edits
// In the order of painting.
const LAYERS = {
  photo: { canvas: byId("photo-layer"), paint: paintPhoto },
  prediction: { canvas: byId("prediction-layer"), paint: paintPrediction },
  saved: { canvas: savedLabels, paint: paintSavedLabels },
  labels: { canvas: byId("labels-layer"), paint: paintLabels },
  region: { canvas: byId("region-layer"), paint: paintRegion },
  pointer: { canvas: byId("pointer-layer"), paint: paintPointer },
};
const ALL = Object.keys(LAYERS);
const MASKS = ["prediction", "saved", "labels"];

const stale = new Set();
const painted = { item: null, looks: "", region: null, stroke: null };
let ratio = 1;
let settling = null;

export function startStage() {
  new ResizeObserver(() => viewport.resize(surface.clientWidth, surface.clientHeight)).observe(surface);
  on("viewport", followViewport);
  on("item image labels", followItem);
  on("image", () => repaint("photo"));
  on("labels", () => repaint(...MASKS));
  on("prediction", () => repaint("prediction"));
  on("queue", () => repaint("labels"));
  on("sketch", followSketch);
  on("state settings", followLooks);
}

function followViewport(changes) {
  clearTimeout(settling);
  ratio = Math.min(window.devicePixelRatio, 2);
  if (changes?.moving && ratio > 1) {
    ratio = 1;
    settling = setTimeout(followViewport, SETTLE_MS);
  }
  repaint(...ALL);
}

function followItem() {
  const showable = item.ready ? item : null;
  if (showable === painted.item) return;
  painted.item = showable;
  if (showable) viewport.show(item.details.width, item.details.height);
  repaint(...ALL);
}

function followSketch() {
  repaint("pointer");
  if (sketch.stroke || painted.stroke) repaint("labels");
  if (sketch.region !== painted.region) repaint("region");
}

function followLooks() {
  surface.dataset.tool = settings.tool;
  surface.classList.toggle("bare", settings.overlayHidden);
  const looks = JSON.stringify([state.classes, settings.overlay, settings.opacity]);
  if (looks !== painted.looks) repaint(...MASKS, "pointer");
  painted.looks = looks;
}

function repaint(...names) {
  if (stale.size === 0) requestAnimationFrame(paintStale);
  for (const name of names) stale.add(name);
}

function paintStale() {
  const names = ALL.filter((name) => stale.has(name));
  stale.clear();
  const raster = new Raster(viewport, ratio);
  for (const name of names) {
    const context = cleared(LAYERS[name].canvas);
    if (item?.ready) LAYERS[name].paint(context, raster);
  }
  // Says what is on the screen, for the style sheet, the tests and the benchmark.
  surface.dataset.item = item?.ready ? item.key : "";
  surface.dataset.labels = item?.labels?.revision ?? "";
  surface.dataset.prediction = item?.prediction?.revision ?? "";
}

function cleared(canvas) {
  const width = Math.max(1, Math.round(viewport.width * ratio));
  const height = Math.max(1, Math.round(viewport.height * ratio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  return context;
}

function useImagePixels(context) {
  const scale = viewport.scale * ratio;
  context.setTransform(scale, 0, 0, scale, viewport.left * ratio, viewport.top * ratio);
}

function paintPhoto(context) {
  useImagePixels(context);
  context.imageSmoothingEnabled = viewport.scale < SHARP_PIXELS_SCALE;
  context.imageSmoothingQuality = "medium";
  context.drawImage(item.image, 0, 0, viewport.imageWidth, viewport.imageHeight);
}

function paintPrediction(context, raster) {
  const { prediction, labels } = item;
  if (!prediction) return;
  const palette = overlay.paletteOf(state.classes);
  if (settings.overlay === "unsure") {
    raster.put(context, overlay.colorUncertainty(raster, prediction, settings.opacity));
  } else if (settings.overlay === "disagreement") {
    raster.put(context, overlay.colorDisagreement(raster, prediction, labels, palette, settings.opacity));
  } else {
    raster.put(context, overlay.colorPrediction(raster, prediction, labels, palette, settings.opacity));
  }
}

function paintSavedLabels(context, raster) {
  const palette = overlay.paletteOf(state.classes);
  const filled = settings.overlay !== "disagreement";
  raster.put(context, overlay.colorLabels(raster, item.labels, palette, settings.opacity, filled));
}

function paintLabels(context) {
  context.drawImage(savedLabels, 0, 0);
  useImagePixels(context);
  context.rect(0, 0, viewport.imageWidth, viewport.imageHeight);
  context.clip();
  const edits = item.pendingEdits();
  if (sketch.stroke) edits.push(sketch.stroke);
  drawEdits(context, edits, Math.max(0.6, overlay.drawnOpacity(settings.opacity)));
  painted.stroke = sketch.stroke;
}

function paintRegion(context, raster) {
  if (sketch.region) raster.put(context, overlay.colorRegion(raster, sketch.region));
  painted.region = sketch.region;
}

function paintPointer(context) {
  const color = activeClass()?.color;
  if (!color) return;
  useImagePixels(context);
  const { corners, pointer } = sketch;
  if (corners.length > 0) drawOpenPolygon(context, corners, pointer, color, viewport.scale);
  if (!pointer) return;
  if (settings.tool === "brush") drawBrushOutline(context, pointer, brushRadius(), color, viewport.scale);
  if (settings.tool === "eraser") drawBrushOutline(context, pointer, brushRadius(), "#fff", viewport.scale);
}
