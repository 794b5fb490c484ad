// A gene's page. "Nothing found", "could not be tested" and "not in this run" are different answers.

import { geneLink } from "./address.js";
import { DATA, TABLES } from "./data.js";
import { between, counted, distinct, html, notice, thousands, unbroken } from "./elements.js";
import { DISEASES, IMPUTED, LINES, MEASURED, POOLED, PROCEDURES, profileLayout } from "./layouts.js";
import { Listing, titledListing } from "./listing.js";
import { genesNamed, similarGenes } from "./matching.js";
import { arrow, glossary, showCommand } from "./result.js";

const MOST_NAMED_CALLS = 8;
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
    paragraph("No gene, colony or allele of the run has this name, so the run says nothing about it."),
    similar.length > 0 && paragraph("Similar names: ", between(similar.map(geneLink), ", ")),
  );
}

function namedCalls(calls) {
  const rows = calls.map((index) => TABLES.results.row(index)).sort((a, b) => a.p_value - b.p_value);
  const names = distinct(rows.map((row) => (row.verdict && row.finding) || arrow(row) + row.parameter_name));
  return (
    names.slice(0, MOST_NAMED_CALLS).join("; ") +
    (names.length > MOST_NAMED_CALLS ? `; and ${names.length - MOST_NAMED_CALLS} more` : "")
  );
}

// By a gene's answer: the kind of its box, and the box's first sentence.
const NO_CALL = ["partly", ({ tests }) => `No call in ${tests}.`];
const ANSWERS = {
  call: ["found", ({ rows }) => namedCalls(TABLES.results.where("answer_code", "call", rows))],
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

function geneAnswer(gene, rows) {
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
  const [tests, reasons] = [counted(tested, "test"), TABLES.results.texts("not_tested_because", rows).join("; ")];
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
    paragraph(unbroken(sentence({ rows, tests, untested, reasons }))),
    paragraph(distinct(remarks).join(" ")),
    paragraph(LIVING[gene.homozygote_viability], linesDiffer ? ", though not in every line." : "."),
  );
}

function profile(gene, rows) {
  const { results, procedures } = TABLES;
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
  const nothing = isCut
    ? "No result here matches, but it may be one of those left out."
    : "No result matches: that was not measured in this gene's mice.";
  return [
    html("h3", {}, "Results"),
    glossary(),
    isCut &&
      notice(
        `The run is too large for this file to hold everything. It has ${thousands(rows.length)} of this gene's ${thousands(total)} results, the strongest. For all of them:`,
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

export function genePage(name) {
  const [symbol] = genesNamed(name);
  if (symbol === undefined) return [html("h2", {}, name), absentAnswer(name)];
  const gene = TABLES.genes.row(ofGene(TABLES.genes, symbol)[0]);
  const results = ofGene(TABLES.results, symbol);
  const part = (key, title, introduction, layout) => {
    const [rows, total] = [ofGene(TABLES[key], symbol), Number(gene[`n_${key}`])];
    const columns = layout.columns.filter((column) => key === "diseases" || column.name !== "gene_symbol");
    if (key === "imputed") columns.push({ name: "zygosity", title: "Zygosity" });
    return [
      titledListing(title, introduction, key, TABLES[key], rows, { ...layout, columns, file: `${symbol} ${key}` }),
      rows.length < total &&
        notice(
          `${title}: ${thousands(total - rows.length)} weaker rows are left out of this file. They are in ${DATA.tables[key].source}/.`,
        ),
    ];
  };
  const parts = [
    part("lines", "Lines", "", LINES),
    results.length > 0 && profile(gene, results),
    part("pooled", "Pooled results", POOLED_MEANING, POOLED),
    part(
      "diseases",
      "Disease models",
      "A score from 0 to 100 says how much of a disease a line shows. It does not identify the disease's gene.",
      DISEASES,
    ),
    part("measured", "Measured scores", "", MEASURED),
    part(
      "imputed",
      "Imputed scores",
      "Predictions for phenotypes that were not measured. They are no evidence about this gene.",
      IMPUTED,
    ),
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
