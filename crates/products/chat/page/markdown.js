import MarkdownIt from "./vendor/markdown-it.js";
import purify from "./vendor/purify.js";

// HTML in a reply stays text. An image becomes a link, since fetching it could carry a note's text to another site.
const parser = new MarkdownIt({ linkify: true, breaks: true }).disable("image");

// CommonMark reads `2**3 + 4**2` as bold. Here a `*` straight after an operand opens nothing.
parser.inline.State = class extends parser.inline.State {
  scanDelims(start, canSplitWord) {
    const run = super.scanDelims(start, canSplitWord);
    const isOperator = this.src[start] === "*" && /[A-Za-z\d)\]]/.test(this.src[start - 1] ?? "");
    return isOperator ? { ...run, can_open: false } : run;
  }
};

// The page's content security policy forbids the `style` attributes that align a table's columns.
parser.core.ruler.push("align", ({ tokens }) => {
  for (const cell of tokens.filter((token) => token.attrGet("style"))) {
    cell.attrs = [["align", cell.attrGet("style").replace("text-align:", "")]];
  }
});

export const NEW_TAB = { target: "_blank", rel: "noopener noreferrer" };

/** The nodes that show `text`. */
export function markdown(text) {
  const nodes = purify.sanitize(parser.render(text), { RETURN_DOM_FRAGMENT: true });
  nodes.querySelectorAll("a").forEach((link) => Object.assign(link, NEW_TAB));
  return nodes;
}
