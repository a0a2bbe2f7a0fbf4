// The list of classes, and the dialog that renames, recolours, merges and deletes one.

import { byId, element, onSubmit, percent, setText, swatch } from "../dom.js";
import { on } from "../events.js";
import { icon } from "../icons.js";
import { postJson } from "../server/api.js";
import { item } from "../server/item.js";
import { setClasses, state } from "../server/state.js";
import { activeClass, CLASS_KEYS, findClass, selectClass } from "../settings.js";
import { attempt, notify } from "./notices.js";

// It covers most of an image, so a bright colour would drown the others.
const BACKGROUND_COLOR = "#4a5570";

const dialog = byId("class-dialog");
let listed = ""; // the classes in the list, as JSON
let edited = null; // the class in the dialog

export function startClasses() {
  on("state settings item", showClasses);
  onSubmit(byId("add-class"), () => attempt(addTyped));
  onSubmit(byId("class-form"), () => attempt(saveEdited, byId("class-error")));
  onSubmit(byId("merge-form"), () => attempt(mergeEdited, byId("class-error")));
  byId("delete-class").addEventListener("click", () => attempt(deleteEdited, byId("class-error")));
}

/** Gives the new class's value. */
export async function addClass(name) {
  const content = { name };
  if (name.trim().toLowerCase() === "background") content.color = BACKGROUND_COLOR;
  const answer = await changeClasses("classes", content);
  return answer.value;
}

async function changeClasses(path, content) {
  const answer = await postJson(path, content);
  setClasses(answer.classes);
  return answer;
}

function showClasses() {
  const list = byId("classes");
  const current = JSON.stringify([state.classes, state.removed_classes]);
  if (current !== listed) {
    list.replaceChildren(...state.classes.map(classRow));
    byId("removed-classes").replaceChildren(...state.removed_classes.map(removedRow));
    byId("removed").hidden = state.removed_classes.length === 0;
    listed = current;
  }
  const details = item?.details;
  for (const [index, entry] of state.classes.entries()) {
    const row = list.children[index];
    row.firstChild.setAttribute("aria-pressed", entry === activeClass());
    const pixels = details?.pixels[entry.value];
    setText(row.querySelector(".share"), pixels ? percent(pixels / (details.width * details.height)) : "");
  }
}

function classRow(entry, index) {
  const choose = element(
    "button",
    { type: "button", className: "choose", onclick: () => selectClass(entry.value) },
    swatch(entry.color),
    element("span", { className: "name", title: entry.name }, entry.name),
    element("span", { className: "share", title: "The share of this image that has this label" }),
  );
  if (index < CLASS_KEYS.length) choose.append(element("kbd", {}, CLASS_KEYS[index]));
  const edit = element("button", { type: "button", className: "quiet square" }, icon("edit"));
  edit.ariaLabel = `Edit ${entry.name}`;
  edit.title = "Rename, recolour, merge or delete";
  edit.addEventListener("click", () => openDialog(entry));
  return element("li", {}, choose, edit);
}

function removedRow(entry) {
  const button = element("button", { type: "button", onclick: () => restore(entry) }, "Restore");
  button.ariaLabel = `Restore ${entry.name}`;
  return element("li", {}, swatch(entry.color), element("span", { className: "name" }, entry.name), button);
}

function restore(entry) {
  attempt(() => changeClasses(`classes/${entry.value}/restore`));
}

async function addTyped() {
  const input = byId("new-class");
  selectClass(await addClass(input.value));
  input.value = "";
  input.blur();
}

function openDialog(entry) {
  edited = entry;
  byId("class-name").value = entry.name;
  byId("class-color").value = entry.color;
  byId("class-error").replaceChildren();
  const others = state.classes.filter((other) => other.value !== entry.value);
  byId("merge-target").replaceChildren(...others.map((other) => new Option(other.name, other.value)));
  byId("merge-form").hidden = others.length === 0;
  dialog.showModal();
  byId("class-name").select();
  byId("class-name").focus();
}

async function saveEdited() {
  // Only what was changed here is sent, so that another tab's change to the rest stands.
  const changes = {};
  if (byId("class-name").value !== edited.name) changes.name = byId("class-name").value;
  if (byId("class-color").value !== edited.color) changes.color = byId("class-color").value;
  await changeClasses(`classes/${edited.value}`, changes);
  dialog.close();
}

async function mergeEdited() {
  const into = Number(byId("merge-target").value);
  await changeClasses(`classes/${edited.value}/merge`, { into });
  selectClass(into);
  offerUndo(edited, `Merged “${edited.name}” into “${findClass(into).name}”.`);
}

async function deleteEdited() {
  await changeClasses(`classes/${edited.value}/delete`);
  offerUndo(edited, `Deleted “${edited.name}”.`);
}

function offerUndo(removed, text) {
  dialog.close();
  notify(text, { undo: () => restore(removed) });
}
