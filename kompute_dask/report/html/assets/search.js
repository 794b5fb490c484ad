// The search of the whole report: exact names first, then genes, parameters, terms and diseases.

import { linkTo } from "./address.js";
import { IS_SITE, shelved, TABLES } from "./data.js";
import { counted, html, joined, thousands } from "./elements.js";
import { absentAnswer, answerBox, paragraph } from "./gene.js";
import { DISEASES, FIGURES, GENE, GENES, IMPUTED, lineOf, PARAMETERS, plotOfRows, RESULTS, TERMS } from "./layouts.js";
import { Listing, titledListing } from "./listing.js";
import { beginsWord, genesNamed, isDescription, isUnmeasured, matchingRows, rowsNamed, wordsOf } from "./matching.js";
import { glossary } from "./result.js";
import { cutNotice } from "./views.js";

// By the view that shows one: the table that lists them, their id and their name.
const NAMED = {
  disease: ["diseases", "disease_id", "disease_name"],
  term: ["terms", "mp_term_id", "mp_term_name"],
  parameter: ["parameters", "parameter_stable_id", "parameter_name"],
};
const exactRows = ([source, ...columns], query) => rowsNamed(TABLES[source], columns, query);

// An exact name or id leads straight to its page, a gene's before any other.
export function addressFor(query) {
  const genes = genesNamed(query).map((name) => linkTo("gene", { name }));
  const others = Object.entries(NAMED).flatMap(([view, [source, id, name]]) =>
    exactRows([source, id, name], query).map((index) => linkTo(view, { id: TABLES[source].text(id, index) })),
  );
  const exact = new Set(genes.length ? genes : others);
  return exact.size === 1 ? [...exact][0] : linkTo("search", { for: query });
}

const found = (table, columns, query, rows = table?.all ?? []) => matchingRows(table, rows, columns, query);

// Whether a word that is no gene means anything else in this run.
function isKnownWord(word, results) {
  const columns = (layout) => layout.searched.filter((name) => !/^(gene_symbol|known_genes|colony_id|allele_symbol)$/.test(name));
  const sources = [
    [TABLES.parameters, PARAMETERS],
    [TABLES.terms, TERMS],
    [results, RESULTS],
    [TABLES.diseases, DISEASES],
    [TABLES.imputed, IMPUTED],
  ];
  return sources.some(
    ([table, layout]) => table && columns(layout).some((name) => table.columns[name].levels.some(beginsWord(word))),
  );
}

// A site has the results of any gene at hand, but of all genes together only the calls.
const searchedResults = (genes) =>
  genes.length
    ? shelved("results", genes)
    : IS_SITE
      ? shelved("calls", ["call"])
      : { table: TABLES.results, rows: TABLES.results?.all ?? [] };

export async function searchPage(query) {
  const { genes, parameters } = TABLES;
  const words = wordsOf(query);
  const named = [...new Set(words.flatMap(genesNamed))];
  const { table: results, rows } = await searchedResults(named);
  // In a list of genes, an absent one must not be taken for a word of a disease's name.
  const isList = named.length > 1 || (named.length > 0 && /[,;]/.test(query));
  const isKnown = (word) =>
    isList
      ? found(parameters, PARAMETERS.searched, word).length || found(results, ["finding", "zygosity"], word, rows).length
      : isKnownWord(word, results);
  const absent = words.filter((word) => !genesNamed(word).length && !isDescription(word) && !isKnown(word));
  const rest = words.filter((word) => !absent.includes(word)).join(", ");
  const measured = wordsOf(rest)
    .filter((word) => !isDescription(word))
    .join(", ");
  const geneRows = named.length
    ? genes.where("gene_symbol", (gene) => named.includes(gene))
    : words.length === 1
      ? found(genes, GENES.searched, query)
      : [];
  const part = (title, view, layout) => {
    const [[key], exact] = [NAMED[view], exactRows(NAMED[view], query)];
    // A disease's name may well hold a gene's.
    const others = found(
      TABLES[key],
      layout.searched.filter((name) => name !== "gene_symbol"),
      view === "parameter" ? measured : rest,
    );
    const own = { ...layout, pageRows: 10 };
    return [
      titledListing(`${title} of that very name`, "", `exact-${key}`, TABLES[key], exact, own),
      rest &&
        !isList &&
        (measured || view !== "parameter") &&
        titledListing(
          title,
          "",
          key,
          TABLES[key],
          others.filter((index) => !exact.includes(index)),
          own,
        ),
    ];
  };
  const [diseases, terms, measures] = [
    part("Diseases", "disease", DISEASES),
    part("Phenotypes", "term", TERMS),
    part("Parameters", "parameter", PARAMETERS),
  ];
  const matching = rest ? found(results, RESULTS.searched, rest, rows) : [];
  const imputed = named.length ? await shelved("imputed", results ? [] : named) : { table: TABLES.imputed };
  const parts = [
    [diseases[0], terms[0], measures[0]],
    titledListing(named.length ? "Genes" : "Genes whose names begin so", "", "genes", genes, geneRows, {
      ...GENES,
      pageRows: named.length ? 100 : 10,
    }),
    [measures[1], terms[1], diseases[1]],
    titledListing(IS_SITE && !named.length ? "Calls" : "Results", "", "results", results, matching, RESULTS),
    !results &&
      rest &&
      titledListing(
        "Imputed scores",
        "",
        "imputed",
        imputed.table,
        found(imputed.table, IMPUTED.searched, rest, imputed.rows),
        IMPUTED,
      ),
  ]
    .flat(Infinity)
    .filter((element) => element);
  const isWhole = IS_SITE || results?.count === results?.total;
  return [
    html("h2", {}, `Search: ${query}`),
    absent.length === 1 && absentAnswer(absent[0]),
    absent.length > 1 && answerBox("absent", `Not in this run: ${absent.join(", ")}`),
    parts,
    !absent.length && !parts.length && paragraph("Nothing in this run matches all of these words."),
    rows.length > 0 &&
      named.length > 0 &&
      !matching.length &&
      paragraph(
        isWhole && isUnmeasured(results, rows, rest)
          ? "That was not measured in these mice."
          : "No result here matches all of these words.",
      ),
    rest && !IS_SITE && cutNotice("results"),
  ];
}

export async function parameterPage(id) {
  const { parameters } = TABLES;
  const { table: results, rows: own } = await shelved("parameter", [id]);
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
    !IS_SITE && cutNotice("results"),
    new Listing("results", results, own, layout).element,
  ];
}
