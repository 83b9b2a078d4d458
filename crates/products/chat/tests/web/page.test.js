import assert from "node:assert/strict";
import test from "node:test";
import { PHONE, visit } from "./browser.js";
import { calls, listen, serve, serveWith, text } from "./server.js";

const picture = (name) => new URL(`../../../../../docs/${name}.png`, import.meta.url).pathname;
const counted = (end) => Array.from({ length: end }, (_, n) => n + 1).join(" ");

test("a reply streams, survives a refresh, is steered and is stopped", async (t) => {
  const { page, texts, see, press, idle, say, type, draft, focused, shoot } = await visit(t, (await serve(t)).url);
  await see("#model", "scripted");
  await shoot("empty");
  await say("count to 400");
  await see(".running .assistant", "1 2 3");
  await say("count to 10000");
  await page.reload();
  await see(".running .queued", "count to 10000");
  await shoot("steering");
  await see(".assistant ~ .assistant", "1 2 3");
  assert.equal((await texts(".assistant"))[0], counted(400));
  assert.deepEqual(await texts(".user"), ["count to 400", "count to 10000"]);

  await say("too late");
  await press("Stop");
  await see(".remark", "Stopped.");
  await idle();
  assert.equal(await focused(), "text");
  await type("a draft");
  await page.keyboard.press("ArrowLeft");
  await press("Edit and send");
  assert.deepEqual([await draft(), await focused()], ["a draft\n\ntoo late", "text"]);
});

test("a reply goes on after the server restarts, and is shown once", async (t) => {
  const server = await serve(t);
  const { texts, see, say, idle } = await visit(t, server.url);
  await say("count to 150");
  await see(".assistant", "1 2 3");
  await server.restart("SIGKILL");
  await see(".assistant", "149 150");
  await idle();
  assert.deepEqual([await texts(".assistant"), await texts(".error")], [[counted(150)], []]);
});

test("a call is denied, and approved after the server was killed", async (t) => {
  const server = await serve(t);
  const { texts, see, press, idle, ask, focused, shoot } = await visit(t, server.url);
  await ask("remember Oslo trip: the night train leaves at 22:40 on Friday");
  await ask("forget Oslo trip");
  await see(".tool button:enabled", "Approve");
  await shoot("chat");
  await press("Deny");
  await see(".assistant", "That did not happen");
  await idle();
  assert.equal(await focused(), "text");

  await ask("forget Oslo trip");
  await server.restart("SIGKILL");
  await press("Approve");
  await see(".result", "Deleted “Oslo trip”.");
  assert.deepEqual(await texts(".tool small"), ["Done", "Denied", "Done"]);
});

test("a double click on Approve deletes one note of two, and shows no error", async (t) => {
  const notes = [{ title: "a", text: "1" }, { title: "b", text: "2" }];
  const deletions = calls("delete_note", { title: "a" }, { title: "b" });
  const server = await serveWith(t, calls("save_note", ...notes), deletions, text("Done."));
  const { page, texts, see, idle, ask } = await visit(t, server.url);
  await ask("Tidy up");
  const approve = await page.waitForSelector(".tool .primary:enabled");
  await approve.click();
  // The second click lands on the second card's button, the moment that it is there.
  await see(".result", "Deleted “a”.");
  const next = await page.waitForSelector(".tool .primary");
  const { x, y } = await next.clickablePoint();
  const input = await page.createCDPSession();
  const clickAgain = async () => {
    for (const type of ["mousePressed", "mouseReleased"]) {
      await input.send("Input.dispatchMouseEvent", { type, x, y, button: "left", clickCount: 2 });
    }
  };
  await clickAgain();
  await page.waitForSelector(".tool .primary:enabled");
  await clickAgain();
  await page.reload();
  await idle();
  assert.deepEqual(await texts(".tool small"), ["Done", "Done", "Done", "Needs your approval"]);

  await (await page.waitForSelector(".tool .primary:enabled")).click({ count: 2 });
  await see(".assistant", "Done.");
  assert.deepEqual([await texts("#fault"), await texts(".error")], [[""], []]);
});

