// The message that is being written.
import { nameOf, thumbnail } from "./content.js";
import { $, attempt, button, el, newId, submits } from "./dom.js";
import { changeDraftFiles, draftFiles, draftText, setDraftText } from "./drafts.js";

/** The server takes 32 MiB, and base64 adds a third. */
const MAX_FILE_BYTES = 20 << 20;

let conversation;
/** Settles once the files that the user has picked are in their draft. */
let reading = Promise.resolve();
/** The last message that failed. Sent again under the same id, it cannot be stored twice. */
let unconfirmed;
const sending = new Set();

export function composeIn(opened) {
  conversation = opened;
  $("text").value = draftText(conversation.id);
  $("attached").replaceChildren();
  drawSending();
  drawFiles();
}

/** Adds text to the draft as a paragraph of its own. */
export function addToDraft(text) {
  $("text").value = [$("text").value.trimEnd(), text].filter(Boolean).join("\n\n");
  setDraftText(conversation.id, $("text").value);
  $("text").focus();
}

function drawSending() {
  $("send").ariaDisabled = sending.has(conversation.id);
}

async function drawFiles() {
  const { id: thread } = conversation, files = await draftFiles(thread);
  if (thread !== conversation.id) return;
  $("attached").replaceChildren(...files.map((file) => {
    const remove = () => {
      $("text").focus();
      attempt(() => removeFiles(thread, [file]));
    };
    return el("div", {}, thumbnail(file.part), button("×", remove, { ariaLabel: `Remove ${nameOf(file.part)}` }));
  }));
}

const removeFiles = (thread, gone) =>
  changeDraftFiles(thread, (files) => files.filter(({ id }) => !gone.some((it) => it.id === id))).then(drawFiles);

async function readPart(file) {
  if (!$("file").accept.split(",").includes(file.type)) throw new Error(`${file.name} is not a PNG, JPEG, GIF, WebP or PDF.`);
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is larger than ${MAX_FILE_BYTES >> 20} MiB.`);
  const url = await new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
  const source = { type: "data", mimeType: file.type, value: url.slice(url.indexOf(",") + 1) };
  return { type: file.type.startsWith("image/") ? "image" : "document", source, metadata: { filename: file.name } };
}

function attach(picked) {
  const { id: thread } = conversation;
  reading = reading.then(() => attempt(async () => {
    const results = await Promise.allSettled(picked.map(readPart));
    const added = results.flatMap(({ value }) => value ? { id: newId(), part: value } : []);
    await changeDraftFiles(thread, (files) => [...files, ...added]).then(drawFiles);
    const faults = results.flatMap(({ reason }) => reason?.message ?? []);
    if (faults.length) throw new Error(faults.join(" "));
  }));
}

/** Takes from the draft only what was sent, and only once the server has it. */
async function sendDraft(target) {
  const typed = draftText(target.id), text = typed.trim();
  await reading;
  const files = await draftFiles(target.id);
  if (!text && !files.length) return;
  const key = JSON.stringify([target.id, text, files.map((it) => it.id)]);
  if (unconfirmed?.key !== key) unconfirmed = { key, id: newId() };
  await target.say(unconfirmed.id, text, files.map((it) => it.part));
  unconfirmed = null;

  const now = draftText(target.id);
  if (now.startsWith(typed)) setDraftText(target.id, now.slice(typed.length).trimStart());
  $("text").value = draftText(conversation.id);
  $("scroll").scrollTop = 0;
  await removeFiles(target.id, files);
}

async function send(target) {
  if (sending.has(target.id)) return;
  sending.add(target.id);
  drawSending();
  await sendDraft(target).finally(() => {
    sending.delete(target.id);
    drawSending();
  });
}

$("composer").onsubmit = (event) => {
  const target = conversation;
  event.preventDefault();
  setDraftText(target.id, $("text").value);
  $("text").focus();
  attempt(() => send(target));
};
$("text").oninput = () => setDraftText(conversation.id, $("text").value);
$("text").onkeydown = (event) => {
  if (!submits(event)) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("text").onpaste = ({ clipboardData: { files } }) => {
  if (files.length) attach([...files]);
};
$("attach").onclick = () => $("file").click();
$("file").onchange = () => {
  attach([...$("file").files]);
  $("file").value = "";
  $("text").focus();
};
