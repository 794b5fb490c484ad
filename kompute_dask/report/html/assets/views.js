// Shows the section that the address names, and fills the parts of it that scripts draw.

import { address, geneLink, linkTo } from "./address.js";
import { DATA, IS_SITE, inOrderOf, shelved, TABLES, Table } from "./data.js";
import { diseasePage, termPage } from "./disease.js";
import { filled, html, notice, thousands } from "./elements.js";
import { miceFigure } from "./figure.js";
import { genePage, POOLED_MEANING } from "./gene.js";
import { CHANGES, DISEASES, GENE, GENES, IMPUTED, PARAMETERS, POOLED, powerLayout, RESULTS, TERMS } from "./layouts.js";
import { Listing, PAGE_ROWS, titledListing } from "./listing.js";
import { finding, gallery, glossary, resultDetails } from "./result.js";
import { offerToSaveWrittenParts } from "./saving.js";
import { addressFor, parameterPage, searchPage } from "./search.js";

const STRONGEST_CALLS = 10;
const NO_IMPC_CALL =
  "A small p-value of the IMPC's is not always its call: it goes by the one analysis that it publishes, and needs an MP term for that parameter and outcome.";
const PAGE_TITLE = document.title;

export function cutNotice(name) {
  const table = TABLES[name];
  if (!table || table.count === table.total) return null;
  const held = `${thousands(table.count)} of ${thousands(table.total)} rows`;
  if (IS_SITE) return notice(`These are the strongest ${held}. Each gene's page has all of its own.`);
  return notice(
    `The run is too large for this file to hold everything. It has each gene's strongest: ${held}. All are in ${DATA.tables[name].source}/, and in a site (report --site).`,
  );
}

const listing = (key, table, rows, layout) => new Listing(key, table, rows, layout).element;

// The strongest call of each gene. Verdicts on viability would crowd out the rest, so they come last.
function leadingCalls(table) {
  const [seen, calls] = [new Set(), table.where("answer_code", "call")];
  const isFirst = (gene) => !seen.has(gene) && seen.add(gene);
  const ranked = ["", Boolean].flatMap((verdict) => inOrderOf(table, "p_value", table.where("verdict", verdict, calls)));
  return ranked.filter((index) => isFirst(table.text("gene_symbol", index)));
}

