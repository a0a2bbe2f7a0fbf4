// One image in the strip: its thumbnail, its name and a badge for its status.

import { element, percent } from "../dom.js";
import { icon } from "../icons.js";
import { openItem } from "../server/item.js";
import { connection } from "../server/state.js";

const MOST_LOADING = 2; // more would take the connections that edits need
const BADGE_ICONS = { doubtful: "warning", labelled: "check", suggested: "star" };

let loading = 0;

export function createCard(entry) {
  const card = element(
    "button",
    { type: "button", className: "card", onclick: () => openItem(entry.key) },
    element("img", { alt: "", draggable: false }),
    element("span", { className: "name" }, element("bdi", {}, entry.name)),
    element("span", { className: "mark" }),
  );
  card.dataset.key = entry.key;
  return card;
}

export function updateCard(card, entry, isOpen) {
  const status = statusOf(entry);
  card.setAttribute("aria-current", isOpen);
  const badge = status === "doubtful" ? `${percent(entry.doubt)} doubt` : status;
  const description = `${entry.name}, ${badge}`;
  if (card.title === description) return;
  card.dataset.status = status;
  card.title = card.ariaLabel = description;
  const mark = card.querySelector(".mark");
  mark.replaceChildren();
  if (status in BADGE_ICONS) mark.append(icon(BADGE_ICONS[status]), badge);
}

export function statusOf(entry) {
  if (entry.status === "labelled") return entry.doubtful ? "doubtful" : "labelled";
  return entry.suggested ? "suggested" : "unlabelled";
}

/** Loads the missing thumbnails under `track`, a few at a time. */
export function loadThumbnails(track) {
  for (const image of track.querySelectorAll("img:not([src])")) {
    if (loading >= MOST_LOADING || connection !== "connected") return;
    loading++;
    image.onload = image.onerror = (event) => {
      loading--;
      image.className = event.type === "load" ? "loaded" : "failed";
      loadThumbnails(track);
    };
    image.src = `api/items/${image.parentElement.dataset.key}/thumbnail`;
  }
}

/** Lets the thumbnails that failed be loaded again. */
export function forgetFailures(track) {
  for (const image of track.querySelectorAll("img.failed")) {
    image.replaceWith(element("img", { alt: "", draggable: false }));
  }
}
