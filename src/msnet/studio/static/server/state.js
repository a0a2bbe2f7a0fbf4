// Follows the server's state through a long poll, which also tells when the server is lost.

import { emit } from "../events.js";
import { answerTimeout, getJson, pause } from "./api.js";

const RETRY_MS = 1000;

export let state = null;
export let connection = "connected"; // or "lost", or "refused" where the token is no longer right

export async function firstState() {
  while (!state) state = await poll();
  setConnection("connected");
}

export async function watchState() {
  emit("state", { itemsChanged: true, resumed: false });
  for (;;) {
    // A browser shares six connections among all its tabs, so one that is out of sight holds none.
    if (document.hidden) await nextVisibilityChange();
    const next = await poll();
    if (next) receive(next);
  }
}

/** Takes the classes from the answer to a change, ahead of the poll. */
export function setClasses(classes) {
  state = { ...state, classes };
  emit("state", { itemsChanged: false, resumed: false });
}

/** The next state; null if the server is lost, or the tab goes out of sight. */
async function poll() {
  let path = "state";
  if (state && connection === "connected") {
    path += `?${new URLSearchParams({ after: state.version, session: state.session })}`;
  }
  const hidden = new AbortController();
  const stop = () => hidden.abort();
  document.addEventListener("visibilitychange", stop);
  try {
    return await getJson(path, AbortSignal.any([hidden.signal, answerTimeout()]));
  } catch (error) {
    if (hidden.signal.aborted) return null;
    setConnection(error.status === 403 ? "refused" : "lost");
    await pause(RETRY_MS);
    return null;
  } finally {
    document.removeEventListener("visibilitychange", stop);
  }
}

function receive(next) {
  // After a break or a restart, whatever the page holds may be out of date.
  const resumed = connection !== "connected" || next.session !== state.session;
  const itemsChanged = resumed || next.items_version !== state.items_version;
  state = next;
  setConnection("connected");
  emit("state", { itemsChanged, resumed });
}

function setConnection(next) {
  if (next === connection) return;
  connection = next;
  emit("connection");
}

function nextVisibilityChange() {
  return new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}
