// Builds elements. A string only ever becomes a text node, so nothing is read as markup.

/** `h("a.button", { href, onclick }, "Text", child)`. Null and false children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (value == null) continue;
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.includes("-") || name === "list") element.setAttribute(name, value);
    else element[name] = value;
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

let serial = 0;
export const uniqueId = () => `id${++serial}`;

/** A message from the proxy, with its `quoted` names set as code. */
export const prose = (text) =>
  String(text)
    .split(/`([^`]*)`/)
    .map((part, index) => (index % 2 ? h("code", part) : part));

const ICONS = {
  sources: "M7 2v4M13 2v4M4.5 6h11v3.5a5.5 5.5 0 0 1-11 0zM10 15v3",
  gateways:
    "M2.5 4.5H5c3.5 0 3 5.5 6.5 5.5M2.5 15.5H5c3.5 0 3-5.5 6.5-5.5M2.5 10h15M14.5 7l3 3-3 3",
  keys: "M9.2 10.8 16.5 3.5M14 6l2.5 2.5M10.2 13.3a3.6 3.6 0 1 1-7.2 0 3.6 3.6 0 0 1 7.2 0z",
  playground: "M3 5.5a2 2 0 0 1 2-2h10a2 2 0 0 1 2 2V12a2 2 0 0 1-2 2H9l-3.5 3v-3H5a2 2 0 0 1-2-2z",
  calls: "M2 10h3.5l2.3-6 4.4 12 2.3-6H18",
  usage: "M4.5 16.5V11M10 16.5v-13M15.5 16.5V7.5",
  changes: "M10 6v4l2.7 1.7M17.5 10a7.5 7.5 0 1 1-15 0 7.5 7.5 0 0 1 15 0z",
  plus: "M10 4v12M4 10h12",
  close: "M5 5l10 10M15 5 5 15",
  check: "M4 10.5l4 4 8-9",
  alert: "M10 8v3.5M10 14v.1M10 3l8 14H2z",
  lock: "M4.5 9h11v8h-11zM7 9V6.5a3 3 0 0 1 6 0V9",
  theme:
    "M10 2.5v15M10 7l4.5-3M10 11.5l7-4.5M10 16l7.3-4.7M17.5 10a7.5 7.5 0 1 1-15 0 7.5 7.5 0 0 1 15 0z",
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}
