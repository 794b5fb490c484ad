// The search of the whole report: genes first, then parameters, terms and diseases.

import { linkTo } from "./address.js";
import { TABLES } from "./data.js";
import { counted, html, joined, note, thousands } from "./elements.js";
import { absentAnswer, answerBox, paragraph } from "./gene.js";
import { DISEASES, FIGURES, GENE, GENES, IMPUTED, lineOf, PARAMETERS, plotOfRows, RESULTS } from "./layouts.js";
import { Listing, titledListing } from "./listing.js";
import { beginsWord, genesNamed, matchingRows, wordsOf } from "./matching.js";
import { glossary } from "./result.js";
import { cutNotice } from "./views.js";

const MOST_NAMED_TERMS = 30;

function found(table, columns, query) {
  return table ? matchingRows(table, table.all, columns, query) : [];
}

// Whether a word that is no gene means anything else in this run.
function isKnownWord(word) {
  const columns = (layout) => layout.searched.filter((name) => !["gene_symbol", "colony_id", "allele_symbol"].includes(name));
  const sources = [
    [TABLES.parameters, PARAMETERS],
    [TABLES.results, RESULTS],
    [TABLES.diseases, DISEASES],
    [TABLES.imputed, IMPUTED],
  ];
  return sources.some(
    ([table, layout]) => table && columns(layout).some((name) => table.columns[name].levels.some(beginsWord(word))),
  );
}

function termLinks(query) {
  const terms = TABLES.results?.texts("mp_term", found(TABLES.results, ["mp_term"], query)) ?? [];
  const link = (term) => html("li", {}, html("a", { href: linkTo("calls", { "calls.find": term.split(" ")[0] }) }, term));
  const more = terms.length > MOST_NAMED_TERMS && note(`and ${thousands(terms.length - MOST_NAMED_TERMS)} more`);
  return (
    terms.length > 0 && [html("h3", {}, "Phenotype terms"), html("ul", {}, terms.slice(0, MOST_NAMED_TERMS).map(link)), more]
  );
}

export function searchPage(query) {
  const { genes, parameters, results, diseases, imputed } = TABLES;
  const words = wordsOf(query);
  const named = new Set(words.flatMap(genesNamed));
  const others = words.filter((word) => !genesNamed(word).length);
  // In a list of genes, an absent one must not be taken for a word of a disease's name.
  const isList = named.size > 1 || (named.size > 0 && /[,;]/.test(query));
  const absent = others.filter((word) =>
    isList
      ? !found(parameters, PARAMETERS.searched, word).length &&
        !found(results, ["finding", "effect_sex", "zygosity"], word).length
      : !isKnownWord(word),
  );
  const rest = words.filter((word) => !absent.includes(word)).join(", ");
  const asText = named.size ? "" : rest;
  const geneRows = named.size
    ? genes.where("gene_symbol", (gene) => named.has(gene))
    : words.length === 1
      ? found(genes, GENES.searched, query)
      : [];
  const part = (title, key, table, layout, wanted) =>
    wanted && titledListing(title, "", key, table, found(table, layout.searched, wanted), layout);
  const parts = [
    titledListing(named.size ? "Genes" : "Genes whose names begin so", "", "genes", genes, geneRows, {
      ...GENES,
      pageRows: named.size ? 100 : 10,
    }),
    part("Parameters", "parameters", parameters, PARAMETERS, asText),
    asText && termLinks(asText),
    part("Diseases", "diseases", diseases, DISEASES, asText),
    part("Results", "results", results, RESULTS, rest),
    !results && part("Imputed scores", "imputed", imputed, IMPUTED, rest),
  ]
    .flat()
    .filter((element) => element);
  const isUnmeasured = named.size > 0 && results && !found(results, RESULTS.searched, rest).length;
  return [
    html("h2", {}, `Search: ${query}`),
    absent.length === 1 && absentAnswer(absent[0]),
    absent.length > 1 && answerBox("absent", `Not in this run: ${absent.join(", ")}`),
    !absent.length && !named.size && words.length === 1 && html("p", { class: "note" }, "No gene of this run has that name."),
    parts,
    !absent.length && !parts.length && paragraph("Nothing in this run matches all of these words."),
    isUnmeasured &&
      paragraph(
        `No result here matches all of these words${results.count === results.total ? ": that was not measured in these mice" : ""}.`,
      ),
    rest && cutNotice("results"),
  ];
}

export function parameterPage(id) {
  const { parameters, results } = TABLES;
  const rows = (parameters?.where("parameter_stable_id", id) ?? []).map((index) => parameters.row(index));
  if (!rows.length) return [html("h2", {}, id), answerBox("absent", "Not in this run")];
  const [calls, tested, untested] = ["calls", "tested", "not_tested"].map((name) =>
    rows.reduce((sum, row) => sum + Number(row[name]), 0),
  );
  const [{ parameter_name: name, procedure_name: procedure }] = rows;
  const layout = {
    ...RESULTS,
    file: name,
    columns: [GENE, ...FIGURES],
    plot: plotOfRows(name, (row, listing) => joined(row.gene_symbol, lineOf(row, listing))),
  };
  return [
    html("h2", {}, name, " ", html("span", { class: "note" }, joined(procedure, id !== name && id))),
    paragraph(
      `${counted(calls, "call")} in ${counted(tested, "test")}.`,
      untested > 0 && ` Another ${thousands(untested)} could not be tested.`,
    ),
    glossary(),
    cutNotice("results"),
    new Listing("results", results, results.where("parameter_stable_id", id), layout).element,
  ];
}
