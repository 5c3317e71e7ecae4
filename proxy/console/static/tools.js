// A list of tools, as a source offers them or as a gateway merges them.

import { fill, h, prose } from "./dom.js";
import { count, number, pretty, sum } from "./format.js";
import { muted, tag } from "./parts.js";

const SEARCHABLE_FROM = 9;

export function toolCard(title, { tools, conflicts }, { merged }) {
  const clashes = new Map(conflicts.map((conflict) => [conflict.tool, conflict]));
  // What collides comes first, with its rivals side by side.
  const rank = (tool) => (clashes.has(tool.name) ? `0${tool.name}` : "1");
  const ranked = tools.toSorted((one, other) => rank(one).localeCompare(rank(other)));
  const rows = ranked.map((tool) => row(tool, clashes.get(tool.name), merged));
  const oninput = ({ target }) => {
    const words = target.value.toLowerCase();
    const matches = rows.filter((each) =>
      each.firstChild.textContent.toLowerCase().includes(words),
    );
    fill(body, matches.length ? matches : h("p.body", muted("No tool matches.")));
  };
  const body = h(".tools", rows);
  const tokens = number(sum(tools, (tool) => tool.tokens));
  const summary = muted(`${count(tools.length, "tool")} · about ${tokens} tokens a step`);
  const search = h("input", {
    type: "search",
    placeholder: "Find a tool",
    "aria-label": "Find a tool",
    oninput,
  });
  return h(
    "section.card",
    { "aria-label": title },
    h("header", h("h2", title), summary),
    tools.length >= SEARCHABLE_FROM && h(".search", search),
    body,
  );
}

function row(tool, clash, merged) {
  const clashLabel = { reserved_tool_name: "reserved name" }[clash?.code] ?? "collision";
  const labels = [
    clash && tag(clashLabel, clash.stops_gateway ? "bad" : "warn"),
    !clash &&
      !merged &&
      tool.also_in.length > 0 &&
      tag(`also in ${tool.also_in.join(", ")}`, "warn"),
    tool.needs_approval && tag("needs approval", "client"),
    tool.read_only && tag("read-only"),
    merged && tag(prose(tool.owner), tool.runs),
  ];
  const renamed = tool.own_name && tool.own_name !== tool.name;
  return h(
    clash ? "details.tool.clash" : "details.tool",
    h("summary", h("code", tool.name), h("span.labels", labels), h("span.about", tool.description)),
    renamed && h("p", "Its source calls it ", h("code", tool.own_name), "."),
    tool.parameters && h("pre", pretty(tool.parameters)),
  );
}
