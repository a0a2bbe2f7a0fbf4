// Edits wait here, in order, until the server says that they are on disk.

import { emit } from "../events.js";
import { notify } from "../panels/notices.js";
import { answerTimeout, pause, postJson } from "./api.js";

const RETRY_MS = 1000;
const STORAGE_KEY = `unsaved edits ${location.pathname}`;
// These mean the same whatever else has happened to the image. An undo, say, would take back another tab's work.
const SHAPES = new Set(["brush", "erase", "polygon"]);

/** Each is {key, name, revision, id, edit}. `revision` is that of the labels which the user saw. */
export let unsaved = [];
/** Why the first edit could not be saved so far, or null. */
export let obstacle = null;
let sending = false;

export function startQueue() {
  window.addEventListener("beforeunload", (event) => {
    if (unsaved.length > 0) event.preventDefault();
  });
  try {
    unsaved = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? [];
  } catch {
    // The browser forbids storage, so it kept nothing.
  }
  queueChanged();
}

export function enqueue(item, edit) {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  unsaved.push({ key: item.key, name: item.details.name, revision: item.revision, id, edit });
  queueChanged();
}

export function discardUnsaved() {
  unsaved = [];
  obstacle = null;
  queueChanged();
}

function queueChanged() {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(unsaved));
  } catch {
    // Storage is full or forbidden. The browser still warns before a reload.
  }
  emit("queue");
  sendAll();
}

async function sendAll() {
  if (sending) return;
  sending = true;
  while (unsaved.length > 0) await send(unsaved[0]);
  sending = false;
}

async function send(entry) {
  const { key, revision, id, edit } = entry;
  let details;
  try {
    details = await postJson(`items/${key}/edits`, { revision, id, edit }, answerTimeout());
  } catch (error) {
    if (unsaved.includes(entry)) await handleFailure(entry, error);
    return;
  }
  for (const later of unsaved) {
    if (later.key === key) later.revision = details.revision;
  }
  emit("saved", { edit, details });
  remove(entry);
}

async function handleFailure(entry, error) {
  if (error.status === 0 || error.status === 403 || error.status >= 500) {
    obstacle = error;
    emit("queue");
    await pause(RETRY_MS);
    return;
  }
  const changedElsewhere = error.status === 409 && "revision" in error.body;
  if (changedElsewhere && SHAPES.has(entry.edit.kind)) {
    notify(`${entry.name} had changed elsewhere. Your stroke goes on top; undo takes it back.`);
    entry.revision = error.body.revision;
    return;
  }
  notify(`An edit to ${entry.name} was not made. ${error.message}`, { lasting: SHAPES.has(entry.edit.kind) });
  remove(entry);
  emit("refused", entry);
}

function remove(entry) {
  unsaved = unsaved.filter((other) => other !== entry);
  obstacle = null;
  queueChanged();
}
