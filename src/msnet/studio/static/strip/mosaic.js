// A small picture of the whole mosaic, to move among its tiles.

import { byId } from "../dom.js";
import { on } from "../events.js";
import { getBitmap, getJson } from "../server/api.js";
import { displayQuery, item, openItem } from "../server/item.js";
import { Refresher } from "../server/refresher.js";
import { statusOf } from "./cards.js";

const LONGEST_SIDE = 200;
const DENSITY = 2;

const canvas = byId("mosaic");
const tilesRefresher = new Refresher(loadTiles, { restMs: 500 });
const pictureRefresher = new Refresher(loadPicture);
let mosaic = null; // the server's answer, and its `id`
let picture = null; // {id, path, bitmap}

export function startMosaic() {
  canvas.addEventListener("click", (event) => {
    const x = (event.offsetX / canvas.clientWidth) * mosaic.width;
    const y = (event.offsetY / canvas.clientHeight) * mosaic.height;
    openTileAt(x, y);
  });
  on("image", () => {
    tilesRefresher.request();
    pictureRefresher.request();
    paint();
  });
  on("state", ({ itemsChanged }) => {
    if (itemsChanged) tilesRefresher.request();
  });
}

/** Opens the neighbouring tile; `right` and `down` are -1, 0 or 1. */
export function stepTile(right, down) {
  const tile = mosaic?.tiles.find((candidate) => candidate.key === item.key);
  if (!tile) return;
  const x = tile.x + tile.width / 2 + right * (tile.width / 2 + 1);
  const y = tile.y + tile.height / 2 + down * (tile.height / 2 + 1);
  openTileAt(x, y);
}

function openTileAt(x, y) {
  for (const tile of mosaic.tiles) {
    const inside = x >= tile.x && x < tile.x + tile.width && y >= tile.y && y < tile.y + tile.height;
    if (inside) return openItem(tile.key);
  }
}

async function loadTiles() {
  const id = item?.details?.mosaic;
  if (!id) return;
  mosaic = { id, ...(await getJson(`mosaics/${id}`)) };
  paint();
}

async function loadPicture() {
  const id = item.details?.mosaic;
  if (!id) return;
  const path = `mosaics/${id}/overview?${displayQuery(item.details)}`;
  if (path === picture?.path) return;
  const bitmap = await getBitmap(path);
  picture?.bitmap.close();
  picture = { id, path, bitmap };
  paint();
}

function paint() {
  if (!item.details) return;
  canvas.hidden = !mosaic || mosaic.id !== item.details.mosaic;
  if (canvas.hidden) return;
  const scale = (DENSITY * LONGEST_SIDE) / Math.max(mosaic.width, mosaic.height);
  canvas.width = Math.ceil(mosaic.width * scale);
  canvas.height = Math.ceil(mosaic.height * scale);
  canvas.style.width = `${canvas.width / DENSITY}px`;
  const context = canvas.getContext("2d");
  if (picture?.id === mosaic.id) context.drawImage(picture.bitmap, 0, 0, canvas.width, canvas.height);
  const style = getComputedStyle(canvas);
  let openBox = null;
  context.strokeStyle = "#0007";
  for (const tile of mosaic.tiles) {
    const box = [tile.x * scale, tile.y * scale, tile.width * scale, tile.height * scale];
    const status = statusOf(tile);
    if (status !== "unlabelled") {
      context.fillStyle = `${style.getPropertyValue(`--${status}`)}88`;
      context.fillRect(...box);
    }
    context.strokeRect(...box);
    if (tile.key === item.key) openBox = box;
  }
  if (openBox) frame(context, openBox);
}

function frame(context, box) {
  context.strokeStyle = "#000";
  context.lineWidth = 4 * DENSITY;
  context.strokeRect(...box);
  context.strokeStyle = "#fff";
  context.lineWidth = 2 * DENSITY;
  context.strokeRect(...box);
}
