// The window plot, drawn to the width that it is given.

const DAY = 864e5;
const SHADES = 5;
const MOST_LABELLED_CATEGORIES = 12;
const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);
const isoDate = (day) => new Date(day * DAY).toISOString().slice(0, 10);

function valueTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => {
    const value = Number(((first + index) * step).toPrecision(10));
    const isLong = value && (Math.abs(value) >= 1e6 || Math.abs(value) < 1e-3);
    return [value, isLong ? value.toExponential() : String(value)];
  });
}

function dateTicks(first, last, most) {
  const days = Array.from({ length: Math.floor(last) - Math.ceil(first) + 1 }, (_, index) => Math.ceil(first) + index);
  if (days.length < 90) {
    return days.filter((day) => day % Math.ceil(days.length / most) === 0).map((day) => [day, isoDate(day)]);
  }
  const months = [1, 2, 3, 6, 12, 24, 60, 120].find((step) => days.length / (30 * step) <= most) ?? 600;
  const startsStep = (date) => date.getUTCDate() === 1 && (12 * date.getUTCFullYear() + date.getUTCMonth()) % months === 0;
  return days.filter((day) => startsStep(new Date(day * DAY))).map((day) => [day, isoDate(day).slice(0, months < 12 ? 7 : 4)]);
}

// Controls are sorted by day, and the curve is level between its corners.
function controlsOf(series, plot) {
  const unused = new Set(runningSum(plot.unused));
  let corner = 0;
  return runningSum(series.steps).map((day, index) => {
    while (plot.curve && plot.curve.day[corner] < day) corner += 1;
    const percent = plot.curve ? plot.curve.percent[corner] : 100;
    const shade = unused.has(index) ? "unused" : Math.round(((SHADES - 1) * percent) / 100);
    return { day, shade, sex: series.sex[index], height: series.height[index] };
  });
}

// One path for each shade draws tens of thousands of dots at once.
function controlMarks(controls, sex, x, y) {
  return ["unused", ...Array(SHADES).keys()].map((shade) => {
    const mark = shade === "unused" ? "m-2 -2l4 4m0 -4l-4 4" : "h.01";
    const dots = controls
      .filter((mouse) => mouse.sex === sex && mouse.shade === shade)
      .map((mouse) => `M${x(mouse.day).toFixed(1)} ${y(mouse.height).toFixed(1)}${mark}`);
    return svg("path", { class: `controls sex-${sex} shade-${shade}`, d: dots.join("") });
  });
}

