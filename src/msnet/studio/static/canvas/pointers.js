// Sorts mouse, pen and touch into drawing and moving about.
//
// One finger draws and two pinch and pan. Once a pen has been seen, fingers only move the image.

import { byId } from "../dom.js";
import { change, settings } from "../settings.js";
import * as tools from "./tools.js";
import { distance, viewport } from "./viewport.js";

const PALM_SIZE = 100; // a contact wider than this, in CSS pixels, is no finger
const PINCH_SLACK = 40; // how far a finger may have drawn when a second one still makes it a pinch
const PEN_ERASER_BUTTON = 5;
const WHEEL_LINE_HEIGHT = 30;

const surface = byId("surface");
const movers = new Map(); // the last point of each pointer that moves the image
let drawer = null; // the pointer that draws: {id, type, last, travelled}
let spaceHeld = false;

export function startPointers() {
  surface.addEventListener("pointerdown", onDown);
  surface.addEventListener("pointermove", onMove);
  surface.addEventListener("pointerup", onUp);
  surface.addEventListener("pointercancel", onCancel);
  surface.addEventListener("pointerleave", () => tools.hover(null));
  surface.addEventListener("contextmenu", (event) => event.preventDefault());
  surface.addEventListener("wheel", onWheel, { passive: false });
  window.addEventListener("blur", () => holdSpace(false));
}

export function holdSpace(held) {
  spaceHeld = held;
  surface.classList.toggle("panning", held);
}

function onDown(event) {
  noticePen(event);
  if (isPalm(event)) return;
  if (drawer) {
    const pinch = drawer.type === "touch" && event.pointerType === "touch" && drawer.travelled < PINCH_SLACK;
    const penAfterPalm = drawer.type === "touch" && event.pointerType === "pen";
    if (!pinch && !penAfterPalm) return;
    if (pinch) movers.set(drawer.id, drawer.last);
    stopDrawing();
  }
  // A hand that rests beside the pen must not shift the image under it.
  if (event.pointerType === "pen") movers.clear();
  surface.setPointerCapture(event.pointerId);
  surface.focus({ preventScroll: true });
  const point = stagePoint(event);
  if (movesImage(event)) {
    movers.set(event.pointerId, point);
    return;
  }
  drawer = { id: event.pointerId, type: event.pointerType, last: point, travelled: 0 };
  tools.press(viewport.toImage(point), event.button === PEN_ERASER_BUTTON);
}

function onMove(event) {
  noticePen(event);
  if (isPalm(event)) {
    onCancel(event);
  } else if (event.pointerId === drawer?.id) {
    const steps = event.getCoalescedEvents?.() ?? [];
    for (const step of [...steps, event]) draw(stagePoint(step));
  } else if (movers.has(event.pointerId)) {
    moveImage(event.pointerId, stagePoint(event));
  } else if (!drawer && event.pointerType !== "touch") {
    tools.hover(viewport.toImage(stagePoint(event)));
  }
}

function onUp(event) {
  movers.delete(event.pointerId);
  if (event.pointerId !== drawer?.id) return;
  drawer = null;
  tools.release(viewport.toImage(stagePoint(event)));
}

function onCancel(event) {
  movers.delete(event.pointerId);
  if (event.pointerId === drawer?.id) stopDrawing();
}

function onWheel(event) {
  event.preventDefault();
  if (drawer) return;
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_HEIGHT;
  // A pinch on a trackpad arrives as small steps of the wheel with Ctrl held.
  const speed = event.ctrlKey && Math.abs(event.deltaY) < 50 ? 0.01 : 0.002;
  viewport.zoom(Math.exp(-event.deltaY * unit * speed), stagePoint(event));
}

function draw(point) {
  drawer.travelled += distance(point, drawer.last);
  drawer.last = point;
  tools.drag(viewport.toImage(point));
}

function stopDrawing() {
  drawer = null;
  tools.cancelPress();
  tools.hover(null);
}

function moveImage(id, point) {
  const before = grip();
  movers.set(id, point);
  const after = grip();
  viewport.pan(after.middle[0] - before.middle[0], after.middle[1] - before.middle[1]);
  if (before.span > 0 && after.span > 0) viewport.zoom(after.span / before.span, after.middle);
}

/** The middle of the first two pointers that move the image, and the distance between them. */
function grip() {
  const [first, second = first] = movers.values();
  return { middle: [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2], span: distance(first, second) };
}

function movesImage(event) {
  if (settings.tool === "hand" || spaceHeld) return true;
  if (event.pointerType === "touch") return movers.size > 0 || !settings.fingersDraw;
  return event.button !== 0 && event.button !== PEN_ERASER_BUTTON;
}

function isPalm(event) {
  return event.pointerType === "touch" && Math.max(event.width, event.height) > PALM_SIZE;
}

function noticePen(event) {
  if (event.pointerType !== "pen" || settings.penSeen) return;
  if (drawer?.type === "touch") stopDrawing();
  change({ penSeen: true, fingersDraw: false });
}

function stagePoint(event) {
  const box = surface.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}
