// Shows the section that the address names, and fills the parts of it that scripts draw.

import { address, geneLink, linkTo } from "./address.js";
import { DATA, TABLES, Table } from "./data.js";
import { filled, html, notice, thousands } from "./elements.js";
import { miceFigure } from "./figure.js";
import { genePage, POOLED_MEANING } from "./gene.js";
import { CHANGES, DISEASES, GENE, GENES, IMPUTED, PARAMETERS, POOLED, RESULTS } from "./layouts.js";
import { Listing, PAGE_ROWS, titledListing } from "./listing.js";
import { genesNamed } from "./matching.js";
import { finding, gallery, glossary, resultDetails } from "./result.js";
import { offerToSaveWrittenParts } from "./saving.js";
import { parameterPage, searchPage } from "./search.js";

const STRONGEST_CALLS = 10;
const PAGE_TITLE = document.title;

export function cutNotice(name) {
  const table = TABLES[name];
  if (!table || table.count === table.total) return null;
  const held = `${thousands(table.count)} of ${thousands(table.total)} rows`;
  return notice(
    `The run is too large for this file to hold everything. It has each gene's strongest: ${held}. All are in ${DATA.tables[name].source}/.`,
  );
}

const listing = (key, table, rows, layout) => new Listing(key, table, rows, layout).element;
const calls = () => TABLES.results.where("answer_code", "call");

function byP(rows) {
  const { levels, codes } = TABLES.results.columns.p_value;
  const rank = (index) => (levels[codes[index]] ? codes[index] : levels.length);
  return [...rows].sort((a, b) => rank(a) - rank(b));
}

// The strongest call of each gene. Verdicts on viability would crowd out the rest, so they come last.
function leadingCalls() {
  const seen = new Set();
  const isFirst = (gene) => !seen.has(gene) && seen.add(gene);
  const ranked = ["", Boolean].flatMap((verdict) => byP(TABLES.results.where("verdict", verdict, calls())));
  return ranked.filter((index) => isFirst(TABLES.results.text("gene_symbol", index)));
}

// By the `data-part` of the element that they fill.
const PARTS = {
  glossary,
  results: () => [cutNotice("results"), listing("results", TABLES.results, TABLES.results.all, RESULTS)],
  pooled: () =>
    titledListing("Pooled results", POOLED_MEANING, "pooled", TABLES.pooled, TABLES.pooled?.all, {
      ...POOLED,
      columns: [{ ...GENE, cell: (row) => geneLink(row.gene_symbol) }, ...POOLED.columns],
    }),
  plots: () =>
    gallery(
      "The mice",
      byP(TABLES.results.where("plot", Boolean)),
      (row) => resultDetails(row, html("p", {}, finding(row))),
      12,
      "results",
    ),
  strongest: () => listing("strongest", TABLES.results, leadingCalls().slice(0, STRONGEST_CALLS), { ...RESULTS, isPlain: true }),
  calls() {
    const rows = calls();
    return [
      rows.length < DATA.calls &&
        notice(
          `This file holds ${thousands(rows.length)} of the ${thousands(DATA.calls)} calls, each gene's strongest first. All are in associations/.`,
        ),
      listing("calls", TABLES.results, rows, {
        ...RESULTS,
        nothing: "No call matches. Search at the top of the page for a gene without a call.",
      }),
    ];
  },
  gallery: () =>
    gallery("The strongest call of each gene", TABLES.results.where("plot", Boolean, leadingCalls()), (row) =>
      miceFigure(row.plot),
    ),
  changes() {
    const rows = TABLES.results.where("least_disputed_p", Boolean);
    return [
      rows.length < DATA.changes &&
        notice(
          `This file holds ${thousands(rows.length)} of these ${thousands(DATA.changes)} results. All are in call_changes/.`,
        ),
      listing("changes", TABLES.results, rows, CHANGES),
    ];
  },
  genes: () => listing("genes", TABLES.genes, TABLES.genes.all, GENES),
  parameters: () => listing("parameters", TABLES.parameters, TABLES.parameters.all, { ...PARAMETERS, pageRows: PAGE_ROWS }),
  diseases: () => [
    cutNotice("diseases"),
    listing("diseases", TABLES.diseases, TABLES.diseases.all, { ...DISEASES, sorting: "-score", pageRows: PAGE_ROWS }),
  ],
  imputed: () => [cutNotice("imputed"), listing("imputed", TABLES.imputed, TABLES.imputed.all, IMPUTED)],
  gene: () => genePage(address.state.get("name") ?? ""),
  parameter: () => parameterPage(address.state.get("id") ?? ""),
  search: () => searchPage(address.state.get("for") ?? ""),
};

function showView() {
  const sections = [...document.querySelectorAll("main > section")];
  const shown = sections.find(({ id }) => id === address.view) ?? sections[0];
  for (const part of document.querySelectorAll("[data-part]")) {
    part.replaceChildren();
    if (shown.contains(part)) filled(part, {}, [PARTS[part.dataset.part]()]);
  }
  for (const section of sections) section.hidden = section !== shown;
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === `#${shown.id}`);
  const heading = shown.querySelector("h1, h2");
  document.title = shown === sections[0] ? PAGE_TITLE : `${heading.textContent} · ${PAGE_TITLE}`;
  scrollTo(0, history.state?.scrolled ?? 0);
  return heading;
}

function search(event) {
  event.preventDefault();
  const query = event.target.querySelector("input").value.trim();
  const genes = genesNamed(query);
  if (query) location.hash = genes.length === 1 ? linkTo("gene", { name: genes[0] }) : linkTo("search", { for: query });
}

async function start() {
  await Promise.all(Object.entries(DATA.tables).map(async ([name, table]) => (TABLES[name] = await Table.unpack(table))));
  offerToSaveWrittenParts();
  history.scrollRestoration = "manual";
  const keepPlace = () => history.replaceState({ scrolled: scrollY }, "");
  addEventListener("click", (event) => event.target.closest("a[href^='#']") && keepPlace());
  addEventListener("hashchange", () => filled(showView(), { tabindex: -1 }, []).focus({ preventScroll: true }));
  const form = document.querySelector("nav form");
  form?.addEventListener("submit", (event) => {
    keepPlace();
    search(event);
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || !form || event.target.matches("input, select")) return;
    event.preventDefault();
    form.querySelector("input").select();
  });
  showView();
  document.body.classList.add("ready");
}

start();
