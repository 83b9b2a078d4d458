// Draws a conversation from its AG-UI events.
import { Card } from "./calls.js";
import { addToDraft } from "./composer.js";
import { figure } from "./content.js";
import { $, attempt, button, el } from "./dom.js";
import { NEW_TAB, markdown } from "./markdown.js";
import { promptNode } from "./prompt.js";
import { cause, spending } from "./words.js";

/** A reply that streams is parsed again at most this often. */
const REDRAW_MS = 60;

/** Empties `log`, and returns the function that draws each event in it. */
export function transcript(log, conversation) {
  /** By id, as `{ node, body, text }`: the child of `log`, the element that shows the text, and its source. */
  const messages = new Map();
  const cards = new Map(), stale = new Set();
  /** The nodes of the prompts that the session has had, some of which may have been rewound since. */
  const prompts = [];
  let lastPrompt, sources;

  const add = (className, ...children) => log.appendChild(el("div", { className }, ...children));
  const all = (selector) => [...log.querySelectorAll(selector)];
  const unqueue = (text) => all(".queued").find((it) => it.textContent === text)?.remove();
  const cardsThatAre = (state) => [...cards.values()].filter((card) => card.state === state);

  function redraw() {
    for (const { node, body, text } of stale) body.replaceChildren(node.matches(".user") ? text : markdown(text));
    stale.clear();
  }

  function write({ messageId, delta }) {
    messages.get(messageId).text += delta;
    if (!stale.size) setTimeout(redraw, REDRAW_MS);
    stale.add(messages.get(messageId));
  }

  function cite({ url, title, quote }) {
    sources ??= add("sources", "Sources", el("ol")).lastChild;
    const name = title ?? url ?? "Untitled", isLink = /^https?:\/\//i.test(url ?? "");
    if ([...sources.children].some((it) => it.dataset.source === (url ?? name))) return;
    const item = el("li", { title: quote ?? "" }, isLink ? el("a", { href: url, ...NEW_TAB }, name) : name);
    sources.appendChild(item).dataset.source = url ?? name;
  }

  function undelivered({ text, messageId }) {
    if (messageId) prompts.pop();
    unqueue(text);
    const reuse = button("Edit and send", () => {
      addToDraft(text);
      reuse.remove();
    });
    add("remark", `Not delivered: ${text} `, reuse);
  }

  function removeFrom(node) {
    while (node?.isConnected) log.lastChild.remove();
  }

  function endRun(event) {
    redraw();
    cardsThatAre("running").forEach((card) => card.mark("failed", "Unfinished"));
    if (spending(event)) add("spending", spending(event));
  }

  const custom = {
    citation: cite,
    file: (file) => add("assistant", figure(file)),
    progress: ({ toolCallId, message }) => cards.get(toolCallId)?.mark("running", `${message}…`),
    queued: ({ text }) => add("user queued", text),
    undelivered,
    rewound: ({ kept }) => removeFrom(prompts.filter((it) => it.isConnected)[kept]),
    discard({ messageIds }) {
      messageIds.forEach((id) => messages.get(id)?.node.remove());
      sources?.parentNode.remove();
      sources = null;
    },
  };

  const draw = {
    RUN_STARTED({ input }) {
      all(".retry").forEach((it) => it.remove());
      cardsThatAre("waiting").forEach((card) => card.mark("running", "Running…"));
      if (input.forwardedProps?.rewind) removeFrom(messages.get(input.forwardedProps.rewind)?.node);
      for (const message of input.messages) {
        const node = promptNode(message, (...edited) => conversation.edit(message.id, ...edited));
        messages.set(message.id, { node: log.appendChild(node) });
        lastPrompt = message;
      }
      if (input.messages.length) prompts.push(log.lastChild);
    },
    RUN_FINISHED(event) {
      for (const { id, toolCallId } of event.outcome.interrupts ?? []) {
        cards.get(toolCallId).ask((payload) => conversation.answer(id, payload));
      }
      if (event.outcome.type === "cancelled") add("remark", "Stopped.");
      endRun(event);
    },
    RUN_ERROR(event) {
      const retry = () => {
        $("text").focus();
        attempt(() => conversation.retry(lastPrompt));
      };
      const remark = add("remark error", `${cause(event.code) ?? `The reply failed: ${event.message}.`} `);
      remark.append(button("Retry", retry, { className: "retry" }));
      if (cause(event.code)) remark.append(el("details", {}, el("summary", {}, "Details"), withoutMarkup(event.message)));
      endRun(event);
    },
    STEP_STARTED: () => sources = null,
    TEXT_MESSAGE_START({ messageId, role, metadata }) {
      const node = add(role);
      if (metadata?.prompt) prompts.push(node);
      messages.set(messageId, { node, body: node, text: "" });
      if (sources) log.append(sources.parentNode);
    },
    TEXT_MESSAGE_CONTENT: write,
    TEXT_MESSAGE_END({ messageId }) {
      const { node, text } = messages.get(messageId);
      if (node.matches(".user")) unqueue(text);
    },
    REASONING_MESSAGE_START({ messageId }) {
      const body = el("div");
      const node = add("reasoning", el("details", { open: true }, el("summary", {}, "Thinking"), body));
      messages.set(messageId, { node, body, text: "" });
    },
    REASONING_MESSAGE_CONTENT: write,
    REASONING_MESSAGE_END: ({ messageId }) => messages.get(messageId).body.parentNode.open = false,
    TOOL_CALL_START({ toolCallId, toolCallName }) {
      if (cards.has(toolCallId)) return;
      cards.set(toolCallId, new Card(toolCallName));
      log.append(cards.get(toolCallId).node);
    },
    // The server sends a call's input whole.
    TOOL_CALL_ARGS: ({ toolCallId, delta }) => cards.get(toolCallId).showInput(JSON.parse(delta)),
    TOOL_CALL_RESULT: ({ toolCallId, content, metadata }) => cards.get(toolCallId)?.showResult(content, metadata),
    CUSTOM: ({ name, value }) => custom[name]?.(value),
  };

  log.replaceChildren();
  return (event) => draw[event.type]?.(event);
}

/** A proxy in front of the model may answer with a whole page. */
const withoutMarkup = (message) => message.replace(/<(!doctype|html|head|body)\b[^]*/i, "an error page");
