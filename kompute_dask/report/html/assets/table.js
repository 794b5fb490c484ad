// A searchable, sortable table that keeps its rows as columns and draws one page of them.

const PAGE_ROWS = 15;
const collator = new Intl.Collator("en", { numeric: true });

class Listing {
  // `layout.columns` are {name, title, cell, kind}. `layout.filters` name the columns that get a menu.
  constructor(container, data, count, layout) {
    Object.assign(this, { data, count, layout, sorting: layout.sorting, page: 0 });
    const refresh = () => this.select();
    this.search = html("input", { type: "search", placeholder: layout.hint, "aria-label": layout.hint, input: refresh });
    this.menus = Object.entries(layout.filters)
      .filter(([name]) => data[name].levels.length > 1)
      .map(([name, title]) => {
        const options = data[name].levels.map((level, code) => html("option", { value: code }, level || "none"));
        return [name, html("select", { "aria-label": title, change: refresh }, html("option", { value: -1 }, title), options)];
      });
    this.columns = layout.columns.filter(({ name }) => !data[name].levels || data[name].levels.some((level) => level));
    this.headings = this.columns.map(({ name, title, kind }) =>
      html("th", { class: kind ?? "", click: () => this.sortBy(name) }, html("button", {}, title)),
    );
    this.body = html("tbody");
    this.status = html("span", { role: "status" });
    this.turners = [-1, 1].map((step) => html("button", { click: () => this.turn(step) }, step < 0 ? "Previous" : "Next"));
    container.append(
      html("div", { class: "controls-row" }, this.search, this.menus.map(([, menu]) => menu)),
      html("div", { class: "scroll" }, html("table", { class: "listing" }, html("thead", {}, html("tr", {}, this.headings)), this.body)),
      html("div", { class: "pager" }, this.status, this.turners),
    );
    this.select();
  }

  row(index) {
    const cell = (column) => (column.levels ? column.levels[column.codes[index]] : column.values[index]);
    return Object.fromEntries(Object.entries(this.data).map(([name, column]) => [name, cell(column)]));
  }

  // A row must hold every word, in any of its text columns.
  select() {
    let rows = [...Array(this.count).keys()];
    for (const [name, menu] of this.menus) {
      const code = Number(menu.value);
      if (code >= 0) rows = rows.filter((index) => this.data[name].codes[index] === code);
    }
    const texts = Object.entries(this.data).filter(([name, column]) => column.levels && !this.layout.unsearched.includes(name));
    for (const word of this.search.value.toLowerCase().split(/\s+/).filter((word) => word)) {
      const found = texts.map(([, { levels, codes }]) => [levels.map((level) => level.toLowerCase().includes(word)), codes]);
      rows = rows.filter((index) => found.some(([holdsWord, codes]) => holdsWord[codes[index]]));
    }
    this.rows = this.sorting ? this.sorted(rows) : rows;
    this.page = 0;
    this.draw();
  }

  sorted(rows) {
    const [name, direction] = this.sorting;
    const { levels, codes, values } = this.data[name];
    let keys = values;
    if (levels) {
      const ranks = new Map([...levels].sort(collator.compare).map((level, rank) => [level, level ? rank : null]));
      keys = codes.map((code) => ranks.get(levels[code]));
    }
    return rows.sort((a, b) => (keys[a] === null) - (keys[b] === null) || direction * (keys[a] - keys[b]));
  }

  sortBy(name) {
    this.sorting = [name, this.sorting?.[0] === name ? -this.sorting[1] : 1];
    this.select();
  }

  turn(step) {
    this.page += step;
    this.draw();
  }

  draw() {
    const first = this.page * PAGE_ROWS;
    const shown = this.rows.slice(first, first + PAGE_ROWS);
    this.body.replaceChildren(...shown.map((index) => this.drawRow(this.row(index))));
    this.columns.forEach(({ name }, place) => {
      const direction = this.sorting?.[0] === name ? this.sorting[1] : 0;
      this.headings[place].setAttribute("aria-sort", ["descending", "none", "ascending"][direction + 1]);
    });
    const range = `${thousands(first + 1)} to ${thousands(first + shown.length)} of ${thousands(this.rows.length)}`;
    this.status.textContent = shown.length ? range : this.layout.nothing;
    this.turners[0].disabled = first === 0;
    this.turners[1].disabled = first + PAGE_ROWS >= this.rows.length;
  }

  drawRow(row) {
    const cells = this.columns.map(({ name, cell, kind }) => html("td", { class: kind ?? "" }, cell ? cell(row) : row[name]));
    const line = html("tr", {}, cells);
    if (!this.layout.details) return line;
    const toggle = () => {
      const opens = line.getAttribute("aria-expanded") === "false";
      line.setAttribute("aria-expanded", opens);
      if (!opens) return line.nextSibling.remove();
      const details = html("div");
      line.after(html("tr", { class: "details" }, html("td", { colspan: cells.length }, details)));
      this.layout.details(details, row);
    };
    const keydown = (event) => event.key === "Enter" && toggle();
    return filled(line, { tabindex: 0, "aria-expanded": false, click: toggle, keydown }, []);
  }
}
