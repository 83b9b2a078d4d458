// The line that says what a run is waiting for.
import { cause } from "./words.js";

/** A silence that is shorter needs no explanation. */
const PATIENCE_S = 4;

const secondsSince = (time) => Math.floor((Date.now() - time) / 1000);

export class Activity {
  #heardAt = Date.now();
  #retry = null;
  #awaitsModel = false;

  note({ type, name, value }) {
    this.#heardAt = Date.now();
    if (name === "retry") this.#retry = value;
    else if (type !== "CUSTOM" && type !== "STATE_SNAPSHOT") this.#retry = null;
    if (type === "STEP_STARTED") this.#awaitsModel = true;
    if (type === "TOOL_CALL_START" || type === "RUN_STARTED") this.#awaitsModel = false;
  }

  describe() {
    const silence = secondsSince(this.#heardAt);
    if (this.#retry) {
      const left = Math.ceil(this.#retry.waitMs / 1000) - silence;
      return `${cause(this.#retry.code) ?? "The model failed."} Trying again${left > 0 ? ` in ${left} s.` : "…"}`;
    }
    if (silence < PATIENCE_S) return "Working…";
    return this.#awaitsModel ? `Waiting for the model: nothing for ${silence} s.` : `Still working after ${silence} s.`;
  }
}
