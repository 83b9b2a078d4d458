// The cards that show tool calls.
import { drawContent } from "./content.js";
import { $, attempt, button, el } from "./dom.js";

/** New buttons may appear under a pointer that is still clicking, so they start disabled. */
const ARMING_MS = 700;

export class Card {
  #status = el("small");
  #input = el("dl");
  #choices = el("div", { className: "row" });

  constructor(name) {
    this.node = el("div", { className: "tool" }, el("header", {}, el("b", {}, name), this.#status), this.#input, this.#choices);
    this.mark("running", "Running…");
  }

  get state() {
    return this.node.dataset.state;
  }

  mark(state, words) {
    this.node.dataset.state = state;
    this.#status.textContent = words;
    this.#choices.replaceChildren();
  }

  showInput(input) {
    const rows = Object.entries(input instanceof Object ? input : { input }).flatMap(([name, value]) =>
      [el("dt", {}, name), el("dd", {}, typeof value === "string" ? value : JSON.stringify(value))]);
    this.#input.replaceChildren(...rows);
  }

  /** Offers the choices, and calls `answer` with the payload of the one that is taken. */
  ask(answer) {
    const enable = (enabled) => buttons.forEach((it) => it.disabled = !enabled);
    const choice = (words, payload, className = "") => button(words, () => {
      $("text").focus();
      attempt(async () => {
        enable(false);
        await answer(payload).catch((error) => {
          enable(true);
          throw error;
        });
      });
    }, { className, disabled: true });
    const buttons = [
      choice("Approve", { approved: true }, "primary"),
      choice("Deny", { approved: false }),
      choice("Always allow here", { approved: true, always: true }),
    ];
    this.mark("waiting", "Needs your approval");
    this.#choices.append(...buttons);
    setTimeout(enable, ARMING_MS, true);
  }

  showResult(content, { failed, denied }) {
    if (denied) return this.mark("denied", "Denied");
    this.mark(...failed ? ["failed", "Failed"] : ["done", "Done"]);
    this.node.append(el("div", { className: "result" }, ...drawContent(content)));
  }
}
