// How failures and figures are put to the user.

const CAUSES = {
  auth: "The model's provider refused the server's key.",
  rate_limit: "The model's rate limit was reached.",
  quota: "The account at the model's provider has no credit left.",
  overloaded: "The model is overloaded.",
  context_overflow: "The conversation is too long for the model.",
  invalid_request: "The model's provider refused the request.",
  not_found: "The provider has no such model.",
  server: "The model's provider failed.",
  transport: "The connection to the model failed.",
  protocol: "The model's reply could not be read.",
};

export const cause = (code) => CAUSES[code];

export const dollars = (cost) => cost > 0 && cost < 0.0001 ? "under $0.0001" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`;

/** What a run used, or nothing if that is not known. */
export function spending({ usage = [], metadata }) {
  const tokens = usage.reduce((sum, it) => sum + it.totalTokens, 0);
  return [tokens && `${tokens.toLocaleString()} tokens`, metadata?.cost && dollars(metadata.cost)].filter(Boolean).join(" · ");
}

/** The time if it is today, and otherwise the date. */
export function when(ms) {
  const date = new Date(ms), isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" });
}
