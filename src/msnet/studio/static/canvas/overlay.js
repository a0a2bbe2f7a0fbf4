// How masks look. Drawn pixels are solid with a white rim, accepted ones striped, and predicted ones a tint.

import { NONE } from "./raster.js";

const WHITE = 0xffffff;
const SHADE = 0x140c08;
const STRIPE_PERIOD = 10;
const UNSURE_COLORS = unsureColors();

/** Each class's colour by its value, packed as 0xBBGGRR. */
export function paletteOf(classes) {
  const palette = new Uint32Array(256).fill(0x808080);
  for (const { value, color } of classes) {
    const rgb = Number.parseInt(color.slice(1), 16);
    palette[value] = pack(rgb >> 16, (rgb >> 8) & 255, rgb & 255);
  }
  return palette;
}

export function drawnOpacity(opacity) {
  return Math.min(1, 2.4 * opacity);
}

/** With `filled` false, only the outlines. */
export function colorLabels(raster, labels, palette, opacity, filled) {
  const drawn = raster.sample(labels.drawn, labels);
  const accepted = raster.sample(labels.accepted, labels);
  const drawnEdges = raster.edges(drawn);
  const acceptedEdges = raster.edges(accepted);
  const fill = filled ? opacity : 0;
  const rim = alpha(4 * opacity);
  const solid = alpha(drawnOpacity(fill));
  const shadow = alpha(1.4 * opacity);
  const stripe = alpha(1.8 * fill);
  const tint = alpha(fill);
  const period = STRIPE_PERIOD * raster.lineWidth;
  const pixels = raster.blank();
  for (let y = 0, at = 0; y < raster.height; y++) {
    for (let x = 0; x < raster.width; x++, at++) {
      if (drawn[at] !== NONE) {
        pixels[at] = drawnEdges[at] ? WHITE | rim : palette[drawn[at]] | solid;
      } else if (drawnEdges[at]) {
        pixels[at] = SHADE | shadow;
      } else if (accepted[at] !== NONE) {
        const color = palette[accepted[at]];
        // A dark stripe beside a bright one, so that they show on any picture.
        const phase = (x + y) % period;
        if (acceptedEdges[at]) pixels[at] = darker(color) | rim;
        else if (phase < period / 5) pixels[at] = darker(color) | stripe;
        else if (phase < (2 * period) / 5) pixels[at] = color | stripe;
        else pixels[at] = color | tint;
      }
    }
  }
  return pixels;
}

export function colorPrediction(raster, prediction, labels, palette, opacity) {
  const classes = raster.sample(prediction.classes, prediction);
  const labelled = sampleLabels(raster, labels);
  const edges = raster.edges(classes);
  const tint = alpha(opacity);
  const outline = alpha(2.2 * opacity);
  const pixels = raster.blank();
  for (let at = 0; at < pixels.length; at++) {
    if (labelled[at] !== NONE || classes[at] === NONE) continue;
    pixels[at] = palette[classes[at]] | (edges[at] ? outline : tint);
  }
  return pixels;
}

/** Dims what the model is sure of, and lights up the rest. */
export function colorUncertainty(raster, prediction, opacity) {
  const uncertainty = raster.sample(prediction.uncertainty, prediction);
  const strength = spotlight(opacity);
  const pixels = raster.blank();
  for (let at = 0; at < pixels.length; at++) pixels[at] = UNSURE_COLORS[uncertainty[at]] | strength;
  return pixels;
}

/** Shows the predicted class where it is not the labelled one, and dims the rest. */
export function colorDisagreement(raster, prediction, labels, palette, opacity) {
  const classes = raster.sample(prediction.classes, prediction);
  const labelled = sampleLabels(raster, labels);
  const dimmed = SHADE | spotlight(opacity);
  const lit = spotlight(2 * opacity);
  const pixels = raster.blank();
  for (let at = 0; at < pixels.length; at++) {
    const differs = labelled[at] !== NONE && classes[at] !== NONE && labelled[at] !== classes[at];
    pixels[at] = differs ? palette[classes[at]] | lit : dimmed;
  }
  return pixels;
}

/** The region that a click would accept. */
export function colorRegion(raster, region) {
  const inside = raster.sample(region.mask, region.prediction);
  const edges = raster.edges(inside);
  const rim = WHITE | alpha(1);
  const glow = WHITE | alpha(0.2);
  const pixels = raster.blank();
  for (let at = 0; at < pixels.length; at++) {
    if (edges[at]) pixels[at] = rim;
    else if (inside[at]) pixels[at] = glow;
  }
  return pixels;
}

function sampleLabels(raster, labels) {
  const values = raster.sample(labels.drawn, labels);
  const accepted = raster.sample(labels.accepted, labels);
  for (let at = 0; at < values.length; at++) {
    if (values[at] === NONE) values[at] = accepted[at];
  }
  return values;
}

/** From near black through magenta to yellow, as the legend in the style sheet shows it. */
function unsureColors() {
  const stops = [
    [8, 12, 20],
    [200, 50, 140],
    [255, 230, 90],
  ];
  const colors = new Uint32Array(256);
  for (let level = 0; level < 256; level++) {
    const from = stops[level >> 7];
    const to = stops[(level >> 7) + 1];
    const along = (level % 128) / 127;
    colors[level] = pack(...from.map((start, channel) => start + along * (to[channel] - start)));
  }
  return colors;
}

function pack(red, green, blue) {
  return red | (green << 8) | (blue << 16);
}

/** An overlay that dims the picture needs more strength than a tint, most of all at a low opacity. */
function spotlight(opacity) {
  return alpha(1.2 * Math.sqrt(opacity));
}

function darker(color) {
  return (color >> 1) & 0x7f7f7f;
}

function alpha(opacity) {
  return Math.round(255 * Math.min(1, opacity)) << 24;
}
