import { list } from "../api.js";
import { columns, legend } from "../chart.js";
import { h } from "../dom.js";
import { duration, moment, number, sum } from "../format.js";
import { log, period, periodField, totals } from "../history.js";
import {
  card,
  empty,
  header,
  labelled,
  muted,
  refreshing,
  region,
  select,
  state,
} from "../parts.js";
import { remember } from "../router.js";

const OUTCOMES = ["ok", "error", "invalid", "denied", "timeout", "cancelled", "input_required"];
const SUCCESSES = ["ok", "input_required"];
const TEXT_FILTERS = {
  gateway: "Gateway",
  source: "Source",
  tool: "Tool",
  key: "Key",
  user: "User",
};
const SERIES = { succeeded: "server", failed: "bad" };

const COLUMNS = {
  Time: (call) => muted(moment(call.time)),
  Tool: (call) => [
    h("code.name", call.tool),
    call.arguments && h("small.mono", { title: call.arguments }, call.arguments),
  ],
  Source: (call) => call.source ?? muted("none"),
  Gateway: (call) => call.gateway,
  Key: (call) => call.key,
  User: (call) => call.user ?? muted("none"),
  Outcome: (call) => state(call.outcome),
  "#Duration": (call) => duration(call.duration_ms),
};

export function callsPage(_, query) {
  const names = ["period", "outcome", ...Object.keys(TEXT_FILTERS)];
  const chosen = Object.fromEntries(names.map((name) => [name, query.get(name)]));
  const content = region(() => report(chosen));
  const choose = (name) => (value) => {
    remember(Object.assign(chosen, { [name]: value }));
    content.reload();
  };
  const outcomes = { "": "Any", ...Object.fromEntries(OUTCOMES.map((name) => [name, name])) };
  const filters = h(
    ".filters",
    { role: "search" },
    periodField(chosen.period, choose("period")),
    Object.entries(TEXT_FILTERS).map(([name, label]) => {
      const onchange = ({ target }) => choose(name)(target.value.trim());
      return labelled(label, h("input", { value: chosen[name], placeholder: "Any", onchange }));
    }),
    labelled("Outcome", select(outcomes, chosen.outcome, choose("outcome"))),
  );
  const about = "Every server-side tool call, from every API, as it happens.";
  return [
    header("Calls", about),
    filters,
    refreshing(content, () => !content.querySelector("[data-paged]")),
  ];
}

async function report({ period: name, ...filters }) {
  const { since, step, steps } = period(name);
  const [counts, rows] = await Promise.all([
    list("calls/counts", { query: { ...filters, since, step } }),
    log("calls", { ...filters, since }, COLUMNS),
  ]);
  if (!rows || !counts.length) {
    const text = Object.values(filters).some(Boolean)
      ? "None matches these filters, which take whole names. Clear one, or look further back."
      : "A call shows here within seconds of a model running a server-side tool.";
    const link = h("a.button", { href: "#/playground" }, "Open the playground");
    return card(null, empty("calls", "No calls in this period", text, link));
  }
  const periods = Array.from({ length: steps }, (_, index) => {
    const start = (since + index * step) * 1000;
    return { start, ...tally(counts.filter((row) => Date.parse(row.start) === start)) };
  });
  const { succeeded, failed, mean } = tally(counts);
  const all = succeeded + failed;
  const chart = (label, series, show) =>
    h(
      "section.card",
      h("header", h("h2", label), series === SERIES && legend(series)),
      columns(periods, series, { show, label }),
    );
  return [
    totals({
      Calls: number(all),
      Failed: number(failed),
      "Success rate": `${Math.floor((1000 * succeeded) / all) / 10}%`,
      "Mean duration": duration(mean),
    }),
    h(
      ".charts",
      chart("Calls by outcome", SERIES, number),
      chart("Mean duration", { mean: "accent" }, duration),
    ),
    card(null, rows),
  ];
}

function tally(counts) {
  const all = sum(counts, (row) => row.calls);
  const succeeded = sum(counts, (row) => (SUCCESSES.includes(row.outcome) ? row.calls : 0));
  return {
    succeeded,
    failed: all - succeeded,
    mean: all && sum(counts, (row) => row.duration_ms) / all,
  };
}
