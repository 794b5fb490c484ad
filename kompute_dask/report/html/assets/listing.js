// A table to search, filter, sort and save. It draws one page of its rows, and keeps its state in the address.

import { address } from "./address.js";
import { counted, distinct, html, thousands } from "./elements.js";
import { matchingRows } from "./matching.js";
import { plotButtons, saveButton, saveRows, standaloneSvg } from "./saving.js";

export const PAGE_ROWS = 25;
const FEW_ROWS = 8; // need no search
const NO_DOUBTS = "no doubts";
const OPTION_NAMES = { both: "both sexes", female: "females only", male: "males only", "female, male": "opposite in the sexes" };
const collator = new Intl.Collator("en", { numeric: true });

export class Listing {
  // See layouts.js for `layout`. `key` tells this table's part of the address from that of others in the view.
  constructor(key, table, rows, layout) {
    Object.assign(this, { key, table, everyRow: rows, layout, pageRows: layout.pageRows ?? PAGE_ROWS });
    this.varies = (name) => table.texts(name, rows).length > 1;
    this.columns = layout.columns.filter(({ name, ifVaried }) => (ifVaried ? this.varies(name) : table.texts(name, rows).length));
    this.headings = this.columns.map(({ name, title, kind = "", under }) =>
      html("th", { class: kind, scope: "col" }, html("button", { click: () => this.sortBy(name) }, title), under?.()),
    );
    this.body = html("tbody");
    this.status = html("span", { role: "status" });
    this.turners = [-1, 1].map((step) => html("button", { click: () => this.turn(step) }, step < 0 ? "Previous" : "Next"));
    const name = layout.file ?? key;
    const saving = [
      saveButton("Save CSV", () => saveRows(name, table, this.rows, layout.unsaved)),
      layout.plot &&
        plotButtons(name, () =>
          standaloneSvg(
            layout.plot(
              this.rows.map((index) => table.row(index)),
              this,
            ),
          ),
        ),
    ];
    this.element = html(
      "div",
      { id: `${key}-table` },
      !layout.isPlain &&
        (rows.length > FEW_ROWS || this.state("find")) &&
        html("div", { class: "controls-row" }, this.searchBox(), this.menus()),
      html(
        "div",
        { class: "scroll" },
        html("table", { class: "listing" }, html("thead", {}, html("tr", {}, this.headings)), this.body),
      ),
      html("div", { class: "pager" }, this.status, saving, rows.length > this.pageRows && this.turners),
    );
    this.select();
  }

  state(name) {
    return address.state.get(`${this.key}.${name}`) ?? "";
  }

  remember(changes) {
    address.amend(Object.fromEntries(Object.entries(changes).map(([name, value]) => [`${this.key}.${name}`, value])));
  }

  choose(changes) {
    this.remember({ ...changes, page: "", open: "" });
    this.select();
  }

  searchBox() {
    const { hint = "Filter…" } = this.layout;
    const input = (event) => this.choose({ find: event.target.value });
    return html("input", { type: "search", placeholder: hint, "aria-label": hint, value: this.state("find"), input });
  }

  menus() {
    return Object.entries(this.layout.filters ?? {}).map(([name, title]) => {
      const options = this.table.texts(name, this.everyRow).sort(collator.compare);
      if (name === "doubts" && options.length) options.unshift(NO_DOUBTS);
      if (options.length < 2 && !this.state(name)) return null;
      const change = (event) => this.choose({ [name]: event.target.value });
      const menu = html("select", { "aria-label": title, change }, html("option", { value: "" }, title));
      const option = (value) => html("option", { value }, (name === "effect_sex" && OPTION_NAMES[value]) || value);
      menu.append(...distinct([...options, this.state(name)]).map(option));
      return Object.assign(menu, { value: this.state(name) });
    });
  }

  // A column's name, with a leading minus for a falling order.
  get sorting() {
    const asked = this.state("sort");
    const text = this.columns.some(({ name }) => name === asked.replace(/^-/, "")) ? asked : (this.layout.sorting ?? "");
    return [text.replace(/^-/, ""), text.startsWith("-") ? -1 : 1];
  }

