// How each table is shown. A column is {name, title, cell, kind}; an empty one is left out, and with `ifVaried` so is
// one that never changes. `filters` are the columns that get a menu, and `searched` those in which words are sought.

import { diseaseLink, geneLink, linkTo, termLink } from "./address.js";
import { TABLES } from "./data.js";
import { between, counted, html, joined, note, shortened, thousands, unbroken } from "./elements.js";
import { barAxis, effectBars, effectsOf, interval, profilePlot } from "./profile.js";
import { finding, resultDetails, withUnit } from "./result.js";

const figure = (name, title, kind = "") => ({ name, title, kind: `number labelled ${kind}` });
const count = (name, title) => ({ ...figure(name, title), cell: (row) => row[name] && thousands(row[name]) });

// What tells a row's line from the others in its table.
export function lineOf(row, listing, names = ["phenotyping_center", "life_stage_name"]) {
  listing.telling ??= names.filter((name) => name in row && listing.varies(name));
  return joined(row.zygosity, ...listing.telling.map((name) => row[name]));
}

const lineOfGene = (row, listing) => lineOf(row, listing, ["phenotyping_center", "colony_id", "life_stage_name"]);

export const GENE = {
  name: "gene_symbol",
  title: "Gene",
  kind: "name",
  cell: (row, listing) => [geneLink(row.gene_symbol), note(lineOf(row, listing))],
};
const PARAMETER = {
  name: "parameter_name",
  title: "Parameter",
  kind: "name",
  cell: (row) => [row.parameter_name, note(row.procedure_name, row.mp_term_name || row.mp_term_id)],
};
const FINDING = { name: "answer", title: "Finding", kind: "finding", cell: finding };
const EFFECT = {
  ...figure("effect", "Effect"),
  under: () => note("95% interval"),
  cell: (row) => effectsOf(row).map(({ sign, value, spread }) => html("div", {}, sign + withUnit(row, value), note(spread))),
};
const EFFECT_SD = { ...figure("effect_sd", "In SD"), under: barAxis, cell: effectBars };
export const FIGURES = [FINDING, EFFECT, EFFECT_SD, figure("p_value", "p"), figure("q_value", "q")];
const LINE_NAMES = ["gene_symbol", "colony_id", "allele_symbol", "zygosity", "phenotyping_center", "life_stage_name"];
const DIRECTION_AND_SEX = { shown_direction: "Any direction", effect_sex: "Any sex" };
const MOST_PLOTTED_ROWS = 900;

export function plotOfRows(title, label) {
  return (rows, listing) => {
    const heading = rows.length > MOST_PLOTTED_ROWS ? `${title} (the first ${MOST_PLOTTED_ROWS} rows)` : title;
    return profilePlot(heading, rows.slice(0, MOST_PLOTTED_ROWS), (row) => label(row, listing), !listing.sorting[0]);
  };
}

export const RESULTS = {
  hint: "Filter by genes, parameter, sex…",
  columns: [GENE, PARAMETER, ...FIGURES],
  sorting: "p_value",
  filters: {
    answer: "Any finding",
    ...DIRECTION_AND_SEX,
    phenotyping_center: "All centres",
    procedure_name: "All procedures",
    doubts: "Any doubts",
  },
  searched: [
    ...LINE_NAMES,
    "parameter_name",
    "parameter_stable_id",
    "procedure_name",
    "finding",
    "effect_sex",
    "shown_direction",
    "answer_code",
    "mp_term_id",
    "mp_term_name",
    "doubts",
  ],
  unsaved: ["plot", "course", "dispute", "verdict", "least_disputed_p", "direction_code"],
  details: resultDetails,
  plot: plotOfRows("Results", (row, listing) => joined(row.gene_symbol, shortened(row.parameter_name, 40), lineOf(row, listing))),
};

export const CHANGES = {
  ...RESULTS,
  sorting: "least_disputed_p",
  filters: {
    reason: "Any reason",
    called_by: "Any analysis",
    phenotyping_center: "All centres",
    procedure_name: "All procedures",
  },
  columns: [
    GENE,
    PARAMETER,
    {
      name: "called_by",
      title: "Significant in",
      kind: "finding labelled",
      cell: (row) => [row.called_by, html("div", { class: "note" }, unbroken(row.why_only_impc))],
    },
    { name: "impc_effect", title: "IMPC's effect", kind: "labelled" },
    EFFECT,
    figure("standard_least_p", "Standard p"),
    figure("windowed_least_p", "Windowed p"),
    figure("p_value", "Our p"),
  ],
  plot: undefined,
};

