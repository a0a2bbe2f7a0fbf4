// Draws what is not in a mask yet: pending edits, the polygon in hand and the brush's outline.
// The context is set to the image's pixels.

import { findClass } from "../settings.js";

/** Draws edits as the server will, less those that a later one of them undoes. */
export function drawEdits(context, edits, opacity) {
  const standing = [];
  const undone = [];
  for (const edit of edits) {
    if (edit.kind === "undo") undone.push(...standing.splice(-1));
    else if (edit.kind === "redo") standing.push(...undone.splice(-1));
    else standing.push(edit);
  }
  for (const edit of standing) {
    if (edit.points) drawShape(context, edit, opacity);
  }
}

function drawShape(context, edit, opacity) {
  context.save();
  context.fillStyle = context.strokeStyle = findClass(edit.value)?.color ?? "#808080";
  if (edit.kind === "erase") context.globalCompositeOperation = "destination-out";
  else context.globalAlpha = opacity;
  if (edit.kind === "polygon") {
    context.fill(pathThrough(edit.points));
  } else if (edit.points.length === 1) {
    context.fill(circle(edit.points[0], edit.radius));
  } else {
    context.lineCap = context.lineJoin = "round";
    context.lineWidth = 2 * edit.radius;
    context.stroke(pathThrough(edit.points));
  }
  context.restore();
}

export function drawOpenPolygon(context, corners, pointer, color, scale) {
  const path = pathThrough(pointer ? [...corners, pointer] : corners);
  context.fillStyle = `${color}55`;
  context.fill(path);
  outline(context, path, "#fff", scale);
  for (const [index, corner] of corners.entries()) {
    const handle = circle(corner, (index === 0 ? 7 : 4) / scale);
    context.fillStyle = color;
    context.fill(handle);
    outline(context, handle, "#fff", scale);
  }
}

export function drawBrushOutline(context, pointer, radius, color, scale) {
  outline(context, circle(pointer, radius), color, scale);
}

/** A line with a dark border, which shows on any picture. */
function outline(context, path, color, scale) {
  context.lineJoin = "round";
  context.strokeStyle = "#000a";
  context.lineWidth = 3.5 / scale;
  context.stroke(path);
  context.strokeStyle = color;
  context.lineWidth = 1.5 / scale;
  context.stroke(path);
}

function pathThrough(points) {
  const path = new Path2D();
  for (const [x, y] of points) path.lineTo(x, y);
  return path;
}

function circle([x, y], radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}
