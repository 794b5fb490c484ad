// Each mouse's value by its day or batch, in a panel for each sex, drawn to the width that it is given.

import { clippedScale, dateTicks, drawKey, isoDate, keyLine, panelFrame, quantityLabel, scale, valueTicks } from "./axes.js";
import { svg } from "./elements.js";

const SHADES = 5;
const MOST_LABELLED_CATEGORIES = 12;
export const FEW_CONTROLS = 100;

function runningSum(steps) {
  let sum = 0;
  return steps.map((step) => (sum += step));
}

// As in axes.py: within its day or batch a control lies left and a mutant right.
const placeOf = (day, index, side) => day + 0.2 * side + 0.24 * (((index * Math.SQRT2) % 1) - 0.5);

// Controls are sorted by day, and the curve is level between its corners.
function controlsOf(series, plot) {
  const unused = new Set(runningSum(plot.unused));
  let corner = 0;
  return runningSum(series.steps).map((day, index) => {
    while (plot.curve && plot.curve.day[corner] < day) corner += 1;
    const percent = plot.curve ? plot.curve.percent[corner] : 100;
    const shade = unused.has(index) ? "unused" : Math.round(((SHADES - 1) * percent) / 100);
    return { day, place: placeOf(day, index, -1), shade, sex: series.sex[index], height: series.height[index] };
  });
}

// One path for each shade draws tens of thousands of dots at once.
function controlMarks(controls, sex, x, y) {
  const own = controls.filter((mouse) => mouse.sex === sex);
  return ["unused", ...Array(SHADES).keys()].map((shade) => {
    const mark = shade === "unused" ? "m-2 -2l4 4m0 -4l-4 4" : "h.01";
    const dots = own
      .filter((mouse) => mouse.shade === shade)
      .map((mouse) => `M${x(mouse.place).toFixed(1)} ${y(mouse.height).toFixed(1)}${mark}`);
    return svg("path", {
      class: `controls sex-${sex} shade-${shade} ${own.length > FEW_CONTROLS ? "" : "few"}`,
      d: dots.join(""),
    });
  });
}

function mutantMarks({ series, plot, x }, shownSex, y) {
  const { id, day, sex, height, used } = plot.mutants;
  return [...day.keys()]
    .filter((index) => sex[index] === shownSex)
    .map((index) => {
      const value = series.categories.length ? series.categories[Math.round(height[index])] : height[index];
      const label = svg(
        "title",
        {},
        `${id[index] ?? "Mutant"}${series.axis.ticks.length ? "" : `, ${isoDate(day[index])}`}: ${value}`,
      );
      const [across, up] = [x(placeOf(day[index], index, 1)), y(height[index])];
      const kind = used[index] ? "mutant" : "mutant unused";
      const beyond = (height[index] > plot.limits[1]) - (height[index] < plot.limits[0]);
      if (beyond) return svg("path", { class: kind, d: `M${across} ${up - 5 * beyond}l6 ${10 * beyond}h-12z` }, label);
      return svg("rect", { class: kind, x: across - 4.5, y: up - 4.5, width: 9, height: 9, rx: shownSex ? 0 : 5 }, label);
    });
}

// Mutants of one day and one value would pass for a single mouse.
function pileLabels({ day, sex, height }, shownSex, x, y) {
  const piles = new Map();
  for (const index of day.keys()) {
    const place = `${day[index]} ${height[index]}`;
    if (sex[index] === shownSex) piles.set(place, [index, (piles.get(place)?.[1] ?? 0) + 1]);
  }
  return [...piles.values()]
    .filter(([, count]) => count > 1)
    .map(([index, count]) => svg("text", { class: "pile", x: x(day[index] + 0.3) + 6, y: y(height[index]) + 4 }, `×${count}`));
}

function drawPanel(chart, panel, top, bottom) {
  const { series, plot, controls, x, left, right, ticks } = chart;
  const { categories } = series;
  const y = clippedScale(plot.limits, bottom, top);
  const labelled = categories.length > MOST_LABELLED_CATEGORIES ? [] : categories;
  const isDated = !series.axis.ticks.length;
  return [
    panelFrame({ left, right, top, bottom }, panel.title, y, categories.length ? [] : valueTicks(...plot.limits)),
    isDated && ticks.map(([day]) => svg("line", { class: "grid", x1: x(day), x2: x(day), y1: top, y2: bottom })),
    controlMarks(controls, panel.sex, x, y),
    panel.guides.map((value) => svg("line", { class: "guide", x1: left, x2: right, y1: y(value), y2: y(value) })),
    labelled.map((name, place) =>
      svg("text", { x: left + 4, y: y(place + 0.32) }, svg("tspan", { class: "panel-title" }, `${name} `), panel.notes[place]),
    ),
    mutantMarks(chart, panel.sex, y),
    isDated && pileLabels(plot.mutants, panel.sex, x, y),
  ];
}

