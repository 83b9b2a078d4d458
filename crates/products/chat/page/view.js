// Draws AG-UI events. Text only ever becomes text nodes, never HTML.

export function el(tag, props, ...children) {
  const node = Object.assign(document.createElement(tag), props);
  node.append(...children);
  return node;
}

export const picture = ({ source }) => el("img", { src: `data:${source.mimeType};base64,${source.value}`, alt: "Image" });

const pieces = (content) => typeof content === "string" ? [content] : content.map((it) => it.text ?? picture(it));

/** Sets code and bold text apart. */
function styled(text) {
  return text.split(/(```[^`\n]*\n[^]*?```\n?|`[^`\n]+`|\*\*[^*\n]+\*\*)/).map((piece, index) => {
    if (index % 2 === 0) return piece;
    if (piece.startsWith("**")) return el("b", {}, piece.slice(2, -2));
    if (!piece.startsWith("```")) return el("code", {}, piece.slice(1, -1));
    return el("code", { className: "block" }, piece.slice(piece.indexOf("\n") + 1, piece.lastIndexOf("```")));
  });
}

/** Empties `log`, and returns a function for each type of event. */
export function view(log, { answer, reuse }) {
  const messages = new Map(), cards = new Map();
  const add = (className, ...children) => log.appendChild(el("div", { className }, ...children));
  const each = (selector, act) => log.querySelectorAll(selector).forEach(act);
  const mark = (card, state, words) => {
    card.dataset.state = state;
    card.querySelector("small").textContent = words;
    card.querySelector(".row")?.remove();
  };
  const unqueue = (text) => [...log.querySelectorAll(".queued")].find((it) => it.textContent === text)?.remove();
  const write = ({ messageId, delta }) => messages.get(messageId).append(delta);
  const undelivered = ({ text }) => {
    unqueue(text);
    add("remark", `Not delivered: ${text} `, el("button", { onclick: () => reuse(text) }, "Edit and send"));
  };
  const settle = () => {
    each(".queued", (it) => undelivered({ text: it.textContent }));
    each("[data-state=running]", (card) => mark(card, "failed", "Unfinished"));
  };
  const custom = {
    progress: ({ toolCallId, message }) => mark(cards.get(toolCallId), "running", `${message}…`),
    discard: ({ messageIds }) => messageIds.forEach((id) => messages.get(id).closest("#log > *").remove()),
    queued: ({ text }) => add("user queued", text),
    undelivered,
  };
  log.replaceChildren();

  return {
    RUN_STARTED({ input }) {
      each("[data-state=waiting]", (card) => mark(card, "running", "Running…"));
      input.messages.forEach((message) => add("user", ...pieces(message.content)));
    },
    RUN_FINISHED({ outcome }) {
      settle();
      if (outcome.type === "cancelled") add("remark", "Stopped.");
      for (const { id, toolCallId } of outcome.interrupts ?? []) {
        const choice = (words, payload, className = "") =>
          el("button", { className, onclick: () => answer(id, payload) }, words);
        mark(cards.get(toolCallId), "waiting", "Needs your approval");
        cards.get(toolCallId).append(el("div", { className: "row" },
          choice("Approve", { approved: true }, "primary"),
          choice("Deny", { approved: false }),
          choice("Always allow here", { approved: true, always: true })));
      }
    },
    RUN_ERROR({ message }) {
      settle();
      add("remark error", `Error: ${message}`);
    },
    TEXT_MESSAGE_START: ({ messageId, role }) => messages.set(messageId, add(role)),
    TEXT_MESSAGE_CONTENT: write,
    TEXT_MESSAGE_END({ messageId }) {
      const message = messages.get(messageId);
      if (message.className === "user") unqueue(message.textContent);
      else message.replaceChildren(...styled(message.textContent));
    },
    REASONING_MESSAGE_START({ messageId }) {
      messages.set(messageId, el("div"));
      add("reasoning", el("details", { open: true }, el("summary", {}, "Thinking"), messages.get(messageId)));
    },
    REASONING_MESSAGE_CONTENT: write,
    REASONING_MESSAGE_END: ({ messageId }) => messages.get(messageId).parentNode.open = false,
    TOOL_CALL_START({ toolCallId, toolCallName }) {
      if (cards.has(toolCallId)) return;
      cards.set(toolCallId, add("tool", el("header", {}, el("b", {}, toolCallName), el("small")), el("dl")));
      mark(cards.get(toolCallId), "running", "Running…");
    },
    // The server sends a call's input whole.
    TOOL_CALL_ARGS({ toolCallId, delta }) {
      const input = JSON.parse(delta);
      const rows = Object.entries(input instanceof Object ? input : { input }).flatMap(([name, value]) =>
        [el("dt", {}, name), el("dd", {}, typeof value === "string" ? value : JSON.stringify(value))]);
      cards.get(toolCallId).querySelector("dl").replaceChildren(...rows);
    },
    TOOL_CALL_RESULT({ toolCallId, content, metadata }) {
      mark(cards.get(toolCallId), ...(metadata.failed ? ["failed", "Failed"] : ["done", "Done"]));
      cards.get(toolCallId).append(el("div", { className: "result" }, ...pieces(content)));
    },
    CUSTOM: ({ name, value }) => custom[name]?.(value),
  };
}
