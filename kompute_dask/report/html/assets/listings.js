// The report's three tables, and its gallery of window plots.

const GALLERY_STEP = 6;
const ARROWS = { increased: "↑", decreased: "↓", abnormal: "≠" };

const shellWord = (text) => (/^[\w.:@%+/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function showCommand(row) {
  const options = { gene: row.gene, colony: row.colony, zygosity: row.zygosity, parameter: row.id };
  const words = Object.entries(options).map(([name, value]) => `--${name}=${shellWord(value)}`);
  return ["kompute-dask show RUN", ...words.flatMap((word) => [" ", html("span", {}, word)])];
}

function showAnalysis(container, row) {
  if (row.plot >= 0) showWindowPlot(container, row.plot);
  const facts = {
    Estimate: typeof row.estimate === "number" && `${row.estimate} (standard error ${row.se ?? "–"})`,
    Mutants: row.mutants,
    "MP term": row.term,
    "IMPC's analyses that call it": row.impc,
    Colony: row.colony,
    Allele: row.allele,
    Parameter: row.id,
    "Life stage": row.stage,
    "Metadata group": row.group,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  const entries = known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  const offer = row.plot >= 0 ? "To save this plot as a picture:" : "These mice did not fit in the report. To plot them:";
  container.append(html("aside", {}, html("dl", { class: "facts" }, entries), note(offer), html("pre", {}, showCommand(row))));
}

const GENE = { name: "gene", title: "Gene", kind: "gene", cell: (row) => [html("b", {}, row.gene), note(row.zygosity)] };
const PARAMETER = { name: "parameter", title: "Parameter", kind: "parameter", cell: (row) => [row.parameter, note(row.procedure, row.term)] };
const CENTRE = { name: "centre", title: "Centre", kind: "wide" };
const pColumn = (name, title, kind = "") => ({ name, title, kind: `number ${kind}`, cell: (row) => pText(row[name]) });
const ANALYSES = { hint: "Search by gene, parameter, centre…", unsearched: ["group", "impc"], details: showAnalysis };

const LAYOUTS = {
  calls: {
    ...ANALYSES,
    sorting: ["p", 1],
    nothing: "No call matches. A gene's other results are listed by kompute-dask show.",
    filters: { centre: "All centres", procedure: "All procedures", sex: "Any sex", doubts: "Any doubts" },
    columns: [
      GENE,
      PARAMETER,
      CENTRE,
      { name: "direction", title: "Direction", kind: "wide", cell: (row) => [`${ARROWS[row.direction]}\u00a0${row.direction}`, note(row.category && `“${row.category}”`)] },
      { name: "sex", title: "Sex", kind: "wide" },
      { name: "effect", title: "Effect", kind: "number", cell: (row) => signed(row.effect, 1) },
      pColumn("p", "p"),
      pColumn("q", "q", "wide"),
      { name: "doubts", title: "Doubts", kind: "wide doubts" },
    ],
  },
  changes: {
    ...ANALYSES,
    nothing: "No change matches.",
    filters: { change: "All changes", centre: "All centres", procedure: "All procedures" },
    columns: [GENE, PARAMETER, CENTRE, { name: "change", title: "Change" }, pColumn("before", "p before", "wide"), pColumn("after", "p after", "wide")],
  },
  hits: {
    hint: "Search by gene or phenotype…",
    unsearched: ["sources"],
    sorting: ["hit_probability", -1],
    nothing: "No prediction matches. All of a gene's are listed by kompute-dask show.",
    filters: {},
    columns: [
      GENE,
      { ...PARAMETER, title: "Unmeasured phenotype" },
      {
        name: "z",
        title: "Imputed Z",
        kind: "number",
        cell: (row) => [html("span", { class: "imputed" }, `≈ ${signed(row.z, 1)}`), note(`${signed(row.lower, 1)} to ${signed(row.upper, 1)}`)],
      },
      { name: "hit_probability", title: "Chance of a hit", kind: "number caveat", cell: (row) => [percent(row.hit_probability), note(row.caveat)] },
      { name: "info", title: "Info", kind: "number wide", cell: (row) => row.info.toFixed(2) },
      { name: "sources", title: "Predicted mostly from", kind: "wide note" },
    ],
  },
};

function percent(share) {
  if (share === null) return "–";
  return share > 0.99 ? "> 99%" : share < 0.01 ? "< 1%" : `${Math.round(100 * share)}%`;
}

// Every gene's strongest call comes before any gene's second.
function showGallery(container, { gene, plot }) {
  const seen = new Map();
  const turns = [...plot.values.entries()]
    .filter(([, number]) => number >= 0)
    .map(([index, number]) => [seen.set(gene.codes[index], (seen.get(gene.codes[index]) ?? 0) + 1).get(gene.codes[index]), number]);
  const waiting = turns.sort(([a], [b]) => a - b).map(([, number]) => number);
  const plots = html("div", { class: "columns gallery" });
  const showMore = () => {
    for (const number of waiting.splice(0, GALLERY_STEP)) showWindowPlot(plots, number);
    more.hidden = !waiting.length;
  };
  const more = html("button", { click: showMore }, "Show more");
  container.append(plots, more);
  showMore();
}

Object.entries(LAYOUTS).forEach(async ([name, layout]) => {
  const container = document.getElementById(`${name}-table`);
  if (!container) return;
  const columns = await unpack(DATA[name].columns);
  new Listing(container, columns, DATA[name].rows, layout);
  if (name === "calls") showGallery(document.getElementById("gallery"), columns);
});
