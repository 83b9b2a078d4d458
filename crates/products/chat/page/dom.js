export const $ = (id) => document.getElementById(id);

export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** Makes an element. Strings among `children` become text, never markup. */
export function el(tag, props, ...children) {
  const node = Object.assign(document.createElement(tag), props);
  node.append(...children);
  return node;
}

/** A button that ignores the second half of a double click, which may have been aimed at what was there before. */
export const button = (words, action, props) =>
  el("button", { type: "button", onclick: (event) => event.detail > 1 || action(), ...props }, words);

/** Whether Enter was pressed to submit, and not for a new line or to pick a word in an input method. */
export const submits = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing;

export function showFault(message, retry) {
  $("fault").replaceChildren(message, ...retry ? [button("Retry", retry)] : []);
}

export function clearFault() {
  if ($("fault").contains(document.activeElement)) $("text").focus();
  $("fault").replaceChildren();
}

/** Does what the user asked for, or says why not and offers to try again. */
export async function attempt(action) {
  clearFault();
  try {
    await action();
  } catch (error) {
    if (error.status !== 401) showFault(error.message, error.mayPass ? () => attempt(action) : null);
  }
}
