// The page in headless Chromium. With SCREENSHOTS set to a folder, `shoot` saves pictures there.
import assert from "node:assert/strict";
import test from "node:test";
import puppeteer from "puppeteer-core";

const timeout = Number(process.env.PATIENCE_MS ?? 180_000);
const browser = await puppeteer.launch({
  executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  timeout: 180_000,
  pipe: true,
  args: [
    "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--disable-background-networking", "--disable-component-update",
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
test.after(() => browser.close());

export const PHONE = { width: 390, height: 760 };

export async function visit(t, url) {
  const page = await browser.newPage(), errors = [];
  page.setDefaultTimeout(timeout);
  page.on("pageerror", (error) => errors.push(error));
  t.after(() => page.close().then(() => assert.deepEqual(errors, [])));
  await page.setViewport({ width: 1000, height: 700 });
  await page.goto(url);

  const until = (holds, ...args) => page.waitForFunction(holds, { polling: 50 }, ...args).catch(async (cause) => {
    throw new Error(`never ${args.join(" ") || holds}, in:\n${await page.$eval("body", (it) => it.innerText)}`, { cause });
  });
  const see = (selector, text = "") => until(
    (selector, text) => [...document.querySelectorAll(selector)].some((it) => it.textContent.includes(text)), selector, text);
  const type = async (text) => {
    await page.focus("#text");
    await page.keyboard.sendCharacter(text);
  };
  const submit = async (text) => {
    await see(".current #send[aria-disabled=false]");
    await type(text);
    await page.keyboard.press("Enter");
  };
  const idle = () => see("body.current:not(.running) #send[aria-disabled=false]");
  const say = async (text) => {
    const count = (await page.$$(".user")).length;
    await submit(text);
    await until((count) => document.querySelectorAll(".user").length > count && !document.querySelector("#text").value, count);
  };
  return {
    page, until, see, type, submit, say, idle,
    /** Says `text`, and waits for the end of its run. */
    ask: (text) => say(text).then(idle),
    texts: (selector) => page.$$eval(selector, (all) => all.map((it) => it.textContent.trim())),
    press: (words, within = "") => page.locator(`${within} button::-p-text(${words})`).click(),
    draft: () => page.$eval("#text", (it) => it.value),
    focused: () => page.evaluate(() => document.activeElement.id || document.activeElement.tagName),
    shoot: (name) => process.env.SCREENSHOTS && page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` }),
    /** Has `handle` answer the page's next request for `path`, and resolves to what it returns. */
    async intercept(path, handle = (request) => request) {
      const { promise, resolve } = Promise.withResolvers();
      let isTaken = false;
      page.removeAllListeners("request");
      page.on("request", (request) => {
        if (isTaken || !request.url().endsWith(path)) return request.continue();
        isTaken = true;
        resolve(handle(request));
      });
      await page.setRequestInterception(true);
      return { taken: promise };
    },
  };
}
