// Effects with their intervals, in standard deviations: as a bar in a table's row, and as a plot of many rows.

import { distinct, html, shortened, svg } from "./elements.js";

// One fixed axis makes all rows comparable, and no wild effect can flatten it.
const REACH = 5;
const SD_TICKS = [-4, -2, 0, 2, 4];
const BAR_WIDTH = 150;
export const SD_MEANING = "standard deviations of the controls";

const sdScale = (left, right) => (sd) => left + ((Math.min(Math.max(sd, -REACH), REACH) + REACH) / (2 * REACH)) * (right - left);
export const interval = (lower, upper) => lower && upper && `${lower} to ${upper}`;
export const spread = (row, prefix) =>
  interval(row[`${prefix}lower`], row[`${prefix}upper`]) || (row[`${prefix}se`] && `se ${row[`${prefix}se`]}`);

// One effect or, where the sexes go opposite ways, two.
export function effectsOf(row, scale = "") {
  const sexes = (row.effect_sex ?? "").split(", ");
  return ["effect", "second_effect"]
    .map((effect, place) => {
      const name = effect + scale;
      const sign = { female: "♀\u00a0", male: "♂\u00a0" }[sexes[place]] ?? "";
      return {
        sign,
        value: row[name],
        lower: row[`${name}_lower`],
        upper: row[`${name}_upper`],
        spread: spread(row, `${name}_`),
      };
    })
    .filter(({ value }) => value);
}

function effectMarks(row, { value, lower, upper }, x, y) {
  const kind = row.answer_code === "call" ? "effect call" : "effect";
  const side = Math.sign(value);
  const shape =
    Math.abs(value) > REACH
      ? `m${5 * side} 0l${-9 * side} -5v10z`
      : row.zygosity === "heterozygote"
        ? "m-5 0l5 -5l5 5l-5 5z"
        : "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0";
  return [
    lower && upper && svg("line", { class: kind, x1: x(lower), x2: x(upper), y1: y, y2: y }),
    svg("path", { class: kind, d: `M${x(value)} ${y}${shape}` }),
  ];
}

const sdGrid = (x, y1, y2) => SD_TICKS.map((sd) => svg("line", { class: sd ? "grid" : "zero", x1: x(sd), x2: x(sd), y1, y2 }));
const sdLabels = (x, y) => SD_TICKS.map((sd) => svg("text", { class: "middle", x: x(sd), y }, String(sd)));
const barScale = sdScale(6, BAR_WIDTH - 6);
const bar = (...marks) =>
  svg("svg", { class: "drawing", width: BAR_WIDTH, viewBox: `0 0 ${BAR_WIDTH} 16`, "aria-hidden": true }, marks);
export const barAxis = () => html("div", { class: "bar" }, bar(sdLabels(barScale, 12)));

export const effectBars = (row) =>
  effectsOf(row, "_sd").map((effect) =>
    html(
      "div",
      { class: "bar", title: effect.spread ?? "" },
      html("span", {}, effect.sign + effect.value),
      bar(sdGrid(barScale, 0, 16), effectMarks(row, effect, barScale, 8)),
    ),
  );

function wordsFor(row) {
  const size = row.effect && `${row.effect} ${row.effect_unit}`.trim();
  return shortened(distinct([row.finding || row.not_tested_because || row.answer, size]).join(", "), 48);
}

// Under their procedures if they are in that order. A row without an effect in SD, such as lethality, has words.
export function profilePlot(title, rows, label, isGrouped) {
  const [width, left, right, step] = [900, 470, 720, 17];
  const x = sdScale(left, right);
  const marks = [];
  let [y, procedure] = [50, ""];
  for (const row of rows) {
    const effects = effectsOf(row, "_sd");
    for (const effect of effects.length ? effects : [null]) {
      if (isGrouped && row.procedure_name !== procedure) {
        [y, procedure] = [y + step + 4, row.procedure_name];
        marks.push(svg("text", { class: "panel-title", x: 10, y: y + 4 }, procedure));
      }
      y += step;
      marks.push(
        svg("text", { class: "tick", x: left - 12, y: y + 4 }, shortened(label(row), 78)),
        effect
          ? [effectMarks(row, effect, x, y), svg("text", { x: right + 14, y: y + 4 }, effect.sign + effect.value)]
          : svg("text", { class: row.answer_code === "call" ? "panel-title" : "", x: left + 4, y: y + 4 }, wordsFor(row)),
        svg("text", { x: right + 80, y: y + 4 }, row.p_value),
      );
    }
  }
  return svg(
    "svg",
    { class: "drawing", viewBox: `0 0 ${width} ${y + 74}` },
    svg("text", { class: "title", x: 10, y: 24 }, shortened(title, 90)),
    [
      ["Effect", 14],
      ["p", 80],
    ].map(([text, offset]) => svg("text", { class: "panel-title", x: right + offset, y: 50 }, text)),
    sdGrid(x, 54, y + 12),
    marks,
    sdLabels(x, y + 26),
    svg("text", { class: "middle", x: x(0), y: y + 44 }, `Effect and its 95% interval, in ${SD_MEANING}`),
    svg("text", { class: "middle", x: x(0), y: y + 62 }, "Filled: a call. Diamond: heterozygote. Arrow: beyond the axis."),
  );
}
