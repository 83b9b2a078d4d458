// `AbstractChat` is the class behind `useChat`. It checks every chunk against its schema.
import assert from "node:assert/strict";
import test from "node:test";
import {
  AbstractChat, DefaultChatTransport, isToolUIPart, lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls, validateUIMessages,
} from "ai";
import { counted, headers, serve, until } from "./support.js";

/** What a framework's binding adds: somewhere to keep the messages. */
class Chat extends AbstractChat {
  constructor(url, { messages = [], body, ...options } = {}) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => state.messages = [...state.messages, message],
      popMessage: () => state.messages = state.messages.slice(0, -1),
      replaceMessage: (index, message) => state.messages = state.messages.with(index, structuredClone(message)),
      snapshot: (value) => structuredClone(value),
    };
    super({
      id: "t",
      state,
      transport: new DefaultChatTransport({ api: `${url}/chat`, headers, body }),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithApprovalResponses(chat) || lastAssistantMessageIsCompleteWithToolCalls(chat),
      onError: (error) => console.error(error),
      ...options,
    });
  }

  /** The text of each message. */
  get texts() {
    return this.messages.map(({ parts }) => parts.filter((it) => it.type === "text").map((it) => it.text).join("|"));
  }

  get call() {
    return this.lastMessage.parts.findLast(isToolUIPart);
  }

  says(pattern) {
    return until(() => pattern.test(this.texts.at(-1)));
  }

  async ends(pattern) {
    await this.says(pattern);
    await until(() => this.status === "ready");
  }
}

test("a reply streams with its reasoning and sources, and is regenerated and edited", async (t) => {
  const { url, get } = await serve(t);
  const chat = new Chat(url);
  await chat.sendMessage({ text: "count 20" });
  assert.deepEqual(chat.lastMessage.parts.map((it) => it.text), [undefined, "Counting.", counted(20)]);
  assert(chat.lastMessage.metadata.usage.totalTokens > 0);
  await chat.sendMessage({ text: "cite" });
  assert.equal(chat.lastMessage.parts.find((it) => it.type === "source-url").url, "https://example.com/");

  await chat.sendMessage({ text: "Hello", messageId: chat.messages[2].id });
  await chat.regenerate();
  assert.deepEqual(chat.texts, ["count 20", counted(20), "Hello", "Message 3: Hello"]);
  const stored = new Chat(url, { messages: await validateUIMessages({ messages: await get("chat/t/messages") }) });
  assert.deepEqual([stored.texts, stored.messages.map((it) => it.id)], [chat.texts, chat.messages.map((it) => it.id)]);
});

test("a call is approved with amended input, and another is denied after a reload", async (t) => {
  const { url, get } = await serve(t);
  const chat = new Chat(url, { onToolCall: () => assert.fail("the server runs this tool") });
  await chat.sendMessage({ text: "pay" });
  const { id } = chat.call.approval;
  await chat.addToolApprovalResponse({ id, approved: true, options: { body: { editedArgs: { [id]: { cents: 300 } } } } });
  await chat.ends(/^Paying\.\|The tool said: .*Paid 300 cents/s);
  assert.deepEqual([chat.messages.length, chat.call.state, chat.call.input], [2, "output-available", { cents: 300 }]);

  await chat.sendMessage({ text: "pay" });
  const reloaded = new Chat(url, { messages: await validateUIMessages({ messages: await get("chat/t/messages") }) });
  await reloaded.addToolApprovalResponse({ id: reloaded.call.approval.id, approved: false, reason: "too dear" });
  await reloaded.ends(/Not run.*too dear/);
  assert.equal(reloaded.call.state, "output-denied");
  await validateUIMessages({ messages: await get("chat/t/messages") });
});

test("the front end runs a tool of the agent's and one that it declared", async (t) => {
  const { url } = await serve(t);
  const outputs = { locate: { city: "Oslo" }, pick_colour: "teal" }, called = [];
  const chat = new Chat(url, {
    body: { tools: { pick_colour: { description: "Asks the user.", parameters: { type: "object" } } } },
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      called.push(toolName);
      chat.addToolOutput({ tool: toolName, toolCallId, output: outputs[toolName] });
    },
  });
  await chat.sendMessage({ text: "call locate" });
  await chat.ends(/The tool said: {"city":"Oslo"}/);
  assert.deepEqual(chat.call.output, outputs.locate);
  await chat.sendMessage({ text: "call pick_colour" });
  await chat.ends(/The tool said: teal/);
  assert.deepEqual([called, chat.messages.length], [["locate", "pick_colour"], 4]);
});

test("a client that lost its connection, and a reloaded one, resume the reply", async (t) => {
  const { url, get } = await serve(t);
  const chat = new Chat(url);
  chat.sendMessage({ text: "count 150" });
  await chat.says(/^1 2 3/);
  await chat.stop();
  const reloaded = new Chat(url, { messages: await get("chat/t/messages") });
  await Promise.all([chat.resumeStream(), reloaded.resumeStream()]);
  assert.deepEqual([chat.texts, reloaded.texts], Array(2).fill(["count 150", counted(150)]));
  await chat.resumeStream();
  assert.deepEqual([chat.status, chat.messages.length], ["ready", 2]);
});

test("a run is steered and stopped by commands, and stopped by the message after stop", async (t) => {
  const { url, command } = await serve(t);
  const chat = new Chat(url);
  const stopped = chat.sendMessage({ text: "count 100" });
  await chat.says(/^1 2 3/);
  await command({ type: "steer", text: "count 10000" });
  await chat.says(/100 \|1 2 3/);
  await command({ type: "stop" });
  await stopped;
  assert.equal(chat.lastMessage.parts.find((it) => it.type === "steering-message").parts[0].text, "count 10000");

  chat.sendMessage({ text: "count 10000" });
  await until(() => chat.messages.length === 4 && chat.texts[3].startsWith("1 2 3"));
  await chat.stop();
  await chat.sendMessage({ text: "Hello" });
  assert.match(chat.texts.at(-1), /^Message \d+: Hello$/);
});

test("a failed attempt is withdrawn, and its retry is told to onData", async (t) => {
  const data = [];
  const chat = new Chat((await serve(t)).url, { onData: (part) => data.push([part.type, part.data.code]) });
  await chat.sendMessage({ text: "flaky" });
  assert.deepEqual([chat.texts, data], [["flaky", "Message 1: flaky"], [["data-retry", "overloaded"]]]);
});
