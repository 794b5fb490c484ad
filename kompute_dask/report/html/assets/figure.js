// The figure of a result's mice, on the page and as a file.

import { drawCourse } from "./course_plot.js";
import { DATA } from "./data.js";
import { awaiting, distinct, html, joined, note, shortened, svg } from "./elements.js";
import { plotOf } from "./mice.js";
import { effectsOf } from "./profile.js";
import { plotButtons, standaloneSvg } from "./saving.js";
import { drawWindow, FEW_CONTROLS } from "./window_plot.js";

const SAVED_WIDTH = 760;

function drawMice(plot, width, top, isZoomed) {
  const [course, middle] = plot.course ? drawCourse(plot.course, width, top) : [[], top];
  const [mice, bottom] = drawWindow(plot, width, middle, isZoomed);
  return [[course, mice], bottom];
}

// Each analysis's title, p-value, and p-values by sex; the one that makes the calls first.
const pValuesOf = (row) =>
  DATA.analyses
    .map(([title, prefix, column]) => [
      title,
      row[column],
      distinct(
        (DATA.hasSexes ? ["female", "male"] : []).map((sex) => row[`${prefix}${sex}_p`] && `${sex} ${row[`${prefix}${sex}_p`]}`),
      ),
    ])
    .filter(([, p]) => p)
    .reverse();

// A file must carry what stands round the plot on the page.
function savedFigure(row, plot, isZoomed) {
  const pValues = pValuesOf(row).map(([name, p]) => `${name} p = ${p}`);
  const remarks = plot.remarks.match(/\S.{0,120}(?=\s|$)/g) ?? [];
  const effects = effectsOf(row).map(({ sign, value, spread }) =>
    distinct([sign + value, row.effect_unit, spread && `(${spread})`]).join(" "),
  );
  const effect = effects.join("; ") + (row.share_of && ` in the share ${row.share_of}`);
  const lines = distinct([plot.subtitle, effects.length && `Mutants less controls: ${effect}`, joined(...pValues), ...remarks]);
  const [marks, bottom] = drawMice(plot, SAVED_WIDTH, 26 + 16 * lines.length, isZoomed);
  const heading = lines.map((line, place) => svg("text", { x: 6, y: 38 + 16 * place }, line));
  const title = svg("text", { class: "title", x: 6, y: 20 }, shortened(plot.title, 85));
  return standaloneSvg(svg("svg", { class: "drawing", viewBox: `0 0 ${SAVED_WIDTH} ${bottom + 4}` }, title, heading, marks));
}

async function figureParts(row) {
  const plot = await plotOf(row);
  const chart = html("div");
  const zoom = html("input", { type: "checkbox", change: () => draw() });
  let width = 0;
  const draw = () => {
    const [marks, bottom] = drawMice(plot, width, 0, zoom.checked);
    chart.replaceChildren(
      svg("svg", { class: "drawing", viewBox: `0 0 ${width} ${bottom}`, role: "img", "aria-label": plot.title }, marks),
    );
  };
  const resize = () => {
    if (!chart.clientWidth || chart.clientWidth === width) return;
    width = chart.clientWidth;
    draw();
  };
  const pValues = pValuesOf(row).map(([name, p, sexes]) =>
    html(
      "div",
      {},
      note(name),
      html("span", {}, `p = ${p}`),
      sexes.map((sex) => note(sex)),
    ),
  );
  const canZoom = !plot.series.axis.ticks.length && plot.mice.length > 2 * FEW_CONTROLS;
  // It is first drawn as soon as it has a place on the page, and so a width.
  new ResizeObserver(() => requestAnimationFrame(resize)).observe(chart);
  return [
    html("figcaption", {}, html("b", {}, plot.title), note(plot.subtitle)),
    html("div", { class: "p-values" }, pValues),
    chart,
    note(plot.remarks),
    html(
      "div",
      { class: "buttons" },
      canZoom && html("label", {}, zoom, " zoom to the mutants"),
      plotButtons(plot.title, () => savedFigure(row, plot, zoom.checked)),
    ),
  ];
}

export const miceFigure = (row) => awaiting(html("figure", { class: "mice" }), figureParts(row));
