// Short messages over the image.

import { byId, element } from "../dom.js";
import { icon } from "../icons.js";

const SHOWN_MS = 7000;
const MOST_SHOWN = 3;

/** A `lasting` notice stays until it is closed. `undo` adds a button that calls it. */
export function notify(text, { lasting = false, undo = null } = {}) {
  const notices = byId("notices");
  const notice = element("div", { className: "notice" }, element("p", {}, text));
  if (undo) notice.append(element("button", { type: "button", onclick: undo }, "Undo"));
  const close = { type: "button", className: "quiet square", ariaLabel: "Close" };
  notice.append(element("button", close, icon("close")));
  notice.addEventListener("click", (event) => {
    if (event.target.closest("button")) notice.remove();
  });
  for (const other of [...notices.children]) {
    if (other.firstChild.textContent === text) other.remove();
  }
  notices.append(notice);
  if (notices.children.length > MOST_SHOWN) notices.firstChild.remove();
  if (!lasting) setTimeout(() => notice.remove(), SHOWN_MS);
}

/** Runs a request that the user asked for, and tells them if it fails: in `place`, or else in a notice. */
export async function attempt(action, place = null) {
  place?.replaceChildren();
  try {
    await action();
  } catch (error) {
    if (place) place.textContent = error.message;
    else notify(error.message);
  }
}