// How often each reason is given, the commonest first. Each leads to its rows.
function reasonList(table, rows) {
  const reasons = [...Map.groupBy(rows, (index) => table.text("reason", index))].sort(([, a], [, b]) => b.length - a.length);
  const item = ([reason, own]) =>
    html("li", {}, html("a", { href: linkTo("changes", { "changes.reason": reason }) }, reason), `: ${thousands(own.length)}`);
  return html("ul", { class: "reading" }, reasons.map(item));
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
      TABLES.results,
      inOrderOf(TABLES.results, "p_value", TABLES.results.where("plot", Boolean)),
      (row) => resultDetails(row, html("p", {}, finding(row))),
      12,
      "results",
    ),
  strongest: () =>
    listing("strongest", TABLES.results, leadingCalls(TABLES.results).slice(0, STRONGEST_CALLS), { ...RESULTS, isPlain: true }),
  async calls() {
    const { table, rows } = await shelved("calls", ["call"]);
    return [
      rows.length < DATA.calls &&
        notice(
          `This file holds ${thousands(rows.length)} of the ${thousands(DATA.calls)} calls, each gene's strongest first. All are in associations/.`,
        ),
      listing("calls", table, rows, {
        ...RESULTS,
        nothing: () => "No call matches. Search at the top of the page for a gene without a call.",
      }),
    ];
  },
  async gallery() {
    const { table } = await shelved("calls", ["call"]);
    return gallery("The strongest call of each gene", table, table.where("plot", Boolean, leadingCalls(table)), miceFigure);
  },
  async changes() {
    const { table, rows } = await shelved("disputes", ["impc_only", "ours_only"]);
    const [theirs, others] = ["impc_only", "ours_only"].map((kind) => table.where("dispute", kind, rows));
    return [
      rows.length < DATA.changes &&
        notice(
          `This file holds ${thousands(rows.length)} of these ${thousands(DATA.changes)} results. A site (report --site) has all.`,
        ),
      theirs.length > 0 && [
        html("h3", {}, `Calls that only the IMPC makes: ${thousands(theirs.length)}`),
        reasonList(table, theirs),
        listing("changes", table, theirs, CHANGES),
      ],
      titledListing(`Calls that the IMPC does not make: ${thousands(others.length)}`, NO_IMPC_CALL, "missed", table, others, {
        ...CHANGES,
        pageRows: 10,
      }),
    ];
  },
  genes: () => listing("genes", TABLES.genes, TABLES.genes.all, GENES),
  parameters: () => listing("parameters", TABLES.parameters, TABLES.parameters.all, { ...PARAMETERS, pageRows: PAGE_ROWS }),
  power: () =>
    titledListing(
      "Each parameter's power",
      "The weakest first.",
      "power",
      TABLES.power,
      TABLES.power.all,
      powerLayout(TABLES.power),
    ),
  terms: () => listing("terms", TABLES.terms, TABLES.terms.all, TERMS),
  diseases: () => listing("diseases", TABLES.diseases, TABLES.diseases.all, DISEASES),
  imputed: () => [cutNotice("imputed"), listing("imputed", TABLES.imputed, TABLES.imputed.all, IMPUTED)],
  gene: () => genePage(address.state.get("name") ?? ""),
  parameter: () => parameterPage(address.state.get("id") ?? ""),
  term: () => termPage(address.state.get("id") ?? ""),
  disease: () => diseasePage(address.state.get("id") ?? ""),
  search: () => searchPage(address.state.get("for") ?? ""),
};

let latestTurn = 0;

// The old view stays until the new one has its data. A slow one must not replace a later one.
async function showView({ takesFocus }) {
  const [sections, turn] = [[...document.querySelectorAll("main > section")], ++latestTurn];
  const shown = sections.find(({ id }) => id === address.view) ?? sections[0];
  const parts = [...document.querySelectorAll("[data-part]")];
  const draw = async (part) => shown.contains(part) && PARTS[part.dataset.part]();
  document.body.classList.remove("ready");
  const contents = await Promise.all(
    parts.map((part) => draw(part).catch((error) => html("p", { class: "notice", role: "alert" }, error.message))),
  );
  if (turn !== latestTurn) return;
  for (const [place, part] of parts.entries()) {
    part.replaceChildren();
    filled(part, {}, [contents[place]]);
  }
  for (const section of sections) section.hidden = section !== shown;
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.hash === `#${shown.id}`);
  const heading = shown.querySelector("h1, h2");
  document.title = shown === sections[0] || !heading ? PAGE_TITLE : `${heading.textContent} · ${PAGE_TITLE}`;
  const linkedRow = history.state?.scrolled === undefined && shown.querySelector(".opener[aria-expanded=true]");
  if (linkedRow) linkedRow.closest("tr").scrollIntoView();
  else scrollTo(0, history.state?.scrolled ?? 0);
  if (takesFocus && heading) (linkedRow || filled(heading, { tabindex: -1 }, [])).focus({ preventScroll: true });
  document.body.classList.add("ready");
}

function search(event) {
  event.preventDefault();
  const query = event.target.querySelector("input").value.trim();
  if (query) location.hash = addressFor(query);
}

async function start() {
  await Promise.all(Object.entries(DATA.tables).map(async ([name, table]) => (TABLES[name] = await Table.unpack(table))));
  offerToSaveWrittenParts();
  history.scrollRestoration = "manual";
  const keepPlace = () => history.replaceState({ scrolled: scrollY }, "");
  addEventListener("click", (event) => event.target.closest("a[href^='#']") && keepPlace());
  addEventListener("hashchange", () => showView({ takesFocus: true }));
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
  showView({ takesFocus: false });
}

start();
