// Draws AG-UI content: a string, or a list of texts, images and files.
import { $, button, el } from "./dom.js";

export const partsOf = (content) => typeof content === "string" ? [{ type: "text", text: content }] : content;
export const textOf = (content) => partsOf(content).flatMap((part) => part.text ?? []).join("\n");
export const filesOf = (content) => partsOf(content).filter((part) => part.source);
export const nameOf = (file) => file.metadata?.filename ?? (file.type === "image" ? "Image" : "File");

const isPicture = ({ type, source }) => type === "image" && source.type === "data";

export function thumbnail(file) {
  if (!isPicture(file)) return el("span", { className: "file" }, nameOf(file));
  return el("img", { src: `data:${file.source.mimeType};base64,${file.source.value}`, alt: nameOf(file) });
}

function enlarge(file) {
  const close = button("Close", () => $("viewer").close());
  $("viewer").replaceChildren(thumbnail(file), el("div", { className: "row" }, el("span", {}, nameOf(file)), close));
  $("viewer").showModal();
}

export function figure(file) {
  if (!isPicture(file)) return el("figure", {}, thumbnail(file));
  const opener = button(thumbnail(file), () => enlarge(file), { ariaLabel: `Enlarge ${nameOf(file)}` });
  return el("figure", {}, opener, el("figcaption", {}, file.metadata?.filename ?? ""));
}

export const drawContent = (content) => partsOf(content).map((part) => part.source ? figure(part) : el("div", {}, part.text));

$("viewer").onclick = (event) => event.target === $("viewer") && $("viewer").close();
