// Where the image lies on the stage. Points are [x, y]: on the stage in CSS pixels, or in the image's pixels.

import { clamp } from "../dom.js";
import { emit } from "../events.js";

const MARGIN = 14;
const LARGEST_SCALE = 64;
const ALWAYS_IN_SIGHT = 60; // of the image, so that it cannot be lost off the edge

class Viewport {
  width = 1;
  height = 1;
  imageWidth = 1;
  imageHeight = 1;
  scale = 1;
  left = 0;
  top = 0;
  #fitted = true;

  resize(width, height) {
    this.width = width;
    this.height = height;
    if (this.#fitted) this.fit();
    else this.pan(0, 0);
  }

  show(imageWidth, imageHeight) {
    this.imageWidth = imageWidth;
    this.imageHeight = imageHeight;
    this.fit();
  }

  fit() {
    this.scale = this.#fittingScale();
    this.left = (this.width - this.imageWidth * this.scale) / 2;
    this.top = (this.height - this.imageHeight * this.scale) / 2;
    this.#fitted = true;
    emit("viewport");
  }

  pan(right, down) {
    const leftmost = ALWAYS_IN_SIGHT - this.imageWidth * this.scale;
    const topmost = ALWAYS_IN_SIGHT - this.imageHeight * this.scale;
    this.left = clamp(this.left + right, leftmost, this.width - ALWAYS_IN_SIGHT);
    this.top = clamp(this.top + down, topmost, this.height - ALWAYS_IN_SIGHT);
    this.#fitted = false;
    emit("viewport", { moving: true });
  }

  /** Zooms about a point of the stage, which stays over the same pixel. */
  zoom(factor, [x, y] = [this.width / 2, this.height / 2]) {
    const [imageX, imageY] = this.toImage([x, y]);
    this.scale = clamp(this.scale * factor, this.#fittingScale() / 2, LARGEST_SCALE);
    this.left = x - imageX * this.scale;
    this.top = y - imageY * this.scale;
    this.pan(0, 0);
  }

  toImage([x, y]) {
    return [(x - this.left) / this.scale, (y - this.top) / this.scale];
  }

  contains([x, y]) {
    return x >= 0 && y >= 0 && x < this.imageWidth && y < this.imageHeight;
  }

  #fittingScale() {
    const across = Math.max(1, this.width - 2 * MARGIN) / this.imageWidth;
    const down = Math.max(1, this.height - 2 * MARGIN) / this.imageHeight;
    return Math.min(across, down, LARGEST_SCALE);
  }
}

export const viewport = new Viewport();

export function distance([x, y], [otherX, otherY]) {
  return Math.hypot(x - otherX, y - otherY);
}
