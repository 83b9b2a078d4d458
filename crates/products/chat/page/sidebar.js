// The list of conversations. On a narrow screen it covers the page while it is open.
import { api, getJson, threadPath } from "./api.js";
import { $, attempt, button, el, newId, submits } from "./dom.js";
import { changeDraftFiles, setDraftText } from "./drafts.js";
import { when } from "./words.js";

const PAGE = 100;
const TYPING_MS = 150;

let wanted = PAGE, openId, newest, typing;

export function markOpen(id) {
  openId = id;
  setMenu(false);
  for (const link of $("threads").querySelectorAll("a")) link.ariaCurrent = link.hash === hashOf(id) ? "page" : null;
}

const hashOf = (id) => `#${encodeURIComponent(id)}`;

/** Reads the list again. A row that is being renamed or deleted is left alone. */
export async function refreshList() {
  const request = newest = Symbol(), threads = [];
  for (let skip = 0; skip < wanted && skip === threads.length; skip += PAGE) {
    const page = await getJson(`threads?${new URLSearchParams({ skip, search: $("search").value })}`);
    threads.push(...page.threads);
    $("model").textContent = page.model;
    document.body.classList.toggle("scripted", page.model === "faux/scripted");
  }
  if (request !== newest || $("threads").querySelector(".asking")) return;
  const focused = document.activeElement.closest("#threads li")?.dataset.id;
  $("older").hidden = threads.length < wanted;
  $("threads").replaceChildren(...threads.map(row));
  $("threads").dataset.empty = $("search").value ? "Nothing matches." : "";
  [...$("threads").children].find((it) => it.dataset.id === focused)?.firstChild.focus();
}

function row({ id, title, updatedMs }) {
  const link = el("a", { href: hashOf(id), ariaCurrent: id === openId ? "page" : null, onclick: () => setMenu(false) },
    el("span", {}, title), el("time", { dateTime: new Date(updatedMs).toISOString() }, when(updatedMs)));
  const actions = el("div", { className: "actions" },
    button("Rename", askTitle, { className: "quiet", ariaLabel: `Rename ${title}` }),
    button("Delete", askToDelete, { className: "quiet", ariaLabel: `Delete ${title}` }));
  const node = el("li", {}, link, actions);
  node.dataset.id = id;

  function restore() {
    node.replaceChildren(link, actions);
    link.focus();
  }

  /** Shows `question` in place of the row, and returns the buttons that confirm and cancel. */
  function ask(question, verb, action) {
    const confirm = button(verb, () => attempt(() => action().then(restore).then(refreshList)), { className: "primary" });
    const cancel = button("Cancel", restore);
    const onkeydown = (event) => void (event.key === "Escape" && restore());
    node.replaceChildren(el("div", { className: "asking row", onkeydown }, question, confirm, cancel));
    return { confirm, cancel };
  }

  function askTitle() {
    const field = el("input", { value: title, maxLength: 200, ariaLabel: "Title" });
    const { confirm } = ask(field, "Save", () => api(threadPath(id), { method: "PATCH", body: { title: field.value } }));
    field.onkeydown = (event) => void (submits(event) && confirm.click());
    field.select();
  }

  function askToDelete() {
    ask(el("p", {}, `Delete “${title}” for good?`), "Delete", async () => {
      await api(threadPath(id), { method: "DELETE" });
      setDraftText(id, "");
      await changeDraftFiles(id, () => []);
      node.remove();
      if (id === openId) location.replace(hashOf(newId()));
      else $("new").focus();
    }).cancel.focus();
  }

  return node;
}

function setMenu(open) {
  if ($("menu").ariaExpanded === `${open}`) return;
  $("menu").ariaExpanded = open;
  $(open ? "new" : "menu").focus();
}

$("menu").onclick = () => setMenu(true);
$("close").onclick = () => setMenu(false);
$("new").onclick = () => void (location.hash = newId());
$("older").onclick = () => {
  wanted += PAGE;
  attempt(refreshList);
};
$("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(attempt, TYPING_MS, refreshList);
};
