// Makes `node` like `fresh` in place, so that focus, selection, typed text and scrolling survive.
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (node.matches("textarea, select, [data-tokens]")) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue; // These are the reader's doing.
    const value = fresh.getAttribute(name);
    if (value === null) node.removeAttribute(name);
    else if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  morphChildren(node, fresh);
}

// An element with an id is only ever matched with its own successor. So one gate's form, with
// what was typed in it, never turns into another's.
function morphChildren(node, fresh) {
  const kind = (child) => `${child.nodeName}#${child.id ?? ""}`;
  const old = new Map();
  for (const child of node.childNodes) {
    if (!old.has(kind(child))) old.set(kind(child), []);
    old.get(kind(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [old.get(kind(child))?.shift(), child]);
  for (const unmatched of old.values()) unmatched.forEach((child) => child.remove());
  let place = node.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
    // Moving the focused one would lose the focus. Those passed over are moved in their turn.
    if (kept && (kept === place || kept.contains(document.activeElement))) place = kept.nextSibling;
    else node.insertBefore(kept ?? child, place);
  }
}
