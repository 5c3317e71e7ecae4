import { list } from "../api.js";
import { h } from "../dom.js";
import { number, sum } from "../format.js";
import { period, periodField, totals } from "../history.js";
import { card, empty, header, region, table } from "../parts.js";
import { remember } from "../router.js";

const FIGURES = {
  Requests: "requests",
  "Prompt tokens": "prompt_tokens",
  "Completion tokens": "completion_tokens",
  "All tokens": "total_tokens",
};

export function usagePage(_, query) {
  let name = query.get("period");
  const content = region(() => report(name));
  const choice = periodField(name, (value) => {
    remember({ period: (name = value) });
    content.reload();
  });
  return [header("Usage", "Tokens by key and gateway, counted in whole hours.", choice), content];
}

async function report(name) {
  const rows = await list("usage", { query: { since: period(name).since } });
  if (!rows.length) {
    const text = "Tokens are counted here as soon as a key sends a chat request.";
    return card(null, empty("usage", "No requests in this period", text));
  }
  const total = (field) => sum(rows, (row) => row[field]);
  const figures = (show) =>
    Object.fromEntries(Object.entries(FIGURES).map(([label, field]) => show(label, field)));
  const all = total("total_tokens") || 1;
  const columns = {
    Key: (row) => h("strong", row.key),
    Gateway: (row) => row.gateway,
    ...figures((label, field) => [`#${label}`, (row) => number(row[field])]),
    Share: (row) =>
      h("meter", { value: row.total_tokens / all, "aria-label": "Share of all tokens" }),
  };
  rows.sort((one, other) => other.total_tokens - one.total_tokens);
  return [
    totals(figures((label, field) => [label, number(total(field))])),
    card(null, table(columns, rows)),
  ];
}
