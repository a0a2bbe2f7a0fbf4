// The open item: its picture, labels and prediction, kept in step with the server.

import { emit, on } from "../events.js";
import { notify } from "../panels/notices.js";
import { getBitmap, getJson, getPlanes } from "./api.js";
import { enqueue, unsaved } from "./queue.js";
import { Refresher } from "./refresher.js";
import { state } from "./state.js";

export let item = null;
/** Contrast and bands, which carry over from one item to the next. */
export const display = { levels: null, bands: null, bandCount: 0 };

class Item {
  details = null;
  image = null;
  labels = null;
  prediction = null;
  error = null;
  /** The newest revision that the user has seen or made. */
  revision = -1;
  /** Whether a prediction is on its way. */
  predicting = false;

  #closed = new AbortController();
  #savedEdits = []; // on disk, but not yet in `labels`
  #modelVersion = -1; // of the last answer about a prediction
  #edited = false; // since the last request for a prediction
  #beforeEdits = null; // the prediction that was on the screen when the user began to edit
  #details = this.#refresher(() => this.#loadDetails());
  #image = this.#refresher(() => this.#loadImage());
  #labels = this.#refresher(() => this.#loadLabels());
  #prediction = this.#refresher(() => this.#loadPrediction());

  constructor(key, reason) {
    this.key = key;
    this.reason = reason;
    this.#details.request();
  }

  get ready() {
    return this.image !== null && this.labels !== null;
  }

  close() {
    this.#closed.abort();
    this.image?.close();
  }

  edit(edit) {
    if (!this.ready) return;
    this.#beforeEdits ??= this.prediction;
    enqueue(this, edit);
  }

  /** The edits that `labels` does not show yet, oldest first. */
  pendingEdits() {
    return [...this.#savedEdits, ...this.#unsaved()].map((entry) => entry.edit);
  }

  reloadImage() {
    if (this.details) this.#image.request();
  }

  /** Asks for everything again. A restarted server counts its models afresh. */
  reload() {
    this.error = null;
    this.#modelVersion = -1;
    this.#details.request();
  }

  followState({ itemsChanged, resumed }) {
    if (resumed) {
      this.reload();
      return;
    }
    if (itemsChanged && !this.error) this.#details.request();
    this.#prediction.request();
  }

  followSaved({ edit, details }) {
    this.details = details;
    this.revision = details.revision;
    this.#savedEdits.push({ edit, revision: details.revision });
    this.#edited = true;
    this.#prediction.request();
    this.#labels.request();
    emit("item");
  }

  #refresher(load) {
    return new Refresher(load, { onError: (error) => this.#fail(error) });
  }

  #fail(error) {
    if (this.#closed.signal.aborted) return;
    if (!this.ready) {
      this.error = error.message;
      emit("item");
    } else if (error.status !== 0) {
      notify(error.message);
    }
  }

  async #loadDetails() {
    const known = this.revision;
    const details = await getJson(`items/${this.key}`, this.#closed.signal);
    if (details.revision < this.revision) {
      if (this.revision !== known) return; // an edit was saved meanwhile
      this.revision = details.revision; // a restarted server knows only the times of the masks
    }
    this.details = details;
    if (!this.image) this.#image.request();
    this.#labels.request();
    emit("item");
  }

  async #loadImage() {
    const path = `items/${this.key}/image?${displayQuery(this.details)}`;
    const image = await getBitmap(path, this.#closed.signal);
    this.image?.close();
    this.image = image;
    emit("image");
    this.#prediction.request();
  }

  async #loadLabels() {
    if (this.labels?.revision !== this.details.revision) {
      this.labels = await getPlanes(`items/${this.key}/labels`, ["drawn", "accepted"], this.#closed.signal);
      this.revision = Math.max(this.revision, this.labels.revision);
      emit("labels");
    }
    this.#savedEdits = this.#savedEdits.filter((entry) => entry.revision > this.labels.revision);
    emit("queue");
    this.#prediction.request();
  }

  async #loadPrediction() {
    const afterEdit = this.#edited;
    if (!this.ready || !(afterEdit || this.#isPredictionStale())) return;
    const revision = this.revision;
    this.#edited = false;
    this.#modelVersion = state.model.version;
    this.#setPredicting(true);
    try {
      const path = `items/${this.key}/prediction`;
      const prediction = await getPlanes(path, ["classes", "uncertainty"], this.#closed.signal);
      if (prediction) {
        prediction.revision = revision;
        this.#modelVersion = Math.max(this.#modelVersion, prediction.model_version);
      }
      this.prediction = prediction;
      emit("prediction", { changed: afterEdit ? this.#takeChange() : null });
    } finally {
      this.#setPredicting(false);
    }
  }

  #isPredictionStale() {
    // The answer to an edit that is on its way will ask for a prediction anyway.
    if (this.prediction && this.#unsaved().length > 0) return false;
    return this.#modelVersion < state.model.version;
  }

  #unsaved() {
    return unsaved.filter((entry) => entry.key === this.key);
  }

  /** The share of pixels that the last edits changed; null while more edits are under way. */
  #takeChange() {
    if (this.#edited || this.#unsaved().length > 0) return null;
    const before = this.#beforeEdits?.classes;
    const after = this.prediction?.classes;
    this.#beforeEdits = null;
    if (!before || before.length !== after?.length) return null;
    let changed = 0;
    for (let at = 0; at < after.length; at++) {
      if (before[at] !== after[at]) changed++;
    }
    return changed / after.length;
  }

  #setPredicting(predicting) {
    this.predicting = predicting;
    emit("item");
  }
}

export function displayQuery(details) {
  const query = new URLSearchParams(display.levels ?? {});
  if (display.bands && display.bandCount === details.bands) query.set("bands", display.bands.join(","));
  return query;
}

/** Opens an item, and notes it in the address, so that a reload stays there and Back goes back. */
export function openItem(key, reason = "") {
  if (key === item?.key && !item.error) return;
  if (!item) history.replaceState(null, "", `#${key}`);
  if (key !== keyInAddress()) history.pushState(null, "", `#${key}`);
  item?.close();
  item = new Item(key, reason);
  emit("item", { opened: true });
}

function keyInAddress() {
  const key = location.hash.slice(1);
  return /^[\w~%-][\w.~%-]*$/.test(key) ? key : null;
}

export function startItems() {
  on("state", (changes) => {
    if (item) item.followState(changes);
    else if (state.start) openItem(keyInAddress() ?? state.start);
  });
  on("saved", (saved) => {
    if (saved.details.key === item?.key) item.followSaved(saved);
  });
  on("refused", (entry) => {
    if (entry.key === item?.key) item.reload();
  });
  window.addEventListener("popstate", () => {
    if (keyInAddress()) openItem(keyInAddress());
  });
}
