// Ties the commands to the keyboard and to their buttons, and lists them.

import { holdSpace } from "./canvas/pointers.js";
import { COMMANDS } from "./commands.js";
import { byId, element } from "./dom.js";
import { on } from "./events.js";

const BY_NAME = Object.assign({}, ...Object.values(COMMANDS));
const TYPING = "input:not([type=range], [type=checkbox])";
const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
const GESTURES = [
  ["Pan", "Space and drag, or right-drag"],
  ["Zoom", "Wheel"],
  ["Both", "Two fingers"],
  ["Erase", "The pen's other end"],
];

export function startKeys() {
  document.addEventListener("keydown", onKeyDown);
  document.addEventListener("keyup", (event) => {
    if (event.key === " ") holdSpace(false);
  });
  // After a click the keys are the page's again, and Space does not press that button once more.
  document.addEventListener("click", (event) => {
    if (event.detail > 0) event.target.closest("button, [type=range]")?.blur();
  });
  for (const button of document.querySelectorAll("[data-command]")) {
    bindButton(button, BY_NAME[button.dataset.command]);
  }
  listKeys();
}

function bindButton(button, command) {
  button.title = `${command.label} (${keyName(command.keys[0])})`;
  if (!button.textContent) button.ariaLabel = command.label;
  button.addEventListener("click", () => command.run());
  on("state settings item image labels prediction queue sketch", () => {
    button.disabled = !isEnabled(command);
    if (command.pressed) button.setAttribute("aria-pressed", command.pressed());
  });
}

function isEnabled(command) {
  return command.enabled?.() ?? true;
}

function onKeyDown(event) {
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") event.target.blur();
  if (belongsToControl(event)) return;
  if (event.key === " ") {
    event.preventDefault();
    holdSpace(true);
    return;
  }
  const key = keyOf(event);
  const command = Object.values(BY_NAME).find((candidate) => candidate.keys.includes(key));
  if (!command) return;
  event.preventDefault();
  if (isEnabled(command) && (command.repeats || !event.repeat)) command.run(key);
}

function belongsToControl({ target, key }) {
  if (target.matches(TYPING)) return true;
  if (key.startsWith("Arrow")) return target.matches("input, select");
  return (key === " " || key === "Enter") && target.matches("button, a, summary, input, select");
}

/** The key as the commands spell it. Symbols go by what is typed, whatever it takes on the user's keyboard. */
function keyOf(event) {
  let key = event.key;
  // A letter of another alphabet counts as the Latin one in its place.
  if (/^\p{L}$/u.test(key) && /\W/.test(key)) key = event.code.replace("Key", "");
  const isLetter = /^[a-z]$/i.test(key);
  const isSymbol = key.length === 1 && !isLetter;
  if (event.altKey && !isSymbol) return null;
  if (isLetter) key = key.toUpperCase();
  if (event.shiftKey && !isSymbol) key = `Shift+${key}`;
  // Windows reports AltGr as Ctrl and Alt.
  if (event.metaKey || (event.ctrlKey && !event.altKey)) key = `Ctrl+${key}`;
  return key;
}

function keyName(key) {
  const name = key.replace(/Arrow\w+|Escape/, (word) => KEY_NAMES[word]);
  return navigator.userAgent.includes("Mac") ? name.replace("Ctrl+", "⌘") : name;
}

function listKeys() {
  for (const [title, commands] of Object.entries(COMMANDS)) {
    const rows = Object.values(commands).map(({ label, keys }) => [label, element("kbd", {}, summary(keys))]);
    addGroup(title, rows);
  }
  addGroup("Mouse, pen and touch", GESTURES);
}

function summary(keys) {
  if (keys.length > 4) return `${keys[0]} … ${keys.at(-1)}`;
  if (keys.length === 4) return keys[0].replace("ArrowLeft", "Arrows");
  return keyName(keys[0]);
}

function addGroup(title, rows) {
  const list = element("dl");
  for (const [label, how] of rows) list.append(element("dt", {}, label), element("dd", {}, how));
  byId("key-groups").append(element("section", {}, element("h3", {}, title), list));
}
