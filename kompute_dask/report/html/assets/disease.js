// The pages that lead to genes from the other side: a disease's, and a phenotype term's.

import { geneLink } from "./address.js";
import { DATA, inOrderOf, shelved, TABLES } from "./data.js";
import { awaiting, between, counted, html, notice, thousands } from "./elements.js";
import { miceFigure } from "./figure.js";
import { answerBox, paragraph } from "./gene.js";
import { listOf, MODELS, RESULTS } from "./layouts.js";
import { titledListing } from "./listing.js";
import { genesNamed, rowsNamed } from "./matching.js";
import { gallery, glossary } from "./result.js";

const [PLOTS_AT_ONCE, MOST_NAMED_TERMS] = [2, 4];

function firstOf(text) {
  const terms = listOf(text);
  return (
    terms.slice(0, MOST_NAMED_TERMS).join("; ") +
    (terms.length > MOST_NAMED_TERMS ? `; and ${terms.length - MOST_NAMED_TERMS} more` : "")
  );
}

const titled = (name, id) => html("h2", {}, name, " ", html("span", { class: "note" }, id !== name && id));
const lacking = (held, total, what) =>
  held < total &&
  notice(`This file holds ${thousands(held)} of these ${thousands(total)} ${what}. A site (report --site) has all.`);

// The calls behind a model's matched terms, in their order.
async function modelMice(title, model) {
  const { table, rows } = await shelved("results", [model.gene_symbol]);
  if (!rows.length) return [html("h3", {}, title), paragraph("This run was given calls, and has no mice to show.")];
  const isOfModel = (name) => table.test(name, (text) => !model[name] || text === model[name]);
  const own = rows.filter(isOfModel("zygosity")).filter(isOfModel("allele_symbol"));
  const calls = inOrderOf(table, "p_value", table.where("answer_code", "call", own));
  const matched = listOf(model.matched_mp_ids).flatMap((id) => table.where("mp_term_id", id, calls));
  const plotted = table.where("plot", Boolean, matched);
  if (plotted.length) return gallery(title, table, plotted, miceFigure, PLOTS_AT_ONCE);
  const findings = table.texts("finding", matched).join("; ");
  const why = model.why_zero
    ? `It scores 0: ${model.why_zero}`
    : `Its matching calls${findings && ` (${findings})`} have no plot here`;
  return [html("h3", {}, title), paragraph(`${why}. All its results are on the page of `, geneLink(model.gene_symbol), ".")];
}

function knownGenes(disease, table, rows) {
  const models = rows.length ? table.where("link", "known", rows).map((index) => table.row(index)) : [];
  const symbols = new Set([
    ...models.map((model) => model.gene_symbol),
    ...listOf(disease.known_genes).map((name) => genesNamed(name)[0] ?? name),
  ]);
  const [present, absent] = [true, false].map((isInRun) =>
    [...symbols].filter((gene) => genesNamed(gene).length > 0 === isInRun),
  );
  const item = (gene) => {
    const [best] = models.filter((model) => model.gene_symbol === gene).sort((a, b) => b.score - a.score);
    const unscored = rows.length < disease.models ? "its score is not in this file" : "no line of it could be scored";
    return html(
      "li",
      {},
      geneLink(gene),
      `: ${best ? `scores ${best.score}${best.why_zero && `, since ${best.why_zero}`}` : unscored}.`,
    );
  };
  return [
    html("h3", {}, "Its known genes"),
    symbols.size === 0 && paragraph("No mouse gene is known for it."),
    present.length > 0 && html("ul", { class: "reading" }, present.map(item)),
    absent.length > 0 && html("p", { class: "links" }, "Not in this run: ", between(absent, ", "), "."),
  ];
}

export async function diseasePage(id) {
  const [index] = rowsNamed(TABLES.diseases, ["disease_id"], id);
  if (index === undefined) return [html("h2", {}, id), answerBox("absent", "No disease of this run has that id")];
  const disease = TABLES.diseases.row(index);
  const { table, rows } = await shelved("disease", [disease.disease_id]);
  const ranked = rows.map((row) => table.row(row)).sort((a, b) => b.score - a.score);
  const best = ranked.find((model) => model.gene_symbol === disease.gene_symbol);
  const top = DATA.topDiseases ? `${DATA.topDiseases} ` : "";
  const listed = `A model is listed if the disease is known for its gene, or is among the ${top}others that it resembles most.`;
  return [
    titled(disease.disease_name, disease.disease_id),
    disease.gene_symbol
      ? answerBox(
          "found",
          ["Best model: ", geneLink(disease.gene_symbol), `, scoring ${disease.score} of 100`],
          paragraph(best && html("b", {}, "In the mice: "), firstOf(best?.matched_mp_names)),
          paragraph(best && html("b", {}, "In patients: "), firstOf(best?.matched_hp_names)),
          paragraph(disease.link !== "known" && "This is a resemblance only: the gene is not known to cause the disease."),
        )
      : answerBox("absent", "No line of this run is a model of it", paragraph(listed)),
    knownGenes(disease, table, rows),
    best && (await modelMice(`The mice of its best model, ${best.gene_symbol}`, best)),
    lacking(rows.length, disease.models, "models"),
    titledListing("Its models", `${listed} Open a row for its mice.`, "models", table, rows, {
      ...MODELS,
      columns: MODELS.columns.filter(({ name }) => name !== "disease_name"),
      sorting: "-score",
      file: `${disease.disease_name} models`,
      details: (model) => awaiting(html("div", { class: "result-plots" }), modelMice("The mice behind the matched terms", model)),
    }),
  ];
}

export async function termPage(id) {
  const [index] = rowsNamed(TABLES.terms, ["mp_term_id"], id);
  if (index === undefined) return [html("h2", {}, id), answerBox("absent", "No call of this run can have that term")];
  const term = TABLES.terms.row(index);
  const { table, rows } = await shelved("term", [term.mp_term_id]);
  return [
    titled(term.mp_term_name, term.mp_term_id),
    Number(term.calls)
      ? paragraph(`${counted(term.calls, "call")} in ${counted(term.genes, "gene")}, the strongest evidence first.`)
      : answerBox("yes", "Looked for, and called in no line"),
    lacking(rows.length, term.calls, "calls"),
    rows.length > 0 && [
      glossary(),
      titledListing("Its genes", "", "results", table, rows, { ...RESULTS, file: term.mp_term_name }),
      gallery("The mice", table, inOrderOf(table, "p_value", table.where("plot", Boolean, rows)), miceFigure, PLOTS_AT_ONCE),
    ],
  ];
}
