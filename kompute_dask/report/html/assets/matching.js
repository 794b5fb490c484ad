// What a query finds. A word matches where a word of the text begins with it, so `male` does not find `female`.

import { TABLES } from "./data.js";
import { distinct } from "./elements.js";

const folded = (text) => text.trim().toLowerCase();
const SEPARATORS = /[\s,;]+/;

// People's words for those of the tables.
const SYNONYMS = [
  [/^(increas(e|es|ed|ing)|high(er)?|raised|elevated|up|more)$/i, "increased"],
  [/^((decreas|reduc)(e|es|ed|ing)|low(er)?|lowered|down|less|fewer)$/i, "decreased"],
  [/^homozygous$/i, "homozygote"],
  [/^heterozygous$/i, "heterozygote"],
  [/^significant$/i, "call"],
  [/^un(certain|clear)$/i, "not certain"],
];
const FILLER = /^(a|an|and|the|in|of|for|with|genes?|mice|mouse)$/i;
// These may describe a result, whether or not any here does.
const DESCRIPTION = /^(increased|decreased|abnormal|(fe)?male|(homo|hetero|hemi)zygote|call|lethal|(sub)?viable|(in)?fertile)$/i;

function formsOf(word) {
  const singular = word.length > 3 ? [word.replace(/ies$/i, "y"), word.replace(/(?<=(ss|x|ch|sh))es$|(?<![siu])s$/i, "")] : [];
  return distinct([word, ...singular, ...SYNONYMS.map(([pattern, meaning]) => pattern.test(word) && meaning)]);
}

export const isDescription = (word) => formsOf(word).some((form) => DESCRIPTION.test(form));

export function beginsWord(word) {
  const literals = formsOf(word).map((form) => form.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  const start = /^[\p{L}\p{N}]/u.test(word) ? "(?:^|[^\\p{L}\\p{N}])" : "";
  const pattern = new RegExp(`${start}(?:${literals.join("|")})`, "iu");
  return (text) => pattern.test(text);
}

// The rows that have this very name or id, in any letter case.
export const rowsNamed = (table, columns, name) =>
  table ? [...new Set(columns.flatMap((column) => table.where(column, (text) => folded(text) === folded(name))))] : [];

let genesByName;

// The genes with this symbol, MGI id, colony or allele. Letter case matters only to tell two symbols apart.
export function genesNamed(name) {
  if (!genesByName) {
    genesByName = new Map();
    const aliases = [
      ["lines", "allele_symbol"],
      ["lines", "colony_id"],
      ["genes", "gene_accession_id"],
      ["genes", "gene_symbol"],
    ];
    for (const [source, column] of aliases.filter(([source]) => TABLES[source])) {
      const [table, found] = [TABLES[source], new Map()];
      for (const index of table.where(column, Boolean)) {
        const key = folded(table.text(column, index));
        found.set(key, distinct([...(found.get(key) ?? []), table.text("gene_symbol", index)]));
      }
      for (const [key, genes] of found) genesByName.set(key, genes);
    }
  }
  const genes = genesByName.get(folded(name)) ?? [];
  return genes.includes(name.trim()) ? [name.trim()] : genes;
}

// A gene's name may itself hold spaces or commas.
export function wordsOf(query) {
  if (genesNamed(query).length) return [query.trim()];
  const words = distinct(
    query.split(/[,;]/).flatMap((part) => (genesNamed(part).length ? [part.trim()] : part.split(SEPARATORS))),
  );
  const telling = words.filter((word) => !FILLER.test(word) || genesNamed(word).length);
  return telling.length ? telling : words;
}

// A row must hold every word. Words that name genes ask for any of those genes, and for no longer name.
export function matchingRows(table, rows, columns, query) {
  const words = wordsOf(query);
  if (!words.length || !rows.length) return rows;
  const holdsAll = (wanted, searched) => {
    const tests = wanted.map((word) => searched.map((name) => table.test(name, beginsWord(word))));
    return (index) => tests.every((inColumns) => inColumns.some((holds) => holds(index)));
  };
  const genes = new Set(columns.includes("gene_symbol") ? words.flatMap(genesNamed) : []);
  if (!genes.size) return rows.filter(holdsAll(words, columns));
  const others = columns.filter((name) => !["gene_symbol", "gene_accession_id", "allele_symbol", "colony_id"].includes(name));
  const isNamed = table.test("gene_symbol", (gene) => genes.has(gene));
  const holdsRest = holdsAll(
    words.filter((word) => !genesNamed(word).length),
    others,
  );
  // CD4 is a gene, and also a word in the names of parameters.
  const holdsAsText = holdsAll(words, others);
  return rows.filter((index) => (isNamed(index) && holdsRest(index)) || holdsAsText(index));
}

// Whether the query names a parameter of the run that none of these results has.
export function isUnmeasured(table, rows, query) {
  const words = wordsOf(query).filter((word) => !isDescription(word) && !genesNamed(word).length);
  const has = (own, among) =>
    matchingRows(own, among, ["parameter_name", "parameter_stable_id", "procedure_name"], words.join(" ")).length > 0;
  return words.length > 0 && has(TABLES.parameters, TABLES.parameters.all) && !has(table, rows);
}

function editDistance(first, second) {
  let previous = [...Array(second.length + 1).keys()];
  for (let i = 0; i < first.length; i++) {
    const current = [i + 1];
    for (let j = 0; j < second.length; j++)
      current.push(Math.min(previous[j] + (first[i] !== second[j]), previous[j + 1] + 1, current[j] + 1));
    previous = current;
  }
  return previous.at(-1);
}

export function similarGenes(name, most = 8) {
  const wanted = folded(name);
  const distance = (gene) => {
    if (gene.startsWith(wanted)) return 1 - 1 / gene.length;
    return Math.abs(gene.length - wanted.length) > 2 ? Infinity : editDistance(gene, wanted);
  };
  return TABLES.genes.columns.gene_symbol.levels
    .map((gene) => [distance(folded(gene)), gene])
    .filter(([apart, gene]) => gene && apart <= (wanted.length > 3 ? 2 : 1))
    .sort(([a], [b]) => a - b)
    .slice(0, most)
    .map(([, gene]) => gene);
}