function mutantMarks({ id, day, sex, height, used }, categories, shownSex, x, y) {
  return [...day.keys()]
    .filter((index) => sex[index] === shownSex)
    .map((index) => {
      const value = categories.length ? categories[Math.round(height[index])] : height[index];
      const place = { x: x(day[index]) - 4.5, y: y(height[index]) - 4.5, width: 9, height: 9, rx: shownSex ? 0 : 5 };
      const label = svg("title", {}, `${id[index] ?? "Mutant"}, ${isoDate(day[index])}: ${value}`);
      return svg("rect", { class: used[index] ? "mutant" : "mutant unused", ...place }, label);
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
    .map(([index, count]) => svg("text", { class: "pile", x: x(day[index]) + 6, y: y(height[index]) + 4 }, `×${count}`));
}

function drawPanel({ plot, categories, controls, x, left, right, ticks }, panel, top, bottom) {
  const [low, high] = plot.limits;
  const unclipped = scale(low, high, bottom, top);
  const y = (value) => unclipped(Math.min(Math.max(value, low), high));
  const across = (value, kind) => svg("line", { class: kind, x1: left, x2: right, y1: y(value), y2: y(value) });
  const labelled = categories.length > MOST_LABELLED_CATEGORIES ? [] : categories;
  return [
    svg("text", { class: "panel-title", x: left, y: top - 8 }, panel.title),
    svg("rect", { class: "frame", x: left, y: top, width: right - left, height: bottom - top }),
    ...ticks.map(([day]) => svg("line", { class: "grid", x1: x(day), x2: x(day), y1: top, y2: bottom })),
    ...(categories.length ? [] : valueTicks(low, high)).flatMap(([value, text]) => [
      across(value, "grid"),
      svg("text", { class: "tick", x: left - 5, y: y(value) + 4 }, text),
    ]),
    ...controlMarks(controls, panel.sex, x, y),
    ...panel.guides.map((value) => across(value, "guide")),
    ...labelled.map((name, place) =>
      svg("text", { x: left + 4, y: y(place + 0.32) }, svg("tspan", { class: "panel-title" }, `${name} `), panel.notes[place]),
    ),
    ...mutantMarks(plot.mutants, categories, panel.sex, x, y),
    ...pileLabels(plot.mutants, panel.sex, x, y),
  ];
}

function drawCurve({ plot, x, left, right }, top, bottom) {
  const y = scale(0, 100, bottom, top);
  const points = plot.curve.day.map((day, index) => [x(day), y(plot.curve.percent[index])]);
  const outline = [[points[0][0], bottom], ...points, [points.at(-1)[0], bottom]];
  const within = { x: left, y: top - 1, width: right - left, height: bottom - top + 2 };
  return [
    svg("text", { class: "panel-title", x: left, y: top - 7 }, "Weight in the windowed analysis"),
    svg("svg", { ...within, viewBox: Object.values(within).join(" ") }, svg("polygon", { class: "curve", points: outline.join(" ") })),
    svg("text", { class: "tick", x: left - 5, y: top + 6 }, "1"),
    svg("text", { class: "tick", x: left - 5, y: bottom + 2 }, "0"),
  ];
}

function shownDays(plot, controls, isZoomed) {
  const inWindow = isZoomed && plot.curve ? plot.curve.day.filter((_, index) => plot.curve.percent[index]) : [];
  const days = [...plot.mutants.day, ...(isZoomed ? inWindow : controls.map((mouse) => mouse.day))];
  const [first, last] = [Math.min(...days), Math.max(...days)];
  const margin = isZoomed ? Math.max(0.3 * (last - first), 30) : Math.max(0.02 * (last - first), 2);
  return [first - margin, last + margin];
}

function drawChart(series, plot, width, isZoomed) {
  const { categories } = series;
  const everyControl = controlsOf(series, plot);
  const [first, last] = shownDays(plot, everyControl, isZoomed);
  const [left, right] = [categories.length ? 8 : 50, width - 8];
  const chart = {
    plot,
    categories,
    left,
    right,
    controls: everyControl.filter((mouse) => mouse.day >= first && mouse.day <= last),
    x: scale(first, last, left, right),
    ticks: dateTicks(first, last, Math.max(2, width / 95)),
  };
  const panelHeight = Math.max(140, 52 * Math.min(categories.length, MOST_LABELLED_CATEGORIES));
  let bottom = 0;
  const marks = plot.panels.flatMap((panel) => drawPanel(chart, panel, bottom + 26, (bottom += 26 + panelHeight)));
  if (plot.curve) marks.push(...drawCurve(chart, bottom + 24, (bottom += 54)));
  const dates = chart.ticks
    .filter(([day, text]) => chart.x(day) + 3.4 * text.length < width && chart.x(day) > 3.4 * text.length)
    .map(([day, text]) => svg("text", { class: "date", x: chart.x(day), y: bottom + 16 }, text));
  return svg("svg", { viewBox: `0 0 ${width} ${bottom + 22}`, role: "img", "aria-label": plot.title }, marks, dates);
}

function plotKey(series, plot) {
  const shown = (sex) => plot.panels.some((panel) => panel.sex === sex);
  const hasUnused = plot.mutants.used.includes(0) || runningSum(plot.unused).some((index) => shown(series.sex[index]));
  const entries = [
    ["mutant", "mutant"],
    ["inside", plot.curve ? "control in the window" : "control"],
    ["outside", plot.curve && "outside it"],
    ["unused", hasUnused && "not used (hollow if mutant)"],
    ["guide", plot.guide],
  ];
  return entries.filter(([, text]) => text).map(([kind, text]) => html("span", { class: `mark ${kind}` }, text));
}

async function showWindowPlot(container, number) {
  const figure = container.appendChild(html("figure", { class: "window-plot" }));
  const [seriesNumber, place] = DATA.places[number];
  const series = await unpack(DATA.series[seriesNumber]);
  const plot = series.plots[place];
  const chart = html("div");
  const zoom = html("input", { type: "checkbox", change: () => draw() });
  let width = 0;
  const draw = () => chart.replaceChildren(drawChart(series, plot, width, zoom.checked));
  const resize = () => {
    if (!chart.clientWidth || chart.clientWidth === width) return;
    width = chart.clientWidth;
    draw();
  };
  const pValues = plot.p.map(([name, p, sexes]) => html("div", {}, note(name), html("span", {}, `p = ${p}`), sexes.map((sex) => note(sex))));
  figure.append(
    html("figcaption", {}, html("b", {}, plot.title), note(plot.subtitle)),
    html("div", { class: "p-values" }, pValues),
    chart,
    html("div", { class: "plot-key" }, plotKey(series, plot), html("label", {}, zoom, " zoom to the mutants")),
    note(plot.remarks),
  );
  resize();
  new ResizeObserver(() => requestAnimationFrame(resize)).observe(chart);
}
