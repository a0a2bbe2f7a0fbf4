// Builds elements. Nothing here or elsewhere parses HTML, so users' names can only ever be text.

export function byId(id) {
  return document.getElementById(id);
}

/** A new element with the given properties. Children are elements or plain text. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Leaves unchanged text alone, so that a selection survives and a screen reader does not repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function swatch(color) {
  const node = element("span", { className: "swatch" });
  node.style.background = color;
  return node;
}

export function counted(count, noun) {
  const ending = count === 1 ? "" : "s";
  return `${count.toLocaleString("en")} ${noun}${ending}`;
}

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  const digits = share > 0 && share < 0.1 ? 1 : 0;
  return `${(100 * share).toFixed(digits)}%`;
}

export function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

/** Handles a form in the page, in place of the browser's own submission. */
export function onSubmit(form, listener) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    listener();
  });
}