test("a steer outlasts an approval", async (t) => {
  const steered = Promise.withResolvers();
  const deletion = (send) => steered.promise.then(() => calls("delete_note", { title: "a" })(send));
  const server = await serveWith(t, deletion, text("Done."));
  const { texts, see, say, press, idle } = await visit(t, server.url);
  await say("Delete a");
  await see("#status", "Waiting for the model");
  await say("And be brief");
  steered.resolve();
  await see(".tool", "Needs your approval");
  assert.deepEqual(await texts(".queued"), ["And be brief"]);
  await press("Approve");
  await see(".assistant", "Done.");
  await idle();
  assert.deepEqual([server.prompts.at(-1), await texts(".queued")], [["Delete a", "And be brief"], []]);
});

test("the switch shows the mode that the server enforces", async (t) => {
  const { page, texts, see, press, ask, submit, intercept } = await visit(t, (await serve(t)).url);
  await press("Plan");
  await see("[aria-pressed=true]", "Plan");
  await page.reload();
  await see("[aria-pressed=true]", "Plan");
  await ask("remember a");
  await see(".assistant", "plan mode does not offer it");

  await press("Act");
  await see("[aria-pressed=true]", "Act");
  const { taken } = await intercept("/agui");
  await submit("count to 3");
  const slow = await taken;
  await press("Plan");
  assert.deepEqual(await texts("[aria-pressed=true]"), ["Act"]);
  await slow.continue();
  await see("[aria-pressed=true]", "Plan");
  await see(".assistant", "1 2 3");
});

test("Markdown is formatted as it streams, with its sources and cost, and markup stays text", async (t) => {
  const seen = Promise.withResolvers();
  const server = await serveWith(t, async (send) => {
    send({ content: "## Tides\n\n| Port | Metres |\n|---|--:|\n| Oslo | 0.3 |\n\n> High **twice** a day\n\n" });
    await seen.promise;
    send({ content: "2**3 + 4**2, and (a)*b + c*d. See [tables](https://example.com/t) or [this](javascript:alert(1)).\n\n" });
    send({ content: "<img src=x onerror=alert(1)> ![secret](https://example.com/i.png)\n\n```rust\nlet a = 1;\n```" });
    send({ annotations: [{ type: "url_citation", url_citation: { url: "https://example.com/s", title: "Almanac" } }] });
  });
  const { page, texts, see, say, idle, shoot } = await visit(t, server.url);
  await say("<i>Tides</i>?");
  await see(".running blockquote strong", "twice");
  assert.deepEqual([await texts(".assistant h2"), await texts("td[align=right]")], [["Tides"], ["0.3"]]);
  seen.resolve();
  await idle();
  await see(".assistant", "2**3 + 4**2, and (a)*b + c*d.");
  assert.deepEqual(await page.$$eval("#log a", (all) => all.map((it) => it.pathname)), ["/t", "/i.png", "/s"]);
  assert.equal(await page.$("#log :is(img, script, i)"), null);
  assert.deepEqual(await texts(".sources li"), ["Almanac"]);
  assert.match((await texts(".spending"))[0], /^21,000 tokens · \$0\.\d+$/);
  await see("#cost", "$0.");
  await shoot("markdown");
  await page.setViewport(PHONE);
  await shoot("markdown-phone");
});

test("an earlier message is edited, and the model forgets what it replaced", async (t) => {
  const server = await serveWith(t, ...["One.", "Two.", "Three.", "Again."].map(text));
  const { page, texts, see, ask, press, idle, shoot } = await visit(t, server.url);
  for (const words of ["first", "second", "third"]) await ask(words);
  await (await page.$$(".prompt > button"))[1].click();
  await page.keyboard.press("End");
  await page.keyboard.sendCharacter(" thoughts");
  await shoot("editing");
  await press("Send", ".editor");
  await see(".assistant", "Again.");
  await page.reload();
  await idle();
  assert.deepEqual(await texts(".user, .assistant"), ["first", "One.", "second thoughts", "Again."]);
  assert.deepEqual(server.prompts.at(-1), ["first", "second thoughts"]);
});

