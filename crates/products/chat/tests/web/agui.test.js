// The official client verifies the order of events and their schemas, and warns of whatever it has to drop.
import assert from "node:assert/strict";
import test from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { serve } from "./server.js";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

test("@ag-ui/client completes tool-using, approved and stopped runs", { timeout: 300_000 }, async (t) => {
  const complaints = ["warn", "error"].map((level) => t.mock.method(console, level));
  const { url } = await serve(t);
  const agent = new HttpAgent({ url: `${url}/agui`, threadId: "t", initialState: { mode: "act" } });
  const say = async (content, subscriber) => {
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return (await agent.runAgent({}, subscriber)).newMessages;
  };

  const image = { type: "image", source: { type: "data", value: PNG, mimeType: "image/png" } };
  const saved = await say([image, { type: "text", text: "remember Milk: two litres" }]);
  assert.deepEqual(agent.messages.map((it) => it.role), ["user", "reasoning", "assistant", "tool", "assistant"]);
  assert.equal(saved[1].toolCalls[0].function.name, "save_note");
  assert.equal(JSON.parse(saved[1].toolCalls[0].function.arguments).text, "two litres");
  assert.deepEqual(saved.slice(2).map((it) => it.content), ["Saved “Milk”.", "Done."]);

  const found = await say("find litres");
  assert.deepEqual(found[2].content, [{ type: "text", text: "Milk: two litres" }, { ...image, metadata: { filename: "Milk" } }]);

  await say("forget Milk");
  const resume = [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload: { approved: true } }];
  const { newMessages } = await agent.runAgent({ resume });
  assert.deepEqual(newMessages.map((it) => it.content), ["Deleted “Milk”.", "Done."]);

  let outcome, stopping;
  const stop = { method: "POST", headers: { "content-type": "application/json" }, body: '{"type":"stop"}' };
  await say("count to 10000", {
    onTextMessageContentEvent: () => void (stopping ??= fetch(`${url}/threads/t/commands`, stop)),
    onRunFinishedEvent: ({ event }) => void (outcome = event.outcome.type),
  });
  assert.equal(outcome, "cancelled");
  assert.deepEqual(complaints.flatMap((it) => it.mock.calls.map((call) => call.arguments)), []);
});
