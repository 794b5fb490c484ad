// A gene's page. "Nothing found", "could not be tested" and "not in this run" are different answers.

import { geneLink } from "./address.js";
import { DATA, inOrderOf, shelved, TABLES } from "./data.js";
import { between, counted, distinct, html, notice, thousands, unbroken } from "./elements.js";
import { miceFigure } from "./figure.js";
import { IMPUTED, LINES, MEASURED, MODELS, POOLED, PROCEDURES, profileLayout, SIMILAR } from "./layouts.js";
import { Listing, titledListing } from "./listing.js";
import { genesNamed, isUnmeasured, similarGenes } from "./matching.js";
import { arrow, gallery, glossary, showCommand } from "./result.js";

const [MOST_NAMED_CALLS, FIRST_PLOTS] = [8, 2];
const LIVING = {
  lethal: "Homozygotes die before weaning",
  subviable: "Homozygotes are subviable: fewer than expected reach weaning",
  viable: "Homozygotes are viable",
};

export const answerBox = (kind, headline, ...children) =>
  html("div", { class: `verdict answer ${kind}` }, html("p", { class: "headline" }, headline), children);
export const paragraph = (...children) => children[0] && html("p", {}, children);
const ofGene = (table, gene) => table?.where("gene_symbol", gene) ?? [];

export function absentAnswer(name) {
  const similar = similarGenes(name);
  return answerBox(
    "absent",
    `${name}: not in this run`,
    paragraph("No gene, colony or allele of the run has this name."),
    document.getElementById("parameters") &&
      paragraph("A trait may go by another name: see ", html("a", { href: "#parameters" }, "what was measured"), "."),
    similar.length > 0 && paragraph("Similar names: ", between(similar.map(geneLink), ", ")),
  );
}

function namedCalls({ table, rows: results }) {
  const rows = table
    .where("answer_code", "call", results)
    .map((index) => table.row(index))
    .sort((a, b) => a.p_value - b.p_value);
  const names = distinct(rows.map((row) => (row.verdict && row.finding) || arrow(row) + row.parameter_name));
  return (
    names.slice(0, MOST_NAMED_CALLS).join("; ") +
    (names.length > MOST_NAMED_CALLS ? `; and ${names.length - MOST_NAMED_CALLS} more` : "")
  );
}

// By a gene's answer: the kind of its box, and the box's first sentence.
const NO_CALL = ["partly", ({ tests }) => `No call in ${tests}.`];
const ANSWERS = {
  call: ["found", ({ results }) => namedCalls(results)],
  pooled_call: ["found", ({ tests }) => `No single line has a call in ${tests}. See the pooled results below.`],
  discovery: NO_CALL,
  one_sex: NO_CALL,
  cannot_tell: NO_CALL,
  nothing_found: [
    "yes",
    ({ tests }) =>
      `No call in ${tests}, at p < ${DATA.alpha}. That does not prove there is no effect: the intervals show how large one could be.`,
  ],
  not_tested: [
    "partly",
    ({ untested, reasons }) => `It is in the run, but none of its ${counted(untested, "test")} could be made: ${reasons}.`,
  ],
};

function geneAnswer(gene, results) {
  if (gene.answer_code === "no_results")
    return answerBox("absent", gene.answer, paragraph("This run has no analyses of mice of its own."));
  const [calls, tested, untested, discoveries, underpowered] = [
    "calls",
    "tested",
    "not_tested",
    "uncalled_at_q_05",
    "underpowered",
  ].map((name) => Number(gene[name]));
  const linesDiffer = TABLES.lines.texts("homozygote_viability", ofGene(TABLES.lines, gene.gene_symbol)).length > 1;
  const [tests, reasons] = [counted(tested, "test"), results.table.texts("not_tested_because", results.rows).join("; ")];
  const remarks = [
    discoveries &&
      `${thousands(discoveries)} ${calls ? "more " : ""}${discoveries > 1 ? "have" : "has"} q < ${DATA.fdr} without being a call.`,
    underpowered && `In ${thousands(underpowered)}, the design was too small for any effect to be called.`,
    tested && untested && `Another ${thousands(untested)} could not be tested${reasons && `: ${reasons}`}.`,
  ];
  const [kind, sentence] = ANSWERS[gene.answer_code];
  return answerBox(
    kind,
    calls ? `${counted(calls, "call")} in ${tests}` : gene.answer,
    paragraph(unbroken(sentence({ results, tests, untested, reasons }))),
    paragraph(distinct(remarks).join(" ")),
    paragraph(LIVING[gene.homozygote_viability], linesDiffer ? ", though not in every line." : "."),
  );
}

