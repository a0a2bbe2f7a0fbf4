// The connected region of a prediction under a point, as the server finds it when the user accepts it.

import { NONE, stretch } from "./raster.js";

/** Gives {prediction, mask} or null; `known` itself, if that is still the region under the point. */
export function regionAt(prediction, [x, y], image, known) {
  const column = stretch(x, image.width, prediction.width);
  const row = stretch(y, image.height, prediction.height);
  const start = row * prediction.width + column;
  if (prediction.classes[start] === NONE) return null;
  if (known?.prediction === prediction && known.mask[start]) return known;
  return { prediction, mask: floodFill(prediction.classes, prediction.width, start) };
}

/** Pixels are connected by their sides and by their corners. */
function floodFill(classes, width, start) {
  const value = classes[start];
  const mask = new Uint8Array(classes.length);
  const waiting = new Int32Array(classes.length);
  let count = 0;

  function reach(at) {
    if (mask[at] || classes[at] !== value) return;
    mask[at] = 1;
    waiting[count++] = at;
  }

  reach(start);
  while (count > 0) {
    const at = waiting[--count];
    const column = at % width;
    for (let middle = at - width; middle <= at + width; middle += width) {
      if (middle < 0 || middle >= classes.length) continue;
      reach(middle);
      if (column > 0) reach(middle - 1);
      if (column < width - 1) reach(middle + 1);
    }
  }
  return mask;
}
