// A time course: each mutant's curve and their mean, against the controls' mean and band.

import { clippedScale, drawKey, keyLine, panelFrame, quantityLabel, scale, valueTicks } from "./axes.js";
import { svg } from "./elements.js";

const COURSE_HEIGHT = 190;
const SIDE_BY_SIDE_WIDTH = 520;

function drawCoursePanel(course, { name, controls, mutants, curves }, box) {
  const times = course.panels.flatMap((panel) => [
    ...panel.controls[0],
    ...panel.mutants[0],
    ...panel.curves.flatMap(([, time]) => time),
  ]);
  const [first, last] = [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))];
  const margin = 0.04 * (last - first) || 1;
  const x = scale(first - margin, last + margin, box.left, box.right);
  const y = clippedScale(course.limits, box.bottom, box.top);
  const points = (time, values) => time.map((moment, place) => `${x(moment).toFixed(1)},${y(values[place]).toFixed(1)}`);
  const line = (kind, time, values, ...title) => svg("polyline", { class: kind, points: points(time, values).join(" ") }, title);
  const [time, mean, low, high] = controls;
  return [
    panelFrame(box, `${name}: the time course`, y, valueTicks(...course.limits)),
    svg("polygon", { class: "band", points: [...points(time, low), ...points(time, high).reverse()].join(" ") }),
    curves.map(([id, ...curve]) => line("mouse-curve", ...curve, svg("title", {}, id))),
    line("controls-mean", time, mean),
    line("mutants-mean", ...mutants),
    valueTicks(first - margin, last + margin).map(([value, text]) =>
      svg("text", { class: "middle", x: x(value), y: box.bottom + 15 }, text),
    ),
    svg("text", { class: "middle", x: (box.left + box.right) / 2, y: box.bottom + 30 }, "Time"),
  ];
}

// Gives the marks and where they end.
export function drawCourse(course, width, top) {
  const across = width >= SIDE_BY_SIDE_WIDTH ? course.panels.length : 1;
  const step = (width - 16) / across;
  let bottom = top;
  const marks = course.panels.map((panel, place) => {
    const [column, upper] = [place % across, top + 26 + Math.floor(place / across) * (COURSE_HEIGHT + 56)];
    bottom = upper + COURSE_HEIGHT;
    const box = { left: 62 + column * step, right: 8 + (column + 1) * step, top: upper, bottom };
    return [drawCoursePanel(course, panel, box), !column && quantityLabel(course.quantity, upper, bottom)];
  });
  const entries = [
    [keyLine("mutants-mean"), "mutants' mean"],
    [keyLine("mouse-curve"), "each mutant"],
    [keyLine("controls-mean"), "controls' mean"],
    [svg("rect", { class: "band", x: -8, y: -5, width: 16, height: 10 }), course.band],
  ];
  const [key, end] = drawKey(entries, width, bottom + 34);
  return [[marks, key], end];
}
