// A column chart over time, drawn with plain boxes so that it follows the page's width and theme.

import { h } from "./dom.js";
import { moment, tick } from "./format.js";

/** Each period has a `start`, and a value for each series. `series` maps those to their tones. */
export function columns(periods, series, { show, label }) {
  const names = Object.keys(series);
  const total = (period) => names.reduce((sum, name) => sum + period[name], 0);
  const peak = Math.max(...periods.map(total));
  const top = roundUp(peak);
  const bars = periods.map((period) => {
    const values = names.map((name) => `${name}: ${show(period[name])}`);
    const segments = names.map(
      (name) => period[name] > 0 && h(`.${series[name]}`, { "--share": period[name] / top }),
    );
    return h(".column", { title: [moment(period.start), ...values].join("\n") }, segments);
  });
  const [first, last] = [periods[0].start, periods.at(-1).start];
  const middle = periods[periods.length >> 1].start;
  const withDay = last - first > 2 * 86400e3;
  return h(
    ".chart",
    { role: "img", "aria-label": `${label}. The highest is ${show(peak)}.` },
    h(
      ".scale",
      [top, top / 2].map((value) => h("span", show(value))),
      h("span", "0"),
    ),
    h(".columns", bars),
    h(
      ".times",
      [first, middle, last].map((time) => h("span", tick(time, withDay))),
    ),
  );
}

export const legend = (series) =>
  h(
    ".legend",
    Object.entries(series).map(([name, tone]) => h(`span.state.${tone}`, name)),
  );

/** To a round number whose half is whole too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= value);
}
