// Each mouse's value by its day or batch, in a panel for each sex, drawn to the width that it is given.

import { clippedScale, dateTicks, drawKey, isoDate, keyLine, panelFrame, quantityLabel, scale, valueTicks } from "./axes.js";
import { shortened, svg } from "./elements.js";

const SHADES = 5;
const MOST_LABELLED_CATEGORIES = 12;
export const FEW_CONTROLS = 100;

// One path for each shade draws tens of thousands of dots at once.
function controlMarks(plot, controls, x, y) {
  const shadeOf = (mouse) => {
    if (!mouse.isUsed) return "unused";
    return Math.round((SHADES - 1) * (plot.curve ? plot.curve.weights[mouse.day - plot.curve.first] : 1));
  };
  const byShade = Map.groupBy(controls, shadeOf);
  return ["unused", ...Array(SHADES).keys()]
    .filter((shade) => byShade.has(shade))
    .map((shade) => {
      const mark = shade === "unused" ? "m-2 -2l4 4m0 -4l-4 4" : "h.01";
      const dots = byShade.get(shade).map((mouse) => `M${x(mouse.place).toFixed(1)} ${y(mouse.height).toFixed(1)}${mark}`);
      return svg("path", {
        class: `controls sex-${controls[0].sex} shade-${shade} ${controls.length > FEW_CONTROLS ? "" : "few"}`,
        d: dots.join(""),
      });
    });
}

function mutantMarks({ series, limits }, mutants, x, y) {
  return mutants.map(({ id, day, sex, value, height, place, isUsed }) => {
    const label = svg("title", {}, `${id || "Mutant"}${series.axis.ticks.length ? "" : `, ${isoDate(day)}`}: ${value}`);
    const [across, up, kind] = [x(place), y(height), isUsed ? "mutant" : "mutant unused"];
    const beyond = (height > limits[1]) - (height < limits[0]);
    if (beyond) return svg("path", { class: kind, d: `M${across} ${up - 5 * beyond}l6 ${10 * beyond}h-12z` }, label);
    return svg("rect", { class: kind, x: across - 4.5, y: up - 4.5, width: 9, height: 9, rx: sex ? 0 : 5 }, label);
  });
}

// Mutants of one day and one value would pass for a single mouse.
function pileLabels(mutants, x, y) {
  return [...Map.groupBy(mutants, ({ day, height }) => `${day} ${height}`).values()]
    .filter((pile) => pile.length > 1)
    .map((pile) => svg("text", { class: "pile", x: x(pile[0].day + 0.3) + 6, y: y(pile[0].height) + 4 }, `×${pile.length}`));
}

function drawPanel(chart, panel, top, bottom) {
  const { series, plot, mice, x, left, right, ticks } = chart;
  const [mutants, controls] = [true, false].map((kind) =>
    mice.filter(({ sex, isMutant }) => sex === panel.sex && isMutant === kind),
  );
  const { categories } = series;
  const y = clippedScale(plot.limits, bottom, top);
  const labelled = categories.length > MOST_LABELLED_CATEGORIES ? [] : categories;
  const isDated = !series.axis.ticks.length;
  return [
    panelFrame({ left, right, top, bottom }, panel.title, y, categories.length ? [] : valueTicks(...plot.limits)),
    isDated && ticks.map(([day]) => svg("line", { class: "grid", x1: x(day), x2: x(day), y1: top, y2: bottom })),
    controlMarks(plot, controls, x, y),
    panel.guides.map((value) => svg("line", { class: "guide", x1: left, x2: right, y1: y(value), y2: y(value) })),
    labelled.map((name, place) =>
      svg(
        "text",
        { x: left + 4, y: y(place + 0.32) },
        svg("tspan", { class: "panel-title" }, `${shortened(name, 60)} `),
        panel.notes[place],
      ),
    ),
    mutantMarks(plot, mutants, x, y),
    isDated && pileLabels(mutants, x, y),
  ];
}

function drawCurve({ plot, x, left, right }, top, bottom) {
  const y = scale(0, 1, bottom, top);
  const points = plot.curve.weights.map((weight, day) => [x(plot.curve.first + day).toFixed(1), y(weight).toFixed(1)]);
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

function shownDays({ series: { axis }, mice, curve }, isZoomed) {
  if (axis.ticks.length) return [Math.round(axis.ticks[0][0]) - 0.5, Math.round(axis.ticks.at(-1)[0]) + 0.5];
  const isInWindow = (mouse) => curve?.weights[mouse.day - curve.first] >= 0.005;
  const days = new Set(mice.filter((mouse) => !isZoomed || mouse.isMutant || isInWindow(mouse)).map((mouse) => mouse.day));
  const [first, last] = [Math.min(...days), Math.max(...days)];
  const margin = isZoomed ? Math.max(0.3 * (last - first), 30) : Math.max(0.02 * (last - first), 1);
  return [first - margin, last + margin];
}

function windowKey(plot) {
  const hasUnused = plot.mice.some((mouse) => !mouse.isUsed);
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
export function drawWindow(plot, width, top, isZoomed) {
  const { series } = plot;
  const { categories, axis } = series;
  const [first, last] = shownDays(plot, isZoomed);
  const [left, right] = [categories.length ? 22 : 62, width - 8];
  const most = Math.max(2, Math.floor(width / 95));
  const stride = Math.ceil(axis.ticks.length / most);
  const chart = {
    series,
    plot,
    left,
    right,
    mice: plot.mice.filter((mouse) => mouse.day >= first && mouse.day <= last),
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
  const [key, end] = drawKey(windowKey(plot), width, bottom + (axis.label ? 36 : 22));
  return [[marks, places, svg("text", { class: "middle", x: (left + right) / 2, y: bottom + 32 }, axis.label), key], end];
}
