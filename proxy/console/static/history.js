// What the pages that look back share: a choice of period, totals, and a log in pages.

import { admin } from "./api.js";
import { fill, h } from "./dom.js";
import { button, labelled, note, select, table } from "./parts.js";

/** The seconds in each column of a chart, and how many columns there are. */
const PERIODS = {
  hour: { label: "Last hour", step: 60, steps: 60 },
  day: { label: "Last 24 hours", step: 1800, steps: 48 },
  week: { label: "Last 7 days", step: 3 * 3600, steps: 56 },
  month: { label: "Last 30 days", step: 12 * 3600, steps: 60 },
};

export function period(name) {
  const { step, steps } = PERIODS[name] ?? PERIODS.day;
  return { step, steps, since: (Math.floor(Date.now() / 1000 / step) + 1 - steps) * step };
}

export function periodField(name, onchange) {
  const labels = Object.entries(PERIODS).map(([each, { label }]) => [each, label]);
  return labelled("Period", select(Object.fromEntries(labels), name ?? "day", onchange));
}

export const totals = (figures) =>
  h(
    "dl.totals",
    Object.entries(figures).map(([name, value]) => h(".card", h("dt", name), h("dd", value))),
  );

/** A table of the newest rows, with a button for older ones. Null if there are none. */
export async function log(path, query, columns) {
  const [element, rows] = [h(""), []];
  async function load(after) {
    const page = await admin("GET", path, { query: { ...query, after, limit: 50 } });
    rows.push(...page.data);
    const older = async () => {
      element.dataset.paged = true;
      more.disabled = true;
      await load(page.next).catch((error) => {
        more.disabled = false;
        element.append(note("bad", error.message));
      });
      element.querySelector("footer button")?.focus({ preventScroll: true });
    };
    const more = button("Show older", older);
    fill(element, table(columns, rows), page.next && h("footer", more));
  }
  await load();
  return rows.length ? element : null;
}
