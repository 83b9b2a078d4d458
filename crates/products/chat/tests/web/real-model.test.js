// One conversation on the embedded model. HAMES_CHAT must have been built with the feature `local`.
import assert from "node:assert/strict";
import test from "node:test";
import { visit } from "./browser.js";
import { serve } from "./server.js";

test("the embedded model saves a note, and goes on talking", async (t) => {
  const server = await serve(t, { ...process.env, DATABASE_URL: "chat.db", HAMES_MODEL: "local/ibm-granite/granite-4.0-350m" });
  const { page, texts, ask, shoot } = await visit(t, server.url);
  page.setDefaultTimeout(600_000);
  await ask("Save a note with the title Milk and the text: buy two litres.");
  assert.match((await texts(".tool[data-state=done]")).join(), /save_note.*Saved “/s);
  const replies = (await texts(".assistant")).length;
  await ask("What is the capital of France?");
  await shoot("real-model");
  assert.match((await texts(".assistant")).slice(replies).join(), /\w/);
  assert.deepEqual(await texts(".error"), []);
});