  select() {
    let rows = this.everyRow;
    for (const name of Object.keys(this.layout.filters ?? {})) {
      if (this.state(name)) rows = this.table.where(name, this.state(name) === NO_DOUBTS ? "" : this.state(name), rows);
    }
    this.rows = this.sorted(matchingRows(this.table, rows, this.layout.searched ?? [], this.state("find")));
    this.draw();
  }

  // Empty cells come last. The levels of numbers are already in order.
  sorted(rows) {
    const [name, direction] = this.sorting;
    if (!name) return rows;
    const { levels, codes, isNumeric } = this.table.columns[name];
    const order = isNumeric ? levels : [...levels].sort(collator.compare);
    const ranks = new Map(order.map((level, rank) => [level, level ? direction * rank : levels.length]));
    const keys = levels.map((level) => ranks.get(level));
    // Rows arrive in the order of the layout's own sorting before rounding, which so settles its ties.
    const isReversed = this.layout.sorting === (direction > 0 ? `-${name}` : name);
    return (isReversed ? rows.toReversed() : [...rows]).sort((a, b) => keys[codes[a]] - keys[codes[b]]);
  }

  sortBy(name) {
    const [sorted, direction] = this.sorting;
    this.choose({ sort: sorted === name && direction > 0 ? `-${name}` : name });
  }

  get page() {
    return Math.max(1, Math.min(parseInt(this.state("page"), 10) || 1, Math.ceil(this.rows.length / this.pageRows)));
  }

  turn(step) {
    this.remember({ page: this.page + step, open: "" });
    this.draw();
    this.element.scrollIntoView();
  }

  draw() {
    const first = (this.page - 1) * this.pageRows;
    const shown = this.rows.slice(first, first + this.pageRows).map((index) => this.table.row(index));
    const [sorted, direction] = this.sorting;
    this.body.replaceChildren();
    for (const [place, row] of shown.entries()) this.drawRow(row, sorted ? undefined : (shown[place - 1] ?? {}));
    this.columns.forEach(({ name }, place) => {
      this.headings[place].setAttribute("aria-sort", name !== sorted ? "none" : direction > 0 ? "ascending" : "descending");
    });
    const range = `${thousands(first + 1)} to ${thousands(first + shown.length)} of ${thousands(this.rows.length)}`;
    const count = shown.length < this.rows.length ? range : counted(shown.length, "row");
    this.status.textContent = shown.length ? count : (this.layout.nothing?.(this.state("find")) ?? "No row matches.");
    this.turners[0].disabled = first === 0;
    this.turners[1].disabled = first + this.pageRows >= this.rows.length;
  }

  // `above` is the row before, as long as the rows are in the table's own order.
  drawRow(row, above) {
    const across = (kind, ...children) => html("tr", { class: kind }, html("td", { colspan: this.columns.length }, children));
    const heading = above && this.layout.heading?.(row, above);
    if (heading) this.body.append(across("group", heading));
    const cells = this.columns.map(({ name, title, cell, kind = "" }) =>
      html("td", { class: kind, "data-title": title }, cell ? cell(row, this, above) : row[name]),
    );
    const line = this.body.appendChild(html("tr", { class: "row" }, cells));
    if (!this.layout.details) return;
    const opened = () => distinct(this.state("open").split("_"));
    const opener = html("button", { class: "opener", "aria-label": "Details", "aria-expanded": false });
    const show = (isOpen) => {
      opener.setAttribute("aria-expanded", isOpen);
      if (isOpen) line.after(across("details", this.layout.details(row)));
      else line.nextSibling.remove();
    };
    cells[0].prepend(opener);
    line.addEventListener("click", (event) => {
      if (event.target.closest("a")) return;
      const others = opened().filter((index) => index !== String(row.index));
      const opens = opener.getAttribute("aria-expanded") === "false";
      this.remember({ open: (opens ? [...others, row.index] : others).join("_") });
      show(opens);
    });
    if (opened().includes(String(row.index))) show(true);
  }
}

// Nothing, for a table that the run lacks or that has no such rows.
export function titledListing(title, introduction, key, table, rows, layout) {
  if (!rows?.length) return [];
  return [
    html("h3", {}, title),
    introduction && html("p", { class: "note" }, introduction),
    new Listing(key, table, rows, layout).element,
  ];
}