// A gene's results in their stored order: by procedure, with the lines of each parameter together.
export const profileLayout = (gene, heading, hasLines) => ({
  ...RESULTS,
  hint: "Filter by parameter, centre…",
  file: `${gene} results`,
  sorting: undefined,
  pageRows: 200,
  filters: {
    answer: "Any finding",
    ...DIRECTION_AND_SEX,
    zygosity: "Any zygosity",
    phenotyping_center: "All centres",
    procedure_name: "All procedures",
  },
  columns: [
    {
      ...PARAMETER,
      cell: (row, _, above) =>
        html("span", { class: above?.parameter_stable_id === row.parameter_stable_id ? "repeated" : "" }, row.parameter_name),
    },
    ...(hasLines ? [{ name: "zygosity", title: "Line", kind: "name note", cell: lineOfGene }] : []),
    ...FIGURES,
  ],
  heading: (row, above) => row.procedure_name !== (above.procedure_name ?? "") && heading(row.procedure_name),
  plot: plotOfRows(gene, (row, listing) => joined(shortened(row.parameter_name, 44), lineOfGene(row, listing))),
});

const ANSWER = {
  name: "answer",
  title: "Answer",
  kind: "finding",
  cell: (row) => html("span", { class: Number(row.calls) ? "called" : "" }, row.answer),
};
const COUNTS = [count("calls", "Calls"), count("tested", "Tested"), count("not_tested", "Not tested")];
const VIABILITY = { name: "homozygote_viability", title: "Homozygotes", kind: "labelled" };

export const GENES = {
  hint: "Filter by genes…",
  columns: [{ ...GENE, cell: (row) => geneLink(row.gene_symbol) }, ANSWER, ...COUNTS, VIABILITY],
  sorting: "-calls",
  filters: { answer: "Any answer", homozygote_viability: "Any viability" },
  searched: ["gene_symbol", "gene_accession_id"],
  unsaved: ["n_pooled", "n_results", "n_models", "n_imputed", "n_measured", "n_similar"],
};

export const LINES = {
  columns: [
    { name: "colony_id", title: "Colony", kind: "name", cell: (row) => [row.colony_id, note(row.allele_symbol)] },
    { name: "zygosity", title: "Zygosity" },
    { name: "phenotyping_center", title: "Centre" },
    VIABILITY,
    ...COUNTS,
  ],
  searched: LINE_NAMES.slice(1, -1),
};

export const PROCEDURES = {
  columns: [{ name: "procedure_name", title: "Procedure", kind: "name" }, ...COUNTS],
  searched: ["procedure_name"],
};

export const PARAMETERS = {
  columns: [
    {
      ...PARAMETER,
      cell: (row) => [
        html("a", { href: linkTo("parameter", { id: row.parameter_stable_id }) }, row.parameter_name),
        note(row.procedure_name, row.parameter_stable_id),
      ],
    },
    ...COUNTS,
  ],
  sorting: "-calls",
  pageRows: 10,
  searched: ["parameter_name", "parameter_stable_id", "procedure_name"],
};

export const POOLED = {
  columns: [
    { ...PARAMETER, cell: (row, listing) => [row.parameter_name, note(lineOf(row, listing))] },
    {
      ...FINDING,
      cell: (row) =>
        html(
          "span",
          { class: row.answer_code === "call" ? "called" : "uncalled" },
          row.answer_code === "call" ? "Call" : "No call",
        ),
    },
    { ...figure("n_lines", "Lines"), cell: (row) => [row.n_lines, note(counted(row.n_centres, "centre"))] },
    {
      ...EFFECT_SD,
      title: "Both sexes, in SD",
      cell: (row) => [effectBars(row), note(interval(row.effect_sd_lower, row.effect_sd_upper))],
    },
    {
      ...figure("p_value", "p"),
      cell: (row) => [row.p_value, note({ female: "in females", male: "in males" }[row.evidence_in])],
    },
    figure("q_value", "q"),
    figure("heterogeneity_p", "Disagreement p"),
  ],
  sorting: "p_value",
  pageRows: 10,
  searched: ["gene_symbol", "parameter_name", "parameter_stable_id", "procedure_name", "zygosity"],
  plot: plotOfRows("Pooled results", (row) => joined(row.gene_symbol, shortened(row.parameter_name, 44), row.zygosity)),
};

const DISEASE = {
  name: "disease_name",
  title: "Disease",
  kind: "name",
  cell: (row) => [diseaseLink(row.disease_id, row.disease_name), note(row.disease_id)],
};
export const listOf = (text) => (text ? text.split("; ") : []);

// A term has a page if a call of this run can have it.
function matchedTerms(row) {
  const [ids, names] = [listOf(row.matched_mp_ids), listOf(row.matched_mp_names)];
  const hasPage = (id) => ids.length === names.length && TABLES.terms?.columns.mp_term_id.levels.includes(id);
  return between(
    names.map((name, place) => (hasPage(ids[place]) ? termLink(ids[place], name) : name)),
    "; ",
  );
}