function drawCurve({ plot, x, left, right }, top, bottom) {
  const y = scale(0, 100, bottom, top);
  const points = plot.curve.day.map((day, index) => [x(day), y(plot.curve.percent[index])]);
  const outline = [[points[0][0], bottom], ...points, [points.at(-1)[0], bottom]];
  const within = { x: left, y: top - 1, width: right - left, height: bottom - top + 2 };
  return [
    svg("text", { class: "panel-title", x: left, y: top - 7 }, "Weight in the IMPC's windowed analysis"),
    svg(
      "svg",
      { ...within, viewBox: Object.values(within).join(" ") },
      svg("polygon", { class: "curve", points: outline.join(" ") }),
    ),
    svg("text", { class: "tick", x: left - 5, y: top + 6 }, "1"),
    svg("text", { class: "tick", x: left - 5, y: bottom + 2 }, "0"),
  ];
}

function shownDays({ axis }, plot, controls, isZoomed) {
  if (axis.ticks.length) return [Math.round(axis.ticks[0][0]) - 0.5, Math.round(axis.ticks.at(-1)[0]) + 0.5];
  const inWindow = isZoomed && plot.curve ? plot.curve.day.filter((_, index) => plot.curve.percent[index]) : [];
  const days = [...plot.mutants.day, ...(isZoomed ? inWindow : controls.map((mouse) => mouse.day))];
  const [first, last] = [Math.min(...days), Math.max(...days)];
  const margin = isZoomed ? Math.max(0.3 * (last - first), 30) : Math.max(0.02 * (last - first), 1);
  return [first - margin, last + margin];
}

function windowKey(series, plot) {
  const shown = (sex) => plot.panels.some((panel) => panel.sex === sex);
  const hasUnused = plot.mutants.used.includes(0) || runningSum(plot.unused).some((index) => shown(series.sex[index]));
  const dot = (shade) =>
    svg("path", { class: `controls few shade-${shade}`, d: shade === "unused" ? "M-2 -2l4 4m0 -4l-4 4" : "M0 0h.01" });
  return [
    [svg("circle", { class: "mutant-key", r: 4.5 }), "mutant"],
    [dot(SHADES - 1), plot.curve ? "control in the window" : "control"],
    [dot(0), plot.curve && "outside it"],
    [dot("unused"), hasUnused && "not used (hollow if mutant)"],
    [keyLine("guide"), plot.guide],
  ];
}

// Gives the marks and where they end.
export function drawWindow(series, plot, width, top, isZoomed) {
  const { categories, axis } = series;
  const everyControl = controlsOf(series, plot);
  const [first, last] = shownDays(series, plot, everyControl, isZoomed);
  const [left, right] = [categories.length ? 22 : 62, width - 8];
  const most = Math.max(2, Math.floor(width / 95));
  const stride = Math.ceil(axis.ticks.length / most);
  const chart = {
    series,
    plot,
    left,
    right,
    controls: everyControl.filter((mouse) => mouse.day >= first && mouse.day <= last),
    x: scale(first, last, left, right),
    ticks: axis.ticks.length ? axis.ticks.filter((_, place) => place % stride === 0) : dateTicks(first, last, most),
  };
  const panelHeight = Math.max(plot.panels.length > 1 ? 130 : 190, 52 * Math.min(categories.length, MOST_LABELLED_CATEGORIES));
  const below = (panels) => top + panels * (26 + panelHeight);
  const marks = plot.panels.map((panel, place) => drawPanel(chart, panel, below(place) + 26, below(place + 1)));
  const bottom = below(plot.panels.length) + (plot.curve ? 50 : 0);
  marks.push(quantityLabel(series.quantity, top + 26, below(plot.panels.length)));
  if (plot.curve) marks.push(drawCurve(chart, bottom - 26, bottom));
  const places = chart.ticks
    .filter(([day, text]) => chart.x(day) + 3.4 * text.length < width && chart.x(day) > 3.4 * text.length)
    .map(([day, text]) => svg("text", { class: "middle", x: chart.x(day), y: bottom + 16 }, text));
  const [key, end] = drawKey(windowKey(series, plot), width, bottom + (axis.label ? 36 : 22));
  return [[marks, places, svg("text", { class: "middle", x: (left + right) / 2, y: bottom + 32 }, axis.label), key], end];
}
