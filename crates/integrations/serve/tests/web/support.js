import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "./launch.js";

export const headers = { "x-user": "ada" };

export const counted = (end) => Array.from({ length: end }, (_, n) => `${n + 1} `).join("");

/** Runs the example that HAMES_SERVE_AGENT names. The test fails if a client warns of anything. */
export async function serve(t) {
  const complaints = ["warn", "error"].map((level) => t.mock.method(console, level));
  const { url } = await launch(t, process.env.HAMES_SERVE_AGENT, ["sessions.db"]);
  t.after(() => assert.deepEqual(complaints.flatMap((it) => it.mock.calls.map((call) => call.arguments)), []));
  const get = async (path) => (await fetch(`${url}/${path}`, { headers })).json();
  const command = async (body) => {
    const request = { method: "POST", headers: { ...headers, "content-type": "application/json" }, body: JSON.stringify(body) };
    assert.equal((await fetch(`${url}/threads/t/commands`, request)).status, 202);
  };
  return { url, get, command };
}

export async function until(holds) {
  for (let tries = 0; !await holds(); tries++) {
    assert(tries < 3000, `never: ${holds}`);
    await sleep(20);
  }
}
