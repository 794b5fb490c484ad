// The figure of a result's mice, on the page and as a file.

import { drawCourse } from "./course_plot.js";
import { DATA, unpack } from "./data.js";
import { distinct, filled, html, joined, note, shortened, svg } from "./elements.js";
import { plotButtons, standaloneSvg } from "./saving.js";
import { drawWindow, FEW_CONTROLS } from "./window_plot.js";

const SAVED_WIDTH = 760;

function drawMice(series, plot, width, top, isZoomed) {
  const [course, middle] = plot.course ? drawCourse(plot.course, width, top) : [[], top];
  const [mice, bottom] = drawWindow(series, plot, width, middle, isZoomed);
  return [[course, mice], bottom];
}

// A file must carry what stands round the plot on the page.
function savedFigure(series, plot, isZoomed) {
  const pValues = [...plot.p].reverse().map(([name, p]) => `${name} p = ${p}`);
  const remarks = plot.remarks.match(/\S.{0,120}(?=\s|$)/g) ?? [];
  const lines = distinct([plot.subtitle, plot.effect && `Mutants less controls: ${plot.effect}`, joined(...pValues), ...remarks]);
  const [marks, bottom] = drawMice(series, plot, SAVED_WIDTH, 26 + 16 * lines.length, isZoomed);
  const heading = lines.map((line, place) => svg("text", { x: 6, y: 38 + 16 * place }, line));
  const title = svg("text", { class: "title", x: 6, y: 20 }, shortened(plot.title, 85));
  return standaloneSvg(svg("svg", { class: "drawing", viewBox: `0 0 ${SAVED_WIDTH} ${bottom + 4}` }, title, heading, marks));
}

function fillFigure(figure, series, plot) {
  const chart = html("div");
  const zoom = html("input", { type: "checkbox", change: () => draw() });
  let width = 0;
  const draw = () => {
    const [marks, bottom] = drawMice(series, plot, width, 0, zoom.checked);
    chart.replaceChildren(
      svg("svg", { class: "drawing", viewBox: `0 0 ${width} ${bottom}`, role: "img", "aria-label": plot.title }, marks),
    );
  };
  const resize = () => {
    if (!chart.clientWidth || chart.clientWidth === width) return;
    width = chart.clientWidth;
    draw();
  };
  const pValues = [...plot.p].reverse().map(([name, p, sexes]) =>
    html(
      "div",
      {},
      note(name),
      html("span", {}, `p = ${p}`),
      sexes.map((sex) => note(sex)),
    ),
  );
  const canZoom = !series.axis.ticks.length && series.steps.length > 2 * FEW_CONTROLS;
  filled(figure, {}, [
    html("figcaption", {}, html("b", {}, plot.title), note(plot.subtitle)),
    html("div", { class: "p-values" }, pValues),
    chart,
    note(plot.remarks),
    html(
      "div",
      { class: "buttons" },
      canZoom && html("label", {}, zoom, " zoom to the mutants"),
      plotButtons(plot.title, () => savedFigure(series, plot, zoom.checked)),
    ),
  ]);
  resize();
  new ResizeObserver(() => requestAnimationFrame(resize)).observe(chart);
}

export function miceFigure(number) {
  const figure = html("figure", { class: "mice" });
  const [seriesNumber, place] = DATA.places[number];
  unpack(DATA.series[seriesNumber]).then((series) => fillFigure(figure, series, series.plots[place]));
  return figure;
}
