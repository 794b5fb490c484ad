// Tables as CSV, and plots as SVG or PNG.

import { filled, html, svg } from "./elements.js";

const PNG_SCALE = 3;
const DRAWING_STYLES = [
  ...["fill", "fill-opacity", "stroke", "stroke-opacity", "stroke-width", "stroke-dasharray", "stroke-linecap"],
  ...["paint-order", "font-size", "font-weight", "text-anchor"],
];

function download(name, extension, blob) {
  const href = URL.createObjectURL(blob);
  const stem = name
    .replace(/[^\p{L}\p{N}]+/gu, "-")
    .slice(0, 100)
    .replace(/^-|-$/g, "");
  html("a", { href, download: `${stem || "report"}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// As in storage/spreadsheet.py, text that a spreadsheet would run as a formula gets a leading apostrophe.
// So does a name that it would turn into a date or a number, such as March1 or 2310009E13.
const MONTH =
  "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?";
const MISREAD = new RegExp(`^(?=[=+\\-@\t\r]|((${MONTH})[- /]?\\d+|\\d+[- /]?(${MONTH})|\\d+[-/]\\d+|\\d+e\\d+)$)`, "i");
const csvText = (text) => text && `"${text.replace(MISREAD, "'").replaceAll('"', '""')}"`;
const csvNumber = (text) => text.replace(/^\+|,/g, "");

// Without the byte order mark, Excel does not read the file as UTF-8.
const saveCsv = (name, lines) =>
  download(name, "csv", new Blob(["\ufeff", lines.map((cells) => `${cells}\r\n`).join("")], { type: "text/csv" }));

export function saveRows(name, table, rows, unsaved = []) {
  const columns = Object.entries(table.columns)
    .filter(([column]) => ![...unsaved, "answer_code"].includes(column) && table.texts(column, table.all).length)
    .map(([column, { levels, codes, isNumeric }]) => ({ column, codes, cells: levels.map(isNumeric ? csvNumber : csvText) }));
  saveCsv(name, [
    columns.map(({ column }) => column),
    ...rows.map((index) => columns.map(({ cells, codes }) => cells[codes[index]])),
  ]);
}

// A table that is written out in the page. The notes under a column's cells get a column of their own.
function saveCells(name, table) {
  const textOf = (nodes) =>
    nodes
      .map((node) => node.textContent)
      .join("")
      .replace(/[\s▲]+/g, " ")
      .trim();
  const rows = [...table.rows].map((row) =>
    [...row.querySelectorAll(":scope > :not(.picture)")].map((cell) => {
      const notes = [...cell.querySelectorAll(".note")];
      const text = textOf([...cell.childNodes].filter((node) => !notes.includes(node)));
      const isNumber = cell.matches("td.number") && /^[+-]?[\d.,]+[×%]?$/.test(text);
      return [isNumber ? csvNumber(text).replace("×", "") : csvText(text), csvText(textOf(notes))];
    }),
  );
  const hasNotes = rows[0].map((_, place) => rows.some((cells) => cells[place][1]));
  saveCsv(
    name,
    rows.map((cells) => cells.flatMap((pair, place) => (hasNotes[place] ? pair : pair[0]))),
  );
}

// Drawing programs read attributes more surely than style sheets.
export function standaloneSvg(drawing) {
  document.body.append(drawing);
  const nodes = [...drawing.querySelectorAll("*")];
  const styles = nodes.map((node) => DRAWING_STYLES.map((name) => [name, getComputedStyle(node).getPropertyValue(name)]));
  drawing.remove();
  for (const [place, node] of nodes.entries()) filled(node, Object.fromEntries(styles[place]), []);
  const { width, height } = drawing.viewBox.baseVal;
  drawing.prepend(svg("rect", { width, height, fill: "white" }));
  filled(drawing, { width, height, "font-family": "Helvetica, Arial, sans-serif" }, []);
  // XML has no way to write a control character.
  return new XMLSerializer().serializeToString(drawing).replace(/\p{Cc}/gu, " ");
}

async function savePng(name, source) {
  const image = html("img", { src: `data:image/svg+xml,${encodeURIComponent(source)}` });
  await image.decode();
  // Browsers refuse a canvas much taller than this.
  const scale = Math.min(PNG_SCALE, 16_000 / image.naturalHeight);
  const canvas = html("canvas", {
    width: Math.round(scale * image.naturalWidth),
    height: Math.round(scale * image.naturalHeight),
  });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(name, "png", blob));
}

export const saveButton = (text, click) => html("button", { class: "save", type: "button", click }, text);

// `source` gives the text of an SVG file.
export const plotButtons = (name, source) => [
  saveButton("Save SVG", () => download(name, "svg", new Blob([source()], { type: "image/svg+xml" }))),
  saveButton("Save PNG", () => savePng(name, source())),
];

export function offerToSaveWrittenParts() {
  for (const table of document.querySelectorAll("table[data-name]")) {
    (table.closest(".scroll") ?? table).after(
      html(
        "div",
        { class: "buttons" },
        saveButton("Save CSV", () => saveCells(table.dataset.name, table)),
      ),
    );
  }
  for (const image of document.querySelectorAll("figure > img")) {
    const source = () => new TextDecoder().decode(Uint8Array.from(atob(image.src.split(",")[1]), (byte) => byte.charCodeAt(0)));
    image.after(html("div", { class: "buttons" }, plotButtons(image.alt, source)));
  }
}
