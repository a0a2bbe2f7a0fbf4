// Line icons on a 24 x 24 grid.

const SVG = "http://www.w3.org/2000/svg";

const PATHS = {
  brush:
    "M20.5 3.5c-3 1-8 5.5-10.5 9l2 2c3.5-2.5 7.5-8 8.5-11zM8.5 15c-2 0-3 1.3-3.2 2.8-.2 1.3-.8 2-1.8 2.4 4 1 7.5-.2 7.3-3.1z",
  eraser:
    "M9 20l-5.3-5.3a1.5 1.5 0 0 1 0-2.1l8.4-8.4a1.5 1.5 0 0 1 2.1 0l5.6 5.6a1.5 1.5 0 0 1 0 2.1L11.7 20M8 8.5l7.5 7.5M9 20h11",
  polygon:
    "M6.5 7.2l9-2.4M18 6.3l1.7 8.4M18.3 17.3l-8.6 2.4M7.3 18.2L5.2 9.6M3 6h3.5v3.5H3zM15.5 2.8H19v3.5h-3.5zM18.3 14.8h3.5v3.5h-3.5zM6.2 18.2h3.5v3.5H6.2z",
  region: "M11 11l10 3.8-4.3 1.9-1.9 4.3zM9 18c-3.5-.5-6-3-6-6.5C3 6 6.5 3 11 3c3.8 0 6.5 2.3 7 6",
  hand: "M8 13V6a1.5 1.5 0 0 1 3 0v5V4.5a1.5 1.5 0 0 1 3 0V11V6a1.5 1.5 0 0 1 3 0v6V9a1.5 1.5 0 0 1 3 0v5c0 4.5-2.5 7-6.5 7-3 0-4.5-1.2-6-3.5L4.3 13a1.4 1.4 0 0 1 2.2-1.7z",
  undo: "M8.5 5L4 9.5 8.5 14M4 9.5h10.5a5 5 0 0 1 0 10H10",
  redo: "M15.5 5L20 9.5 15.5 14M20 9.5H9.5a5 5 0 0 0 0 10H14",
  "zoom-in": "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0zM15.3 15.3L20.5 20.5M8 10.5h5M10.5 8v5",
  "zoom-out": "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0zM15.3 15.3L20.5 20.5M8 10.5h5",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  eye: "M2.5 12C5 7.5 8 5.5 12 5.5s7 2 9.5 6.5c-2.5 4.5-5.5 6.5-9.5 6.5S5 16.5 2.5 12zM15 12a3 3 0 1 1-6 0 3 3 0 0 1 6 0z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  "check-all": "M2.5 12.5L7 17l9.5-9.5M12.5 16.5l.5.5 9-9.5",
  next: "M4.5 12h15M13.5 6l6 6-6 6",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  edit: "M4 20l1-4.5L16 4.5 19.5 8 8.5 19zM13.5 7l3.5 3.5",
  keyboard: "M3 6h18v12H3zM7 10h.01M10.3 10h.01M13.7 10h.01M17 10h.01M8 14.3h8",
  star: "M12 3l2.3 6.7L21 12l-6.7 2.3L12 21l-2.3-6.7L3 12l6.7-2.3z",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.01",
  play: "M7 4.5v15L19 12z",
  stop: "M6.5 6.5h11v11h-11z",
  copy: "M9 9h11v11H9zM5.5 15H4V4h11v1.5",
  download: "M12 4v11M7 10.5l5 5 5-5M5 20h14",
  report: "M6 3h8l4 4v14H6zM9.5 17v-3M12 17v-6M14.5 17v-4",
};

export function icon(name) {
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("d", PATHS[name]);
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.append(path);
  return svg;
}

/** Gives its icon to each element under `root` that names one in `data-icon`. */
export function addIcons(root) {
  for (const node of root.querySelectorAll("[data-icon]")) {
    node.prepend(icon(node.dataset.icon));
  }
}
