// An editor on the official SDK, which checks each message against the protocol's schema. `editors.rs` runs it.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";

const acp = await import(createRequire(`${process.env.SDK}/`).resolve("@agentclientprotocol/sdk"));
const place = { cwd: process.cwd(), mcpServers: [] };
let sessionId, updates, onUpdate, onPermission;

async function withAgent(work) {
  // The agent starts elsewhere, so that it must take its workspace from the editor.
  const child = spawn(process.env.PROGRAM, ["--acp"], { cwd: "..", stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  updates = [];
  await acp
    .client({ name: "test" })
    .onRequest("session/request_permission", ({ params }) => onPermission(params))
    .onNotification("session/update", ({ params }) => {
      updates.push(params.update);
      return onUpdate?.(params.update);
    })
    .connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (agent) => {
      const { agentCapabilities } = await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION });
      assert.equal(agentCapabilities.loadSession, true);
      await work(agent);
    });
  child.stdin.end();
  assert.deepEqual(await exited, [0, null]);
}

async function prompt(agent, text, ...more) {
  updates = [];
  return (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...more] })).stopReason;
}

const all = (kind) => updates.filter((update) => update.sessionUpdate === kind);
const texts = (kind) => all(kind).map((update) => update.content.text);
const ends = () => all("tool_call_update").map((it) => it.status).filter((it) => it && it !== "in_progress");

await withAgent(async (agent) => {
  const cancel = () => agent.notify("session/cancel", { sessionId });
  const session = await agent.request("session/new", place);
  sessionId = session.sessionId;
  assert.equal(session.modes.currentModeId, "ask");

  // A prompt.
  await assert.rejects(prompt(agent, " "), /the prompt is empty/);
  const attached = { type: "resource", resource: { uri: "file:///notes", text: "Attached text." } };
  assert.equal(await prompt(agent, "Hi.", attached), "end_turn");
  assert.equal(texts("agent_message_chunk").join(""), "Hello.");
  assert.ok(all("usage_update")[0].cost.amount > 0);

  // An edit is allowed, and a command is rejected.
  const asked = [];
  onPermission = ({ toolCall, options }) => {
    asked.push(toolCall);
    const kind = toolCall.kind === "edit" ? "allow_once" : "reject_once";
    return { outcome: { outcome: "selected", optionId: options.find((it) => it.kind === kind).optionId } };
  };
  assert.equal(await prompt(agent, "Edit."), "end_turn");
  assert.deepEqual(asked[0].content, [{ type: "diff", path: `${place.cwd}/file`, oldText: "old\n", newText: "new\n" }]);
  assert.equal(asked[1].title, "bash: touch rejected");
  assert.deepEqual(ends(), ["completed", "failed"]);

  // A cancel while a permission is asked for, and while a command runs.
  onPermission = () => cancel().then(() => ({ outcome: { outcome: "cancelled" } }));
  assert.equal(await prompt(agent, "Write."), "cancelled");
  await agent.request("session/set_mode", { sessionId, modeId: "auto" });
  onUpdate = (update) => update.content?.[0]?.content.text.includes("running") && !update.status && cancel();
  assert.equal(await prompt(agent, "Run."), "cancelled");
  assert.deepEqual(ends(), ["failed"]);
  assert.equal(spawnSync("flock", ["--timeout", "20", "alive", "true"]).status, 0);

  // A stricter mode stops a turn.
  onUpdate = (update) => {
    if (update.content?.text) agent.request("session/set_mode", { sessionId, modeId: "plan" });
  };
  assert.equal(await prompt(agent, "Think."), "cancelled");
  onUpdate = undefined;
});

// Another process loads the session.
await withAgent(async (agent) => {
  await assert.rejects(agent.request("session/load", { ...place, sessionId: "unknown" }), /no session `unknown`/);
  await agent.request("session/load", { ...place, sessionId });
  assert.deepEqual(texts("user_message_chunk").slice(1), ["Edit.", "Write.", "Run.", "Think."]);
  assert.deepEqual(texts("agent_message_chunk").slice(0, 2), ["Hello.", "Edited."]);
  assert.deepEqual(all("tool_call").map((call) => call.kind), ["edit", "execute", "edit", "execute"]);
  assert.deepEqual(ends(), ["completed", "failed", "failed", "failed"]);
  assert.equal(await prompt(agent, "After the load."), "end_turn");
});
console.log("passed");
