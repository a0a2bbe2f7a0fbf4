import { ApiError, pause } from "./api.js";

/** Runs `load` on request, one at a time. Requests that come meanwhile make one more run. */
export class Refresher {
  #load;
  #onError;
  #restMs;
  #running = false;
  #wanted = false;

  /** `restMs` is the least time between two runs. */
  constructor(load, { onError = () => {}, restMs = 0 } = {}) {
    this.#load = load;
    this.#onError = onError;
    this.#restMs = restMs;
  }

  async request() {
    this.#wanted = true;
    if (this.#running) return;
    this.#running = true;
    while (this.#wanted) {
      this.#wanted = false;
      try {
        await this.#load();
      } catch (error) {
        if (!(error instanceof ApiError)) reportError(error);
        this.#onError(error);
      }
      if (this.#restMs) await pause(this.#restMs);
    }
    this.#running = false;
  }
}
