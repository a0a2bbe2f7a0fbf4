// The strip of images. Only those in sight are fetched or have elements, however long the list.

import { byId, setText } from "../dom.js";
import { on } from "../events.js";
import { attempt, notify } from "../panels/notices.js";
import { getJson } from "../server/api.js";
import { item, openItem } from "../server/item.js";
import { Refresher } from "../server/refresher.js";
import { state } from "../server/state.js";
import { createCard, forgetFailures, loadThumbnails, updateCard } from "./cards.js";

const CARD_PITCH = 104;
const SPARE_CARDS = 4; // on each side of those in sight
const LONGEST_TRACK = 8_000_000; // browsers cut an element that is much wider

const scroller = byId("scroller");
const track = byId("track");
const refresher = new Refresher(load, { restMs: 100 });
let cards = new Map();
let listing = { total: 0, offset: 0, items: [] };
let revealWanted = true; // whether to scroll to the open item

export function startStrip() {
  if (state.review) byId("listing").value = "doubtful all";
  byId("listing").addEventListener("change", restart);
  byId("find").addEventListener("input", restart);
  scroller.addEventListener("scroll", () => {
    showCards();
    refresher.request();
  });
  scroller.addEventListener("wheel", (event) => scroller.scrollBy(event.deltaY, 0), { passive: true });
  new ResizeObserver(() => refresher.request()).observe(scroller);
  on("state", ({ itemsChanged, resumed }) => {
    const { labelled, items } = state.counts;
    setText(byId("counts"), `${labelled.toLocaleString("en")} of ${items.toLocaleString("en")} labelled`);
    if (resumed) forgetFailures(track);
    if (!itemsChanged) return;
    // The order may have changed. The strip follows the open item, unless the user has scrolled away from it.
    const index = listing.items.findIndex((entry) => entry.key === item?.key);
    if (index >= 0 && isInSight(listing.offset + index)) revealWanted = true;
    refresher.request();
  });
  on("item", (changes) => {
    if (!changes?.opened) return;
    revealWanted = true;
    showCards();
    refresher.request();
  });
}

export function openNext() {
  attempt(async () => {
    const query = new URLSearchParams({ after: item.key });
    if (listingQuery().get("order") === "doubtful") query.set("review", 1);
    const next = await getJson(`next?${query}`);
    if (next.key) openItem(next.key, next.reason);
    else notify(next.reason || "There is no other image to suggest.");
  });
}

/** Opens the item `step` places along the strip. */
export function stepItem(step) {
  attempt(async () => {
    const { position } = await getJson(`items?${listingQuery({ limit: 1, locate: item.key })}`);
    const offset = position === null ? 0 : Math.max(0, position + step);
    const { items } = await getJson(`items?${listingQuery({ limit: 1, offset })}`);
    if (items.length > 0) openItem(items[0].key);
  });
}

function listingQuery(more = {}) {
  const [order, show] = byId("listing").value.split(" ");
  const query = new URLSearchParams({ order, show, ...more });
  if (byId("find").value) query.set("find", byId("find").value);
  return query;
}

function restart() {
  scroller.scrollLeft = 0;
  refresher.request();
}

async function load() {
  const offset = Math.max(0, Math.floor(scrolled() / CARD_PITCH) - SPARE_CARDS);
  const limit = Math.ceil(scroller.clientWidth / CARD_PITCH) + 2 * SPARE_CARDS;
  const query = listingQuery({ offset, limit });
  const revealing = revealWanted && item !== null;
  if (revealing) {
    query.set("locate", item.key);
    revealWanted = false;
  }
  listing = await getJson(`items?${query}`);
  track.style.width = `${Math.min(listing.total * CARD_PITCH, LONGEST_TRACK)}px`;
  byId("no-items").hidden = listing.total > 0;
  if (revealing && listing.position !== null) reveal(listing.position);
  showCards();
}

/** How many pixels of cards pass for each that the track scrolls: 1, unless the track had to be cut. */
function gearing() {
  const length = listing.total * CARD_PITCH;
  if (length <= LONGEST_TRACK) return 1;
  return (length - scroller.clientWidth) / (LONGEST_TRACK - scroller.clientWidth);
}

function scrolled() {
  return scroller.scrollLeft * gearing();
}

function isInSight(position) {
  const left = position * CARD_PITCH - scrolled();
  return left >= 0 && left + CARD_PITCH <= scroller.clientWidth;
}

function reveal(position) {
  if (isInSight(position)) return;
  scroller.scrollLeft = ((position + 0.5) * CARD_PITCH - scroller.clientWidth / 2) / gearing();
}

function showCards() {
  const shown = new Map();
  for (const entry of listing.items) shown.set(entry.key, cards.get(entry.key) ?? createCard(entry));
  for (const [key, card] of cards) {
    if (!shown.has(key)) card.remove();
  }
  cards = shown;
  const firstLeft = listing.offset * CARD_PITCH - scrolled() + scroller.scrollLeft;
  for (const [index, entry] of listing.items.entries()) {
    const card = cards.get(entry.key);
    updateCard(card, entry, entry.key === item?.key);
    card.style.left = `${firstLeft + index * CARD_PITCH}px`;
    // Moving an element takes the focus from it, so those that are in their place stay.
    if (track.children[index] !== card) track.insertBefore(card, track.children[index] ?? null);
  }
  loadThumbnails(track);
}