export const MODELS = {
  hint: "Filter by genes, disease or term…",
  columns: [
    {
      ...GENE,
      cell: (row, listing) => [geneLink(row.gene_symbol), note(lineOf(row, listing, ["life_stage_name"]), row.allele_symbol)],
    },
    DISEASE,
    {
      name: "link",
      title: "Link to the gene",
      cell: (row) => html("span", { class: row.link === "known" ? "called" : "uncalled" }, row.link),
    },
    figure("score", "Score"),
    { name: "why_zero", title: "Why 0", kind: "terms note labelled" },
    { name: "matched_mp_names", title: "In the mice", kind: "terms note labelled", cell: matchedTerms },
    { name: "matched_hp_names", title: "In patients", kind: "terms note labelled" },
  ],
  pageRows: 10,
  filters: { link: "Known or not" },
  searched: ["gene_symbol", "disease_name", "disease_id", "matched_mp_names", "matched_hp_names"],
};

export const DISEASES = {
  hint: "Filter by disease or genes…",
  columns: [
    DISEASE,
    {
      ...GENE,
      title: "Best model",
      kind: "labelled",
      cell: (row) => row.gene_symbol && [geneLink(row.gene_symbol), note(row.link)],
    },
    figure("score", "Score"),
    count("models", "Models"),
    { name: "known_genes", title: "Known genes", kind: "terms note labelled", cell: (row) => shortened(row.known_genes, 120) },
  ],
  sorting: "-score",
  filters: { link: "Known or not" },
  searched: ["gene_symbol", "disease_name", "disease_id", "known_genes"],
};

export const TERMS = {
  columns: [
    {
      name: "mp_term_name",
      title: "Phenotype",
      kind: "name",
      cell: (row) => [termLink(row.mp_term_id, row.mp_term_name), note(row.mp_term_id)],
    },
    count("genes", "Genes"),
    count("calls", "Calls"),
  ],
  sorting: "-genes",
  searched: ["mp_term_name", "mp_term_id"],
};

export const SIMILAR = {
  columns: [
    { ...GENE, name: "other_gene_symbol", cell: (row) => [geneLink(row.other_gene_symbol), note(row.other_zygosity)] },
    { name: "zygosity", title: "Like this gene's" },
    {
      ...figure("similarity", "Similarity"),
      cell: (row) => [row.similarity, note(row.same_day_share >= 0.1 && "lowered for shared days")],
    },
    count("n_parameters", "Measured in both"),
    { name: "shared_parameters", title: "Alike in", kind: "note labelled" },
  ],
  sorting: "-similarity",
  searched: ["other_gene_symbol", "shared_parameters"],
};

export const IMPUTED = {
  hint: "Filter by genes or phenotype…",
  columns: [
    GENE,
    { ...PARAMETER, title: "Unmeasured phenotype" },
    {
      ...figure("imputed_z", "Imputed Z"),
      cell: (row) => [html("span", { class: "imputed" }, `≈ ${row.imputed_z}`), note(interval(row.lower, row.upper))],
    },
    {
      ...figure("hit_percent", "Chance of a hit"),
      cell: (row) => [
        { 0: "< 1%", 100: "> 99%" }[row.hit_percent] ?? (row.hit_percent && `${row.hit_percent}%`),
        note(row.caveat),
      ],
    },
    figure("info", "Info"),
    { name: "contributors", title: "Predicted mostly from", kind: "terms note labelled" },
  ],
  sorting: "-hit_percent",
  pageRows: 10,
  searched: ["gene_symbol", "parameter_name", "phenotype"],
};

export const MEASURED = {
  columns: [PARAMETER, { name: "zygosity", title: "Zygosity" }, figure("z", "Measured Z")],
  searched: IMPUTED.searched,
};

// Its rows arrive the weakest first, with a column for each threshold.
export const powerLayout = (table) => ({
  hint: "Filter by parameter, centre…",
  columns: [
    {
      ...PARAMETER,
      cell: (row) => [row.parameter_name, note(row.parameter_stable_id !== row.parameter_name && row.parameter_stable_id)],
    },
    { name: "phenotyping_center", title: "Centre", ifVaried: true },
    ...Object.keys(table.columns)
      .filter((name) => name.startsWith("percent_at_"))
      .map((name) => ({ ...figure(name, name.replace("percent_at_", "p < ")), cell: (row) => row[name] && `${row[name]}%` })),
    count("resamples", "Resamples"),
  ],
  filters: { phenotyping_center: "All centres" },
  searched: ["parameter_name", "parameter_stable_id", "phenotyping_center"],
});