test("waits and failures are put in words, and Retry loses and repeats nothing", async (t) => {
  const refuse = (status, headers, body) => (_, response) => response.writeHead(status, headers).end(body);
  const proxyPage = "<html><body><h1>Refused by the gateway</h1></body></html>";
  const server = await serveWith(t,
    refuse(429, { "content-type": "application/json", "retry-after": "3" }, '{"error":{"message":"Slow down"}}'),
    refuse(403, { "content-type": "text/html" }, proxyPage), text("At last."), text("Yes."));
  const { page, texts, see, say, submit, press, idle, draft, intercept, shoot } = await visit(t, server.url);
  await say("Hello");
  await see("#status", "rate limit was reached. Trying again in");
  await see(".error", "Retry");
  await shoot("error");
  assert.doesNotMatch((await texts("#log"))[0], /<html|<h1/);
  await press("Retry");
  await see(".assistant", "At last.");
  await idle();

  await intercept("/agui", (request) => request.respond({ status: 502, contentType: "text/html", body: proxyPage }));
  await submit("Still there?");
  await see("#fault", "The server is not available (HTTP 502).");
  await intercept("/agui", (request) => request.abort());
  await press("Retry");
  await see("#fault", "The server cannot be reached.");
  assert.equal(await draft(), "Still there?");
  await press("Retry");
  await see(".assistant", "Yes.");
  assert.deepEqual([server.prompts.at(-1), await texts(".user")], Array(2).fill(["Hello", "Still there?"]));
  await server.stop("SIGKILL");
  await see("#status", "Reconnecting");
  assert.equal(await page.$("[aria-pressed=true]"), null);
});

/** Gives the server the request, and the page a gateway's timeout. */
async function loseResponse(request) {
  const sent = { method: "POST", headers: { "content-type": "application/json" }, body: await request.fetchPostData() };
  await (await fetch(request.url(), sent)).body?.cancel();
  await request.respond({ status: 504 });
}

test("Retry after a lost response does not send the message twice", async (t) => {
  const { texts, see, submit, press, idle, intercept } = await visit(t, (await serve(t)).url);
  await intercept("/agui", loseResponse);
  await submit("count to 150");
  await see(".running .assistant", "1 2 3");
  await press("Retry");
  await see(".assistant", "149 150");
  await idle();
  assert.deepEqual([await texts(".user"), await texts(".assistant")], [["count to 150"], [counted(150)]]);
});

test("Retry after a steer's response was lost neither repeats it nor cancels an approval", async (t) => {
  const steered = Promise.withResolvers();
  const deletion = (send) => steered.promise.then(() => calls("delete_note", { title: "a" })(send));
  const server = await serveWith(t, deletion, text("Done."));
  const { see, say, submit, until, press, idle, intercept } = await visit(t, server.url);
  await say("Delete a");
  await see("#status", "Waiting for the model");
  await intercept("/commands", loseResponse);
  await submit("And be brief");
  await see(".queued", "And be brief");
  steered.resolve();
  await see(".tool", "Needs your approval");
  await press("Retry");
  await until(() => !document.querySelector("#text").value);
  await press("Approve");
  await see(".assistant", "Done.");
  await idle();
  assert.deepEqual(server.prompts, [["Delete a"], ["Delete a", "And be brief"]]);
});

test("an open page drops what the server rewinds, and starts afresh when the numbers jump", async (t) => {
  const { page, texts, see, idle, ask, intercept } = await visit(t, (await serve(t)).url);
  await ask("count to 2");
  await ask("count to 3");
  const thread = await page.evaluate(() => new URL(`threads/${location.hash.slice(1)}`, location).href);
  const { events } = await (await fetch(thread)).json();
  const rewound = (number, kept) => `id: ${number}\ndata: ${JSON.stringify({ type: "CUSTOM", name: "rewound", value: { kept } })}\n\n`;
  const reconnectTo = async (body) => {
    const { taken } = await intercept("/events", (request) => request.respond({ contentType: "text/event-stream", body }));
    await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    await taken;
  };
  await reconnectTo(rewound(events + 1, 1));
  await see("#status", "Reconnecting");
  assert.deepEqual(await texts(".assistant"), ["1 2"]);

  await page.reload();
  await see(".assistant", "1 2 3");
  await idle();
  const shown = await page.$(".assistant");
  await reconnectTo(rewound(events + 1000, 0));
  await page.waitForFunction((it) => !it.isConnected, { polling: 50 }, shown);
  await see(".assistant", "1 2 3");
});

