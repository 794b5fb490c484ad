// Scales, ticks and frames, for the plots of mice.

import { shortened, svg } from "./elements.js";

const DAY = 864e5;
const LETTER = 6.3; // about the width of one, in pixels
export const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from)) * (end - start);
export const isoDate = (day) => new Date(day * DAY).toISOString().slice(0, 10);

export function valueTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => {
    const value = Number(((first + index) * step).toPrecision(10));
    const isLong = value && (Math.abs(value) >= 1e6 || Math.abs(value) < 1e-3);
    return [value, isLong ? value.toExponential() : String(value)];
  });
}

export function dateTicks(first, last, most) {
  const days = Array.from({ length: Math.floor(last) - Math.ceil(first) + 1 }, (_, index) => Math.ceil(first) + index);
  if (days.length < 90) {
    return days.filter((day) => day % Math.ceil(days.length / most) === 0).map((day) => [day, isoDate(day)]);
  }
  const months = [1, 2, 3, 6, 12, 24, 60, 120].find((step) => days.length / (30 * step) <= most) ?? 600;
  const startsStep = (date) => date.getUTCDate() === 1 && (12 * date.getUTCFullYear() + date.getUTCMonth()) % months === 0;
  return days.filter((day) => startsStep(new Date(day * DAY))).map((day) => [day, isoDate(day).slice(0, months < 12 ? 7 : 4)]);
}

export function clippedScale([low, high], start, end) {
  const unclipped = scale(low, high, start, end);
  return (value) => unclipped(Math.min(Math.max(value, low), high));
}

// A panel's frame and title, with lines and numbers for `ticks`.
export function panelFrame({ left, right, top, bottom }, title, y, ticks) {
  return [
    svg("text", { class: "panel-title", x: left, y: top - 7 }, title),
    svg("rect", { class: "frame", x: left, y: top, width: right - left, height: bottom - top }),
    ticks.map(([value, text]) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { class: "tick", x: left - 5, y: y(value) + 4 }, text),
    ]),
  ];
}

export const quantityLabel = (text, top, bottom) =>
  svg(
    "text",
    { class: "middle", transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` },
    shortened(text, Math.floor((bottom - top + 40) / LETTER)),
  );

// Entries are [mark, text], where a mark is drawn about the origin. Gives the marks and where they end.
export function drawKey(entries, width, top) {
  let [x, y] = [0, top + 12];
  const marks = entries
    .filter(([, text]) => text)
    .map(([mark, text]) => {
      const length = 32 + LETTER * text.length;
      if (x && x + length > width + 10) [x, y] = [0, y + 16];
      const at = `translate(${x + 10} ${y})`;
      x += length;
      return svg("g", { transform: at }, mark, svg("text", { x: 12, y: 4 }, text));
    });
  return [marks, y + 10];
}

export const keyLine = (kind) => svg("line", { class: kind, x1: -9, x2: 8 });
