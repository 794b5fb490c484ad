// The run's tables. Every figure arrives as the text to show, so the page rounds nothing.

export const DATA = JSON.parse(document.getElementById("data").textContent);
export const TABLES = {};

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

export const unpack = async (data) => (typeof data === "string" ? inflated(data).json() : data);

// A column has each of its texts once, as `levels`, and a code for each row. See packing.py.
export class Table {
  static async unpack({ rows, total, columns }) {
    const decode = async ([name, { levels, codes, isNumeric }]) => {
      const planes = new Uint8Array(await inflated(codes).arrayBuffer());
      return [name, { levels: await unpack(levels), codes: wholeCodes(planes, rows), isNumeric }];
    };
    const decoded = Object.fromEntries(await Promise.all(Object.entries(columns).map(decode)));
    return Object.assign(new Table(), { count: rows, total, columns: decoded });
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
