// The run's tables. Every figure arrives as the text to show, so the page rounds nothing.

export const DATA = JSON.parse(document.getElementById("data").textContent);
export const TABLES = {};
export const IS_SITE = "edition" in DATA;

function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

function wholeCodes(planes, rows) {
  const codes = new (planes.length > 2 * rows ? Uint32Array : Uint16Array)(rows);
  for (let start = 0, shift = 0; start < planes.length; start += rows, shift += 8) {
    for (let row = 0; row < rows; row++) codes[row] |= planes[start + row] << shift;
  }
  return codes;
}

const byValue = (a, b) => (a && b ? a - b : a.length - b.length);

// A column has each of its texts once, as `levels`, and a code for each row. See packing.py.
export class Table {
  static async unpack({ rows, total, columns, codes }) {
    const planes = new Uint8Array(await inflated(codes).arrayBuffer());
    const described = typeof columns === "string" ? await inflated(columns).json() : columns;
    let end = 0;
    const decoded = Object.entries(described).map(([name, { levels, width, isNumeric }]) => {
      end += width * rows;
      return [name, { levels: levels.split("\n"), codes: wholeCodes(planes.subarray(end - width * rows, end), rows), isNumeric }];
    });
    return Object.assign(new Table(), { count: rows, total, columns: Object.fromEntries(decoded) });
  }

  static joined(tables) {
    if (tables.length === 1) return tables[0];
    const columns = Object.entries(tables[0].columns).map(([name, { isNumeric }]) => {
      const parts = tables.map((table) => table.columns[name]);
      const levels = [...new Set(parts.flatMap((part) => part.levels))];
      const places = new Map((isNumeric ? levels.sort(byValue) : levels).map((level, code) => [level, code]));
      const codes = parts.flatMap((part) => Array.from(part.codes, (code) => places.get(part.levels[code])));
      return [name, { levels, codes, isNumeric }];
    });
    const count = tables.reduce((sum, table) => sum + table.count, 0);
    return Object.assign(new Table(), { count, total: count, columns: Object.fromEntries(columns) });
  }

  get all() {
    this.everyRow ??= Array.from({ length: this.count }, (_, index) => index);
    return this.everyRow;
  }

  text(name, index) {
    const column = this.columns[name];
    return column.levels[column.codes[index]];
  }

  row(index) {
    return Object.fromEntries([["index", index], ...Object.keys(this.columns).map((name) => [name, this.text(name, index)])]);
  }

  // A test of rows, from a test of a column's texts.
  test(name, accepts) {
    const { levels, codes } = this.columns[name];
    const accepted = levels.map(accepts);
    return (index) => accepted[codes[index]];
  }

  where(name, wanted, rows = this.all) {
    return rows.filter(this.test(name, typeof wanted === "function" ? wanted : (text) => text === wanted));
  }

  // A column's texts in these rows, without the empty one.
  texts(name, rows) {
    const { levels, codes } = this.columns[name];
    const seen = new Uint8Array(levels.length);
    for (const index of rows) seen[codes[index]] = 1;
    return levels.filter((level, code) => seen[code] && level);
  }
}

const [LOADING, RECEIVED] = [new Map(), new Map()];
globalThis.receiveData = (name, content) => RECEIVED.set(name, content);

// A site's files are scripts, since a page opened from disk may load nothing else. See shelves.py.
function fetched(name) {
  return new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: `data/${name}.js?${DATA.edition}` });
    script.onload = script.onerror = () => {
      script.remove();
      if (RECEIVED.has(name)) resolve(RECEIVED.get(name));
      else reject(new Error(`data/${name}.js could not be loaded. A site needs its whole folder, not index.html alone.`));
      RECEIVED.delete(name);
    };
    document.head.append(script);
  });
}

// What `read` makes of a file of the site, or of that part of the single page.
export function dataFile(name, read) {
  if (!LOADING.has(name)) {
    LOADING.set(name, (IS_SITE ? fetched(name) : Promise.resolve(DATA.files[name])).then(read));
    LOADING.get(name).catch(() => LOADING.delete(name));
  }
  return LOADING.get(name);
}

// The rows that have any of these keys on a shelf, such as the results of some genes: {table, rows}.
export async function shelved(shelf, keys) {
  const [name, column] = DATA.shelves[shelf];
  const isWanted = (key) => keys.includes(key);
  const files = TABLES.keys?.texts("file", TABLES.keys.where("key", isWanted, TABLES.keys.where("shelf", shelf))) ?? [];
  const table = files.length ? Table.joined(await Promise.all(files.map((file) => dataFile(file, Table.unpack)))) : TABLES[name];
  return { table, rows: table?.where(column, isWanted) ?? [] };
}

// Rows in order of a column of numbers, with the empty cells last.
export function inOrderOf(table, name, rows) {
  const { levels, codes } = table.columns[name];
  const rank = (index) => (levels[codes[index]] ? codes[index] : levels.length);
  return [...rows].sort((a, b) => rank(a) - rank(b));
}