test("a note keeps all its images, which are named and can be enlarged", async (t) => {
  const { page, texts, see, until, submit, ask, idle, intercept, focused, shoot } = await visit(t, (await serve(t)).url);
  const attach = async (...names) => (await page.$("#file")).uploadFile(...names.map(picture));
  const attached = (count) => until((count) => document.querySelectorAll("#attached img").length === count, count);
  await idle();
  await attach("chat", "inspect");
  await attached(2);
  const { taken } = await intercept("/agui");
  await submit("remember Sketches: the two pages");
  const slow = await taken;
  await attach("inspect");
  await attached(3);
  await slow.continue();
  await see(".result", "Saved “Sketches”, with 2 images.");
  await attached(1);
  await page.reload();
  await attached(1);
  await page.focus("#attached button");
  await page.keyboard.press("Enter");
  await attached(0);
  assert.equal(await focused(), "text");

  await idle();
  await ask("find sketches");
  assert.deepEqual(await texts(".result figcaption"), ["Sketches", "Sketches"]);
  await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
  await page.setViewport(PHONE);
  await shoot("images-phone");
  await page.click(".result figure button");
  await until(() => document.querySelector("#viewer[open] img")?.width > 300);
  await shoot("enlarged-phone");
});

test("on a phone, conversations are listed, searched, renamed and deleted, and each keeps its draft", async (t) => {
  const { page, texts, see, until, ask, type, press, draft, shoot } = await visit(t, (await serve(t)).url);
  const titles = (...wanted) => until(
    (wanted) => [...document.querySelectorAll("#threads a span")].map((it) => it.textContent).join() === wanted, wanted.join());
  const [train, milk] = ["remember Train: it leaves from the east platform at 22:40", "remember Milk: two litres"];
  await page.setViewport(PHONE);
  await ask(train);
  await ask("count to 2 by Ölgren");
  await type("unsent words");
  await press("Conversations");
  await press("New conversation");
  await see("#log:empty");
  assert.equal(await draft(), "");
  await ask(milk);

  await press("Conversations");
  await titles(milk, train);
  assert(await page.$$eval("#threads a span", (all) => all.every((it) => it.clientWidth > 300 && it.scrollWidth <= it.clientWidth)));
  assert.match((await texts("#threads time"))[0], /\d:\d\d/);
  await shoot("list-phone");
  await press("Rename");
  await page.keyboard.sendCharacter("Shopping");
  await page.keyboard.press("Enter");
  await titles("Shopping", train);
  await page.type("#search", "ölgren");
  await titles(train);
  await page.click("#threads a");
  await see(".user", train);
  await page.reload();
  await see(".user", train);
  assert.equal(await draft(), "unsent words");

  await press("Conversations");
  await titles("Shopping", train);
  await press("Delete", "#threads li:last-child");
  await shoot("delete-phone");
  await press("Delete", ".asking");
  await see("#log:empty");
  await page.reload();
  await titles("Shopping");
});

test("another origin's page starts no run and reads nothing, even by rebinding its name", async (t) => {
  const { url } = await serve(t);
  const { page } = await visit(t, await listen(t, (_, response) => response.end("<p>Another site")));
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

test("a wrong token is called wrong, one in curly quotes is taken, and the user signs out", async (t) => {
  const token = "sixteen-or-more-characters";
  const { page, see, press, ask, shoot } = await visit(t, (await serve(t, { HAMES_CHAT_TOKEN: token })).url);
  const signIn = async (text) => {
    await page.locator("#token").fill(text);
    await press("Sign in");
  };
  await page.evaluate((token) => localStorage.token = `“${token}”`, token);
  await page.reload();
  await see("#refusal", "The saved token is wrong.");
  await signIn("sixteen-other-characters");
  await see("#refusal", "That token is wrong.");
  await shoot("login");
  await Promise.all([page.waitForNavigation(), signIn(`“${token}” `)]);
  await ask("count to 2");
  await see(".assistant", "1 2");
  await page.type("#text", "private");
  await Promise.all([page.waitForNavigation(), press("Sign out")]);
  await page.waitForSelector("#login", { visible: true });
  assert.equal(await page.evaluate(() => localStorage.key(0) ?? document.querySelector(".user")), null);
});
