// The official client verifies the order of events and their schemas, and warns of whatever it has to drop.
import assert from "node:assert/strict";
import test from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { counted, headers, serve, until } from "./support.js";

async function connect(t) {
  const server = await serve(t);
  const agent = new HttpAgent({ url: `${server.url}/agui`, threadId: "t", headers });
  /** Resolves to the run's last event. */
  const run = async (parameters) => {
    let last;
    await agent.runAgent(parameters, { onEvent: ({ event }) => void (last = event) });
    return last;
  };
  const say = (content, parameters) => {
    agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return run(parameters);
  };
  const texts = () => agent.messages.map((it) => it.content);
  const counting = () => until(() => texts().at(-1).startsWith("1 2 3"));
  return { ...server, agent, run, say, texts, counting };
}

test("a reply streams with its reasoning, and the history is what the client built", async (t) => {
  const { agent, say, texts, get } = await connect(t);
  const end = await say("count 20");
  assert.deepEqual(texts(), ["count 20", "Counting.", counted(20)]);
  assert.deepEqual(agent.messages.map((it) => it.role), ["user", "reasoning", "assistant"]);
  assert(end.usage[0].totalTokens > 0);
  assert.deepEqual(await get("threads/t/messages"), agent.messages);
});

test("a call is approved with amended input, and another is denied", async (t) => {
  const { agent, run, say, texts } = await connect(t);
  const answer = (payload) => run({ resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload }] });
  await say("pay");
  await answer({ approved: true, editedArgs: { cents: 300 } });
  assert.match(texts().at(-1), /Paid 300 cents/);
  assert.deepEqual(agent.messages.flatMap((it) => it.toolCalls ?? []).map((it) => it.function.arguments), ['{"cents":300}']);
  await say("pay");
  await answer({ approved: false, reason: "too dear" });
  assert.match(texts().at(-1), /Not run.*too dear/);
});

test("the front end runs a tool that it declared", async (t) => {
  const { agent, run, say, texts } = await connect(t);
  const tools = [{ name: "pick_colour", description: "Asks the user.", parameters: { type: "object", properties: {} } }];
  const { outcome } = await say("call pick_colour", { tools });
  const [call] = agent.messages.at(-1).toolCalls;
  assert.deepEqual(outcome, { type: "success", pendingToolCallIds: [call.id] });
  agent.addMessage({ id: "answer", role: "tool", toolCallId: call.id, content: "teal" });
  await run({ tools });
  assert.deepEqual(texts().slice(2), ["teal", "The tool said: teal"]);
});

test("a client that lost its connection, and a new one, join the run", async (t) => {
  const { agent, url, run, say, texts, counting } = await connect(t);
  const lost = say("count 150");
  await counting();
  agent.abortRun();
  await lost;
  const other = new HttpAgent({ url: `${url}/agui`, threadId: "t", headers });
  const [end] = await Promise.all([run(), other.runAgent()]);
  assert.equal(end.outcome.type, "success");
  assert.deepEqual(texts(), ["count 150", "Counting.", counted(150)]);
  assert.deepEqual(other.messages, agent.messages);
});

test("a run is stopped by a command, and by the message after abortRun", async (t) => {
  const { agent, say, texts, counting, command } = await connect(t);
  const stopped = say("count 10000");
  await counting();
  await command({ type: "stop" });
  assert.equal((await stopped).outcome.type, "cancelled");

  const aborted = say("count 10000");
  await counting();
  agent.abortRun();
  await aborted;
  assert.equal((await say("Hello")).outcome.type, "success");
  assert.match(texts().at(-1), /Hello$/);
});

test("a failed attempt leaves the client's messages", async (t) => {
  const { say, texts } = await connect(t);
  await say("flaky");
  assert.deepEqual(texts(), ["flaky", "Message 1: flaky"]);
});
