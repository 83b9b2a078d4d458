// The page in headless Chromium. With SCREENSHOTS set to a folder, it saves pictures there.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { once } from "node:events";
import test from "node:test";
import puppeteer from "puppeteer-core";
import { serve } from "./server.js";

const timeout = 180_000;
const browser = await puppeteer.launch({
  executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  timeout,
  pipe: true,
  args: [
    "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--disable-background-networking", "--disable-component-update",
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
test.after(() => browser.close());

async function visit(t, url) {
  const page = await browser.newPage(), errors = [];
  page.setDefaultTimeout(timeout);
  page.on("pageerror", (error) => errors.push(error));
  t.after(() => page.close().then(() => assert.deepEqual(errors, [])));
  await page.setViewport({ width: 960, height: 680 });
  await page.goto(url);
  const texts = (selector) => page.$$eval(selector, (all) => all.map((it) => it.textContent));
  const see = (selector, text) => page.waitForFunction(
    (selector, text) => [...document.querySelectorAll(selector)].some((it) => it.textContent.includes(text)),
    { polling: 100 }, selector, text);
  const press = (words) => page.locator(`button::-p-text(${words})`).click();
  const idle = () => page.waitForSelector("body:not(.running) #send:enabled");
  const say = async (text) => {
    await page.waitForSelector("#send:enabled");
    await page.focus("#text");
    await page.keyboard.sendCharacter(text);
    await page.keyboard.press("Enter");
    await see(".user", text);
  };
  const shoot = (name) => process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  return { page, texts, see, press, idle, say, shoot };
}

test("a reply streams, survives a refresh, is steered and is stopped", async (t) => {
  const server = await serve(t);
  const { page, texts, see, press, idle, say, shoot } = await visit(t, server.url);
  await see("#model", "scripted");
  await shoot("empty");

  await say("count to 1000");
  await see(".running .assistant", "1 2 3");
  await say("count to 10000");
  await page.reload();
  await see(".running .queued", "count to 10000");
  await shoot("steering");
  await see(".assistant ~ .assistant", "1 2 3");
  assert.equal((await texts(".assistant"))[0], Array.from({ length: 1000 }, (_, n) => n + 1).join(" "));
  assert.deepEqual(await texts(".user"), ["count to 1000", "count to 10000"]);
  await say("too late");
  await press("Stop");
  await see(".remark", "Stopped.");
  await press("Edit and send");
  assert.equal(await page.$eval("#text", (it) => it.value), "too late");
  await page.$eval("#text", (it) => it.value = "");
  await idle();

  await press("New conversation");
  await page.waitForSelector("#log:empty");
  await say("count to 9999");
  await see(".assistant", "1 2 3");
  await server.restart("SIGTERM");
  await see(".remark", "Stopped.");
  const [counted, ...repeated] = await texts(".assistant");
  assert(counted.trim().split(" ").every((word, n) => word === `${n + 1}`) && !repeated.length);
  await see("#threads", "count to 9999");
  await page.locator("#threads a:last-child").click();
  await see(".user", "count to 10000");
});

test("a call is denied, and approved after the server was killed", async (t) => {
  const server = await serve(t);
  const { page, texts, see, press, idle, say, shoot } = await visit(t, server.url);
  await say("remember Oslo trip: the night train leaves at 22:40 on Friday");
  await see(".assistant", "Done.");
  await idle();
  await say("forget Oslo trip");
  await see(".tool", "Needs your approval");
  await see("#threads", "Oslo");
  await shoot("chat");
  await press("Deny");
  await see(".assistant", "That did not happen");
  await idle();

  await say("forget Oslo trip");
  await see(".tool", "Needs your approval");
  await server.restart("SIGKILL");
  await press("Approve");
  await see(".result", "Deleted “Oslo trip”.");
  await idle();
  assert.deepEqual(await texts(".tool small"), ["Done", "Failed", "Done"]);

  await page.click("#modes label");
  await say("remember nothing");
  await see(".assistant", "plan mode does not offer it");
  await page.reload();
  await page.waitForSelector("[value=plan]:checked");
});

test("markup stays text, and images are shown", async (t) => {
  const { page, texts, see, idle, say, shoot } = await visit(t, (await serve(t)).url);
  const markup = "<img src=x onerror=alert(1)><script>alert(2)</script> **<i>a</i>** `<u>b</u>`";
  await say(markup);
  await see(".assistant", "count to N");
  await idle();
  assert.match((await texts(".assistant"))[0], /^You said: <img src=x onerror=alert\(1\)><script>.*<i>a<\/i> <u>b<\/u>/);
  await say(`remember ${markup}`);
  await see(".assistant", "Done.");
  await idle();
  assert.equal(await page.$("body :is(img, script, i, u)"), null);

  await (await page.$("#file")).uploadFile(new URL("../../../../../docs/chat.png", import.meta.url).pathname);
  await page.waitForSelector("#images img");
  await say("remember Sketch: the new page");
  await see(".result", "Saved “Sketch”.");
  await idle();
  await say("find sketch");
  await page.waitForFunction(() => document.querySelector(".result img")?.naturalWidth > 0);
  assert.equal((await page.$$(".user img")).length, 1);
  await idle();
  await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
  await page.setViewport({ width: 400, height: 760 });
  await shoot("narrow");
});

test("another origin's page starts no run and reads nothing, even by rebinding its name", async (t) => {
  const { url } = await serve(t);
  const other = createServer((_, response) => response.end("<p>Another site")).listen(0, "127.0.0.1");
  t.after(() => other.close().closeAllConnections());
  await once(other, "listening");
  const { page } = await visit(t, `http://127.0.0.1:${other.address().port}`);
  const tries = (base) => page.evaluate((base) => {
    const body = JSON.stringify({ threadId: "t", runId: "r", messages: [{ id: "u", role: "user", content: "Hi" }] });
    return Promise.all([
      fetch(`${base}/threads`),
      fetch(`${base}/agui`, { method: "POST", body, headers: { "content-type": "application/json" } }),
      fetch(`${base}/agui`, { method: "POST", body, mode: "no-cors" }),
    ].map((it) => it.then((response) => response.status, () => 0)));
  }, base);

  assert.deepEqual(await tries(url), [0, 0, 0]);
  await page.goto(url.replace("127.0.0.1", "rebound.test"));
  assert.deepEqual(await tries(""), [403, 403, 403]);
  assert.deepEqual((await (await fetch(`${url}/threads`)).json()).threads, []);
});

test("the page asks for the token", async (t) => {
  const token = "sixteen-or-more-characters";
  const { page, see, press, say } = await visit(t, (await serve(t, { HAMES_CHAT_TOKEN: token })).url);
  await page.locator("#token").fill(token);
  await press("Sign in");
  await page.waitForSelector("#composer", { visible: true });
  await say("count to 2");
  await see(".assistant", "1 2");
});
