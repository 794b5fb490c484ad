// Building blocks. Text only ever enters the page as text nodes and attribute values.

export function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const distinct = (values) => [...new Set(values.filter((value) => value))];
export const joined = (...texts) => distinct(texts).join(" · ");
export const note = (...texts) => joined(...texts) && html("div", { class: "note" }, joined(...texts));
export const notice = (...children) => html("p", { class: "notice" }, children);
export const capitalised = (text) => text.replace(/^./, (letter) => letter.toUpperCase());
export const thousands = (count) => Number(count).toLocaleString("en");
export const counted = (count, noun) => `${thousands(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const between = (items, separator) => items.flatMap((item, place) => (place ? [separator, item] : [item]));

// A line must not end inside a p-value.
export const unbroken = (text) =>
  text.split(/(\S*\de-\d+)/).map((piece, place) => (place % 2 ? html("span", { class: "unbroken" }, piece) : piece));

// Fills an element once the promise of its children is kept, or says why it was not.
export function awaiting(node, children) {
  node.setAttribute("aria-busy", true);
  Promise.resolve(children)
    .catch((error) => notice(error.message))
    .then((own) => filled(node, {}, [own]).removeAttribute("aria-busy"));
  return node;
}

// Facts without a value are left out.
export function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return html(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );
}
