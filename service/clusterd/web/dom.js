// Elements are built, never parsed from strings, so a name or a cell is always text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const h = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const count = (value) => value.toLocaleString("en");
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
export const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: Math.abs(value) < 1000 ? 3 : 4 });

export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);

export const table = (headers, rows) =>
  h("div", { class: "scroll", tabindex: 0 },
    h("table", null,
      h("thead", null, h("tr", null, headers.map((header) => h("th", { scope: "col" }, header)))),
      h("tbody", null, rows.map((cells) => h("tr", null, cells.map((cell) => h("td", null, cell)))))));

export const notes = (warnings) =>
  warnings.length > 0 && h("ul", { class: "notes" }, warnings.map((warning) => h("li", null, warning.message)));

/** A place to drop a file on, which a click or the keyboard also opens. */
export function dropZone(title, hint, accept, onfile) {
  const input = h("input", { type: "file", accept, class: "unseen", onchange: () => take(input.files[0]) });
  const zone = h("label", {
    class: "drop",
    ondragover: (event) => { event.preventDefault(); zone.classList.add("over"); },
    ondragleave: () => zone.classList.remove("over"),
    ondrop: (event) => { event.preventDefault(); take(event.dataTransfer.files[0]); },
  }, input, h("strong", null, title), h("span", { class: "quiet" }, hint));
  function take(file) {
    zone.classList.remove("over");
    if (file) onfile(file);
    input.value = "";
  }
  return zone;
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Maps a range of values onto a range of pixels. */
export function scale(values, from, to) {
  const low = Math.min(...values), high = Math.max(...values);
  return (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
}
