// Contrast and the choice of bands. They change what is shown, never what the model sees.

import { byId, setText } from "../dom.js";
import { on } from "../events.js";
import { display, item } from "../server/item.js";

const AS_STORED = { low: 0, high: 100, gamma: 1 };
const STRETCHED = { low: 1, high: 99, gamma: 1 };

const bandSelects = [...document.querySelectorAll("select.band")];
let offered = false;

export function startContrast() {
  for (const name of Object.keys(AS_STORED)) {
    byId(name).addEventListener("input", (event) => {
      apply({ levels: { ...levels(), [name]: event.target.valueAsNumber } });
    });
  }
  byId("bands").addEventListener("change", () => {
    const chosen = bandSelects.slice(0, Number(byId("band-mode").value));
    apply({ bands: chosen.map((select) => Number(select.value)), bandCount: item.details.bands });
  });
  byId("reset-contrast").addEventListener("click", () => apply({ levels: null, bands: null }));
  on("image", showControls);
}

function apply(changes) {
  if (!item?.details) return;
  Object.assign(display, changes);
  item.reloadImage();
  showControls();
}

function levels() {
  if (display.levels) return display.levels;
  return item?.details?.dtype === "uint8" ? AS_STORED : STRETCHED;
}

function showControls() {
  for (const [name, value] of Object.entries(levels())) {
    byId(name).value = value;
    setText(byId(`${name}-text`), name === "gamma" ? value.toFixed(2) : `${value}%`);
  }
  showBands(item.details);
  if (item.details.adjustable && !offered) {
    byId("contrast").open = true;
    offered = true;
  }
}

function showBands(details) {
  let bands = details.default_bands;
  if (display.bands && display.bandCount === details.bands) bands = display.bands;
  byId("bands").hidden = details.bands === 1;
  byId("band-mode").value = bands.length;
  setText(byId("first-band-name"), bands.length === 1 ? "Band" : "Red");
  for (const [channel, select] of bandSelects.entries()) {
    if (select.length !== details.bands) {
      select.replaceChildren();
      for (let band = 0; band < details.bands; band++) select.add(new Option(band + 1, band));
    }
    select.value = bands[channel] ?? Math.min(channel, details.bands - 1);
    select.parentElement.hidden = channel >= bands.length;
  }
}
