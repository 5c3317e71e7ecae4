// The address after `#` says which page shows: `#/sources/wiki`, `#/calls?tool=search`.

let dirty = false;
let show;

/** Whether a form holds edits that leaving would lose. */
export const isDirty = { set: (value) => (dirty = value) };

export function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, name = ""] = path.split("/").map(decodeURIComponent);
  return { section, name, query: new URLSearchParams(query) };
}

/** Shows a page afresh, without asking about edits. */
export function go(hash) {
  dirty = false;
  if (hash === location.hash) show();
  else location.hash = hash;
}

/** Keeps filters in the address, so that a view can be shared, without showing the page again. */
export function remember(query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  history.replaceState(null, "", `#/${here().section}?${text}`);
}

export function route(onchange) {
  show = onchange;
  onbeforeunload = (event) => void (dirty && event.preventDefault());
  onhashchange = ({ oldURL }) => {
    if (dirty && !confirm("Leave without saving?")) history.pushState(null, "", oldURL);
    else go(location.hash);
  };
  go(location.hash);
}
