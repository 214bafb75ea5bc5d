// Builds elements. Strings only ever become text nodes, so no request can inject markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== undefined && child !== false));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Leaves equal text alone, so that a selection survives and a screen reader is not told twice.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const cssPercent = (share) => `${(100 * Math.min(1, Math.max(0, share))).toFixed(2)}%`;

// Makes `list` hold one row for each item. Rows that stay are not moved, and so keep the focus.
export function syncRows(list, items, keyOf, makeRow, updateRow) {
  const wanted = new Set(items.map((item) => String(keyOf(item))));
  for (const row of [...list.children]) if (!wanted.has(row.dataset.key)) row.remove();
  const rows = new Map([...list.children].map((row) => [row.dataset.key, row]));
  items.forEach((item, index) => {
    const row = rows.get(String(keyOf(item))) ?? makeRow(item);
    row.dataset.key = keyOf(item);
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
    updateRow?.(row, item);
  });
}

// Gives a <select> or an <optgroup> one option for each [value, label].
export function syncOptions(select, options, chosen) {
  syncRows(
    select,
    options,
    ([value]) => value,
    ([value]) => html("option", { value }),
    (option, [, label]) => setText(option, label),
  );
  if (chosen !== undefined && select.value !== String(chosen)) select.value = chosen;
}

export function onChange(id, handle) {
  byId(id).addEventListener("change", ({ target }) => handle(target.value));
}

const drawnFrom = new WeakMap();

// Fills `node` with what `draw()` returns, unless it was last drawn from the same data.
export function redraw(node, data, draw) {
  const text = JSON.stringify(data);
  if (drawnFrom.get(node) === text) return;
  drawnFrom.set(node, text);
  node.replaceChildren(...draw());
}

// Scrolls `pane`, and never the page, until `node` is in view.
export function reveal(node, pane) {
  const [inner, outer] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    pane.scrollTop += inner.top - outer.top - Math.max(0, outer.height - inner.height) / 2;
}

// The index that an arrow, Home or End key leads to, or undefined for any other key.
export function indexAfterKey(event, index, count) {
  const target = {
    ArrowUp: index - 1,
    ArrowLeft: index - 1,
    ArrowDown: index + 1,
    ArrowRight: index + 1,
    Home: 0,
    End: count - 1,
  }[event.key];
  if (target === undefined || count === 0 || event.altKey || event.metaKey) return undefined;
  event.preventDefault();
  return Math.min(count - 1, Math.max(0, target));
}

// A list of rows with a button each is one tab stop, and the arrows choose within it.
export function chooseWithArrows(list) {
  list.addEventListener("keydown", (event) => {
    const buttons = [...list.querySelectorAll("button")];
    const next = buttons[indexAfterKey(event, buttons.indexOf(event.target), buttons.length)];
    next?.focus();
    next?.click();
  });
}

export function markChosen(list, key) {
  const rows = [...list.children];
  const chosen = rows.find((row) => row.dataset.key === String(key));
  for (const row of rows) {
    const button = row.querySelector("button");
    row.classList.toggle("chosen", row === chosen);
    button.setAttribute("aria-pressed", row === chosen);
    button.tabIndex = row === (chosen ?? rows[0]) ? 0 : -1;
  }
  return chosen;
}
