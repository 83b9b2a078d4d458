// A message of the user's, which can be edited in place.
import { drawContent, filesOf, textOf } from "./content.js";
import { $, attempt, button, el, newId, submits } from "./dom.js";

/** `replace(id, text, files)` sends the edited message. */
export function promptNode({ content }, replace) {
  const bubble = el("div", { className: "user" }, ...drawContent(content));
  const opener = button("Edit", openEditor, { className: "quiet" });
  const node = el("div", { className: "prompt" }, opener, bubble);

  function closeEditor() {
    node.replaceChildren(opener, bubble);
    opener.focus();
  }

  function openEditor() {
    const id = newId();
    const field = el("textarea", { value: textOf(content), ariaLabel: "Edited message" });
    const submit = button("Send", () => attempt(async () => {
      submit.disabled = true;
      $("text").focus();
      await replace(id, field.value.trim(), filesOf(content)).finally(() => submit.disabled = false);
    }), { className: "primary" });
    field.onkeydown = (event) => {
      if (event.key === "Escape") closeEditor();
      if (!submits(event)) return;
      event.preventDefault();
      submit.click();
    };
    const warning = el("small", {}, "What follows is replaced. Changes to notes stay.");
    const row = el("div", { className: "row" }, warning, button("Cancel", closeEditor), submit);
    node.replaceChildren(el("div", { className: "editor" }, field, row));
    field.focus();
  }

  return node;
}