function profile(gene, { table: results, rows }) {
  const { procedures } = TABLES;
  const counts = ofGene(procedures, gene.gene_symbol);
  const heading = (name) => {
    const { calls, tested, not_tested } = procedures.row(procedures.where("procedure_name", name, counts)[0]);
    const untested = Number(not_tested) ? `, ${not_tested} not tested` : "";
    return [
      html("b", {}, name),
      " ",
      html("span", { class: "note" }, `${counted(calls, "call")} in ${counted(tested, "test")}${untested}`),
    ];
  };
  const total = Number(gene.tested) + Number(gene.not_tested);
  const isCut = rows.length < total;
  const nothing = (query) => {
    if (isCut) return "No result here matches, but it may be one of those left out.";
    return isUnmeasured(results, rows, query) ? "That was not measured in this gene's mice." : "No result matches all of that.";
  };
  return [
    html("h3", {}, "Results"),
    glossary(),
    isCut &&
      notice(
        `The run is too large for this file to hold everything. It has ${thousands(rows.length)} of this gene's ${thousands(total)} results, the strongest. A site (report --site) has all, as has:`,
        showCommand({ gene: gene.gene_symbol }),
      ),
    new Listing("profile", results, rows, {
      ...profileLayout(gene.gene_symbol, heading, ofGene(TABLES.lines, gene.gene_symbol).length > 1),
      nothing,
    }).element,
    isCut &&
      titledListing("Every procedure", "", "procedures", procedures, counts, {
        ...PROCEDURES,
        file: `${gene.gene_symbol} procedures`,
      }),
  ];
}

export const POOLED_MEANING =
  "Lines of one gene and zygosity, combined over colonies and centres. A small disagreement p means that they differ among themselves.";

// By shelf: a title, an introduction and a layout.
const GENE_PARTS = {
  similar: [
    "Genes that look alike",
    "By their measured Z-scores, on a scale to 1. Each shares a clear effect with it, and parameters that go together count once.",
    SIMILAR,
  ],
  pooled: ["Pooled results", POOLED_MEANING, POOLED],
  models: [
    "Disease models",
    "A score from 0 to 100 says how much of a disease a line shows. It does not identify the disease's gene.",
    MODELS,
  ],
  measured: ["Measured scores", "", MEASURED],
  imputed: [
    "Imputed scores",
    "Predictions for phenotypes that were not measured. They are no evidence about this gene.",
    IMPUTED,
  ],
};

async function genePart(gene, key) {
  const [title, introduction, layout] = GENE_PARTS[key];
  const [{ table, rows }, total] = [await shelved(key, [gene.gene_symbol]), Number(gene[`n_${key}`])];
  const columns = layout.columns.filter((column) => key === "models" || column.name !== "gene_symbol");
  if (key === "imputed") columns.push({ name: "zygosity", title: "Zygosity" });
  return [
    titledListing(title, introduction, key, table, rows, { ...layout, columns, file: `${gene.gene_symbol} ${key}` }),
    key === "similar" &&
      total === 0 && [
        html("h3", {}, title),
        paragraph("None clearly shares an effect with it. Only numeric parameters of genes with a symbol are compared."),
      ],
    rows.length < total &&
      notice(
        `${title}: ${thousands(total - rows.length)} weaker rows are left out of this file. They are in ${DATA.tables[key].source}/.`,
      ),
  ];
}

export async function genePage(name) {
  const [symbol] = genesNamed(name);
  if (symbol === undefined) return [html("h2", {}, name), absentAnswer(name)];
  const gene = TABLES.genes.row(ofGene(TABLES.genes, symbol)[0]);
  const [results, ...others] = await Promise.all([
    shelved("results", [symbol]),
    ...Object.keys(GENE_PARTS).map((key) => genePart(gene, key)),
  ]);
  const { table, rows } = results;
  const plotted = rows.length ? inOrderOf(table, "p_value", table.where("plot", Boolean, rows)) : [];
  const calls = plotted.length ? table.where("answer_code", "call", plotted) : [];
  const parts = [
    titledListing("Lines", "", "lines", TABLES.lines, ofGene(TABLES.lines, symbol), { ...LINES, file: `${symbol} lines` }),
    rows.length > 0 && profile(gene, results),
    calls.length
      ? gallery("The mice behind its calls", table, calls, miceFigure, FIRST_PLOTS)
      : gallery("The mice behind its strongest result", table, plotted.slice(0, 1), miceFigure),
    others,
  ].flat(Infinity);
  const jumps = parts
    .filter((element) => element?.tagName === "H3")
    .map((heading) => html("button", { click: () => heading.scrollIntoView() }, heading.textContent));
  return [
    html("h2", {}, symbol, " ", html("span", { class: "note" }, gene.gene_accession_id)),
    geneAnswer(gene, results),
    jumps.length > 2 && html("div", { class: "buttons contents" }, jumps),
    parts,
  ];
}
