// Building blocks. Text only ever enters the page as text nodes and attribute values.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...texts) => html("div", { class: "note" }, texts.filter((text) => text).join(" · "));

// Large data is stored as the base64 text of its gzipped JSON.
async function unpack(data) {
  if (typeof data !== "string") return data;
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const thousands = (count) => count.toLocaleString("en");
const signed = (value, decimals) => (value === null ? "–" : (value > 0 ? "+" : "") + value.toFixed(decimals));
const pText = (p) => (p === null ? "–" : p < 1e-3 ? p.toExponential(1).replace(".0e", "e") : p.toPrecision(2));

function runningSum(steps) {
  let sum = 0;
  return steps.map((step) => (sum += step));
}
