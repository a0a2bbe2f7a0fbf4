// Masks are coloured at the screen's resolution, not the image's. So the cost does not grow with the image,
// and outlines and stripes stay equally fine at any zoom.

/** The value of a pixel that has no class. */
export const NONE = 255;

/** The part of a canvas that the image covers, with `ratio` canvas pixels to a CSS pixel. */
export class Raster {
  constructor(viewport, ratio) {
    const { left, top, scale, imageWidth, imageHeight } = viewport;
    const across = cover(left * ratio, scale * ratio, imageWidth, viewport.width * ratio);
    const down = cover(top * ratio, scale * ratio, imageHeight, viewport.height * ratio);
    this.left = across.first;
    this.top = down.first;
    this.columns = across.pixels;
    this.rows = down.pixels;
    this.width = this.columns.length;
    this.height = this.rows.length;
    this.imageWidth = imageWidth;
    this.imageHeight = imageHeight;
    this.lineWidth = Math.max(1, Math.round(ratio));
  }

  /** The value under each canvas pixel. A plane smaller than the image is stretched over it. */
  sample(plane, { width, height }) {
    const columns = this.columns.map((column) => stretch(column, this.imageWidth, width));
    const values = new Uint8Array(this.width * this.height);
    let at = 0;
    for (const row of this.rows) {
      const start = stretch(row, this.imageHeight, height) * width;
      for (let x = 0; x < columns.length; x++) values[at++] = plane[start + columns[x]];
    }
    return values;
  }

  /** 1 on both sides of each border between sampled values. */
  edges(values) {
    const { width, height, lineWidth } = this;
    const edges = new Uint8Array(values.length);
    const below = lineWidth * width;
    for (let y = 0; y < height - lineWidth; y++) {
      const end = (y + 1) * width - lineWidth;
      for (let at = y * width; at < end; at++) {
        if (values[at] !== values[at + lineWidth]) edges[at] = edges[at + lineWidth] = 1;
        if (values[at] !== values[at + below]) edges[at] = edges[at + below] = 1;
      }
    }
    return edges;
  }

  /** Transparent pixels, each packed as 0xAABBGGRR. */
  blank() {
    return new Uint32Array(this.width * this.height);
  }

  put(context, pixels) {
    if (pixels.length === 0) return;
    const bytes = new Uint8ClampedArray(pixels.buffer);
    context.putImageData(new ImageData(bytes, this.width, this.height), this.left, this.top);
  }
}

/** The pixel of a plane of `planeSize` that lies under the middle of an image's pixel. */
export function stretch(pixel, imageSize, planeSize) {
  return Math.floor(((Math.floor(pixel) + 0.5) * planeSize) / imageSize);
}

/** Along one axis: the first canvas pixel on the image, and the image's pixel under it and each that follows. */
function cover(offset, scale, imageSize, canvasSize) {
  const first = Math.max(0, Math.round(offset));
  const end = Math.min(Math.round(canvasSize), Math.round(offset + imageSize * scale));
  const pixels = new Int32Array(Math.max(0, end - first));
  for (let at = 0; at < pixels.length; at++) {
    pixels[at] = Math.min(imageSize - 1, (first + at + 0.5 - offset) / scale);
  }
  return { first, pixels };
}
