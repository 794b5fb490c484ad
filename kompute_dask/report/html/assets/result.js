// One result: what was found, its figures, and the mice behind it.

import { termLink } from "./address.js";
import { DATA } from "./data.js";
import { capitalised, counted, factList, filled, html, note, notice, thousands, unbroken } from "./elements.js";
import { miceFigure } from "./figure.js";
import { effectsOf, SD_MEANING, spread } from "./profile.js";

const GALLERY_STEP = 6;

const MEANINGS = {
  Effect:
    "is the mutants less the controls, in the parameter's own units. For categories it is in percentage points of abnormal mice, and for viability of homozygous pups. ♀\u00a0and\u00a0♂ mark the effect in one sex. Open a row to see the mice, and what the effect is adjusted for.",
  "In SD": `is the same effect in ${SD_MEANING}. A filled mark is a call, a diamond a heterozygote, and an arrow lies beyond the axis.`,
  q: `is the false discovery rate across the run: of the results with q < ${DATA.fdr}, about that share are expected to be false.`,
  Doubts:
    "are reasons to look twice: all mutants were tested on one day, no controls were tested near them, one mouse, one day or only some of the mice drive the result, or adjusting for body weight or age changes the call or the sign.",
};

export const glossary = () =>
  html(
    "details",
    { class: "glossary note" },
    html("summary", {}, "What the columns mean"),
    Object.entries(MEANINGS).map(([term, text]) => html("p", {}, html("b", {}, term), ` ${text}`)),
  );

const ARROWS = { increased: "↑\u00a0", decreased: "↓\u00a0", opposite: "↕\u00a0" };
export const arrow = (row) => (row.effect_unit ? "" : (ARROWS[row.direction_code] ?? ""));

function whyUncertain(row) {
  const { lower, upper } = effectsOf(row)[0] ?? {};
  const asks = "a direction must pass a second test, which allows for the mutants' own spread";
  return (
    row.direction_code === "uncertain" && (lower * upper > 0 ? `The 95% interval excludes 0, but ${asks}` : capitalised(asks))
  );
}

export function finding(row) {
  if (row.answer_code === "not_tested")
    return [html("span", { class: "untested" }, "Could not be tested"), note(row.not_tested_because)];
  const doubts =
    row.doubts && html("div", { class: "doubts" }, `Doubts: ${row.doubts}`, row.adjustment && unbroken(`: ${row.adjustment}`));
  const pups = note(
    row.verdict && row.n_controls && `${counted(row.n_mutants, "homozygote")} and ${counted(row.n_controls, "other pup")}`,
  );
  if (row.answer_code === "call")
    return [html("b", { class: "called" }, arrow(row) + row.finding), pups, note(whyUncertain(row)), doubts];
  if (row.verdict) return [html("span", { class: "uncalled" }, row.finding), pups];
  return [
    html("span", { class: row.finding ? "" : "uncalled" }, capitalised(row.answer), row.finding && `: ${row.finding}`),
    note(row.why_only_impc && "called only by the IMPC's analyses", row.least_possible_p && "too few mice for any call"),
    doubts,
  ];
}

export const withUnit = (row, value) => (row.effect_unit ? `${value}\u00a0${row.effect_unit}` : value);

const shellWord = (text) => (/^[\w.:@%+/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export function showCommand(options) {
  const words = Object.entries(options).filter(([, value]) => value);
  return html(
    "pre",
    {},
    "kompute-dask show RUN",
    words.map(([name, value]) => [" ", html("span", {}, `--${name}=${shellWord(value)}`)]),
  );
}

function resultFacts(row) {
  const estimate = (prefix) => {
    const [value, p] = [row[`${prefix}estimate`], prefix && row[`${prefix}p`]];
    return value && [withUnit(row, value), note(spread(row, prefix)), note(p && `p = ${p}`)];
  };
  const group = (size, mean) =>
    !row.verdict && size && [thousands(size), note(mean && `${row.effect_unit ? "share" : "mean"} ${mean}`)];
  const hasBothSexes = row.female_estimate && row.male_estimate;
  return factList({
    [row.verdict ? "Homozygotes, against Mendel's share" : hasBothSexes ? "Effect in both sexes" : "Effect"]: estimate(""),
    "In females": hasBothSexes && estimate("female_"),
    "In males": hasBothSexes && estimate("male_"),
    "Do the sexes differ?": row.interaction_p && `p = ${row.interaction_p}`,
    "Adjusted for": row.adjusted_for,
    Unadjusted: estimate("unadjusted_"),
    "Fold change": row.fold_lower && `${row.fold_change}× (${row.fold_lower} to ${row.fold_upper})`,
    "Mutants left out, on faulty days": row.n_mutants_on_faulty_days,
    Mutants: group(row.n_mutants, row.mutant_mean),
    Controls: group(row.n_controls, row.control_mean),
    "Mice with a weight or covariate filled in": row.n_incomplete,
    "Least p that the design allows": row.least_possible_p,
    "False discovery rate": row.q_value && `q = ${row.q_value}`,
    "MP term": row.mp_term_id && [termLink(row.mp_term_id, row.mp_term_name), note(row.mp_term_name && row.mp_term_id)],
    "Significant in": row.called_by,
    "The IMPC's effect": row.impc_effect,
    "The IMPC's analyses were not made": row.impc_not_made_because,
    Colony: row.colony_id !== row.gene_symbol && row.colony_id,
    Allele: row.allele_symbol,
    Parameter: row.parameter_stable_id !== row.parameter_name && row.parameter_stable_id,
    "Life stage": row.life_stage_name,
    "Metadata group": row.metadata_group,
  });
}

export function resultDetails(row, ...heading) {
  const choice = { gene: row.gene_symbol, colony: row.colony_id, zygosity: row.zygosity, parameter: row.parameter_stable_id };
  const isDrawable = !row.verdict && row.answer_code !== "not_tested";
  return html(
    "div",
    { class: "result" },
    row.plot && miceFigure(row),
    html(
      "aside",
      {},
      heading,
      row.why_only_impc && notice(unbroken(`Why it is no call: ${row.why_only_impc}.`)),
      resultFacts(row),
      !row.plot &&
        isDrawable && [note("These mice are not in the report. To plot them, with all of their figures:"), showCommand(choice)],
    ),
  );
}

// Plots a few at a time, in the order given.
export function gallery(title, table, rows, draw, step = GALLERY_STEP, kind = "columns gallery") {
  if (!rows.length) return [];
  const [plots, waiting] = [html("div", { class: kind }), [...rows]];
  const showMore = () => {
    const added = waiting.splice(0, step).map((index) => draw(table.row(index)));
    plots.append(...added);
    more.hidden = !waiting.length;
    return added[0];
  };
  // The keyboard goes on from the first new plot.
  const more = html("button", { click: () => filled(showMore(), { tabindex: -1 }, []).focus() }, "Show more");
  showMore();
  return [html("h3", {}, title), plots, more];
}
