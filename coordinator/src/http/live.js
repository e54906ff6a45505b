// Fetches the page again each second and swaps its content in. The coordinator does all rendering and escaping.
"use strict";

const PERIOD_MS = 1000;
const TIMEOUT_MS = 5000;

async function refresh() {
  const response = await fetch(".", { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const shown = document.querySelector("main");
  // Parts that have not changed keep their scroll position, and selected text stays where it is.
  [...fresh.children].forEach((part, index) => {
    const old = shown.children[index];
    const selection = getSelection();
    const selected = !selection.isCollapsed && selection.containsNode(old, true);
    if (!selected && !old.isEqualNode(part)) old.replaceWith(part);
  });
}

async function follow() {
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(follow, PERIOD_MS);
}

setTimeout(follow, PERIOD_MS);
