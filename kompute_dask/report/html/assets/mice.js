// What the plot of one result shows, worked out from its series' mice. report/mice.py does the same for `show`.

import { DATA, dataFile, Table } from "./data.js";
import { counted, distinct, joined, shortened } from "./elements.js";

const SEXES = ["female", "male"];
const [CONTROLS_TAIL, MUTANTS_TAIL, FEWEST_TO_OUTVOTE, REACH_OF_BULK] = [0.05, 0.5, 3, 1.5];
const [MOST_TIMES, MOST_CURVES] = [50, 100];
const LEAST_RANGE = Math.sqrt(Number.EPSILON);

const groupName = (sex) => (DATA.hasSexes ? ["Females", "Males"][sex] : "All mice");
const rising = (values) => [...values].sort((a, b) => a - b);
const extent = (values) => [
  values.reduce((a, b) => Math.min(a, b), Infinity),
  values.reduce((a, b) => Math.max(a, b), -Infinity),
];
const groups = (items, key) => [...Map.groupBy(items, key).values()];
const isOfLine = (table, row) => table.where("zygosity", row.zygosity, table.where("colony_id", row.colony_id));

function quantile(sorted, share) {
  const place = share * (sorted.length - 1);
  return sorted[Math.floor(place)] + (place % 1) * (sorted[Math.ceil(place)] - sorted[Math.floor(place)]);
}

function bulk(points, tail) {
  const sorted = rising(points.map((point) => point.height));
  const cut = Math.ceil(tail * (sorted.length - 1));
  return sorted.length ? [sorted[cut], sorted.at(-1 - cut)] : [];
}

// As in axes.py: a range that holds each group's controls and mutants, but that wild values cannot stretch.
function robustLimits(points, groupOf) {
  const ends = [true, false].flatMap((isMutant) => {
    const own = points.filter((point) => point.isMutant === isMutant);
    const large = groups(own, groupOf).filter((group) => group.length >= FEWEST_TO_OUTVOTE);
    return [own, ...large].flatMap((group) => bulk(group, isMutant ? MUTANTS_TAIL : CONTROLS_TAIL));
  });
  const [first, last] = extent(ends);
  const reach = REACH_OF_BULK * (last - first) || Infinity;
  const [low, high] = extent(
    points.map((point) => point.height).filter((value) => value >= first - reach && value <= last + reach),
  );
  const margin = 0.06 * (high - low) || 0.5;
  return [low - margin, high + margin];
}

// The counts of a result tell whether its model took body weight, and so lost the mice without one.
const weighedIfNeeded = (mice, count) => (mice.length > count ? mice.filter((mouse) => mouse.isWeighed) : mice);

// Marks the mice that were eligible for the p-value. Without an analysis, all are shown alike.
function markUsed(row, mice) {
  const isTested = (mouse) => Number(row[`n_${SEXES[mouse.sex]}_mutants`]) && mouse.isKnown && !mouse.isOnFaultyDay;
  const used = row.not_tested_because
    ? mice
    : weighedIfNeeded(mice.filter(isTested), Number(row.n_mutants) + Number(row.n_controls));
  for (const mouse of used) Object.assign(mouse, { isUsed: true, weight: 1 });
}

// As in stats/soft_window/weights.py. Gives each mouse its weight, and returns that of each day if it leaves any out.
function weighByWindow(row, mice) {
  const known = mice.filter((mouse) => mouse.isKnown);
  const isEnough = (own) => own.length >= DATA.minMice && own.some((mouse) => mouse.height !== own[0].height);
  const isEligible = (own) => [true, false].every((isMutant) => isEnough(own.filter((mouse) => mouse.isMutant === isMutant)));
  const eligible = weighedIfNeeded(
    groups(known, (mouse) => mouse.sex)
      .filter(isEligible)
      .flat(),
    Number(row.standard_n),
  );
  const [first, last] = extent(mice.map((mouse) => mouse.day));
  const [width, sharpness] = [Number(row.window_l), Number(row.window_k)];
  const edge = (distance) => 1 / (1 + Math.exp(-sharpness * (distance + width)));
  const uncovered = new Float64Array(last - first + 1).fill(1);
  for (const peak of new Set(eligible.filter((mouse) => mouse.isMutant).map((mouse) => mouse.day - first))) {
    for (const day of uncovered.keys()) uncovered[day] *= 1 - (edge(day - peak) * edge(peak - day)) / edge(0) ** 2;
  }
  const [least, most] = extent(eligible.map((mouse) => 1 - uncovered[mouse.day - first]));
  const stretched = (weight) =>
    most - least > LEAST_RANGE ? Math.min(Math.max((weight - least) / (most - least), 0), 1) : weight;
  const weights = Array.from(uncovered, (share) => stretched(1 - share));
  for (const mouse of mice) mouse.weight = 0;
  for (const mouse of eligible) mouse.weight = weights[mouse.day - first];
  return eligible.some((mouse) => !mouse.isMutant && mouse.weight < 0.99) ? { first, weights } : null;
}

function guidesOf(series, controls, isWindowed) {
  const sorted = controls.filter((mouse) => mouse.weight).sort((a, b) => a.height - b.height);
  const [heights, total] = [sorted.map((mouse) => mouse.height), sorted.reduce((sum, mouse) => sum + mouse.weight, 0)];
  const weighted = (share) => {
    let below = 0;
    for (const mouse of sorted) {
      below += mouse.weight;
      if (below >= share * total) return mouse.height;
    }
  };
  return sorted.length ? series.guideQuantiles.map((share) => (isWindowed ? weighted(share) : quantile(heights, share))) : [];
}

function panelOf(series, sex, mice, isWindowed) {
  const name = groupName(sex);
  const [mutants, controls] = [true, false].map((isMutant) =>
    mice.filter((mouse) => mouse.sex === sex && mouse.isUsed && mouse.isMutant === isMutant),
  );
  const sizes = `${counted(mutants.length, "mutant")}, ${counted(controls.length, "control")}${series.isThinned ? " drawn" : ""}`;
  const count = (group, category) => group.filter((mouse) => mouse.value === category).length;
  const share = (category) => ((100 * count(controls, category)) / (controls.length || 1)).toFixed(1);
  return {
    sex,
    title: `${name}: ${mutants.length + controls.length ? sizes : "not analysed (no controls of this sex, or too few mice)"}`,
    guides: guidesOf(series, controls, isWindowed),
    notes: series.categories.map(
      (own) => `${count(mutants, own)} of ${counted(mutants.length, "mutant")}, ${share(own)}% of controls`,
    ),
  };
}

function remarksOn(series, row, { mice, limits, curve }) {
  const beyond = [true, false].map((isMutant) => {
    const count = mice.filter((own) => own.isMutant === isMutant && (own.height < limits[0] || own.height > limits[1])).length;
    return count && counted(count, isMutant ? "mutant" : "control");
  });
  const faulty = series.faultyDays.filter(([day]) => mice.some((mouse) => mouse.isMutant && mouse.day === day));
  const [reach, sharpness] = [counted(Math.round(row.window_l), "day"), Number(Number(row.window_k).toPrecision(2))];
  return distinct([
    row.not_tested_because && `Could not be tested: ${row.not_tested_because}.`,
    !series.isDated && "No dates, so no window and no drift.",
    curve && `The IMPC's window reaches ${reach} to each side (l), with sharpness ${sharpness} (k).`,
    faulty.length && `Left out of the calibrated analysis, as the assay failed: ${faulty.map(([, name]) => name).join(", ")}.`,
    row.adjustment && `Both sexes: ${row.adjustment}.`,
    row.frozen && "Kept from the previous run, without later controls.",
    row.doubts && `Doubts: ${row.doubts}.`,
    beyond.some(Boolean) && `Beyond the axis, drawn on its edge: ${distinct(beyond).join(" and ")}.`,
    series.isThinned && "The mice are too many to draw: these are an even sample of them.",
  ]).join(" ");
}

// As in courses.py: where mice have times of their own, neighbouring times are taken together.
function courseOf({ quantity, band, bands, points: table }, row) {
  const points = isOfLine(table, row).map((index) => {
    const { mouse_id: id, sex, time, value } = table.row(index);
    return { id, sex: Number(sex), time: Number(time), height: Number(value), isMutant: true };
  });
  const momentIn = (own) => {
    const times = rising(new Set(own.map((point) => point.time)));
    const most = Math.min(times.length, MOST_TIMES, Math.max(Math.floor(own.length / 3), 12));
    const moments = new Map(times.map((time, place) => [time, Math.floor((place * most) / times.length)]));
    return (point) => moments.get(point.time) ?? -1;
  };
  const column = (own, name) => own.map((point) => point[name]);
  const panels = rising(new Set(column(points, "sex"))).map((sex) => {
    const own = points.filter((point) => point.sex === sex).sort((a, b) => a.time - b.time);
    const moments = groups(own, momentIn(own));
    const mean = (group) => column(group, "height").reduce((a, b) => a + b) / group.length;
    const curves = groups(own, (point) => point.id).slice(0, MOST_CURVES);
    return {
      name: groupName(sex),
      controls: bands[sex],
      mutants: [moments.map((group) => quantile(column(group, "time"), 0.5)), moments.map(mean)],
      curves: curves.map((curve) => [curve[0].id, column(curve, "time"), column(curve, "height")]),
    };
  });
  const edges = panels.flatMap(({ controls }) => controls.slice(2).flat()).map((height) => ({ height, isMutant: false }));
  return { quantity, band, panels, limits: robustLimits([...points, ...edges], momentIn(points)) };
}

const withTable = (name) => async (file) => ({ ...file, [name]: await Table.unpack(file[name]) });

export async function plotOf(row) {
  const [series, course] = await Promise.all([
    dataFile(row.plot, withTable("mice")),
    row.course && dataFile(row.course, withTable("points")),
  ]);
  const { mice: table, categories } = series;
  const everyMouse = [...table.where("zygosity", ""), ...isOfLine(table, row)].map((index, place) => {
    const [day, sex, value, arrival, isWeighed] = ["day", "sex", "value", "arrival", "is_weighed"].map((name) =>
      Number(table.text(name, index)),
    );
    const isMutant = Boolean(table.text("zygosity", index));
    const [scatter, sideways] = [(1 + Math.sqrt(5)) / 2, Math.SQRT2].map((step) => ((place * step) % 1) - 0.5);
    return {
      ...{ day, sex, isMutant, isWeighed, id: table.text("id", index), isKnown: arrival <= Number(row.fitted_in_release || 1) },
      isOnFaultyDay: series.faultyDays.some(([faulty]) => faulty === day),
      value: categories[value] ?? value,
      height: categories.length ? value + 0.4 * scatter : value,
      // As in axes.py: within its day or batch a control lies left and a mutant right.
      place: day + (isMutant ? 0.2 : -0.2) + 0.24 * sideways,
    };
  });
  markUsed(row, everyMouse);
  const curve = row.window_l && !series.axis.ticks.length ? weighByWindow(row, everyMouse) : null;
  const sexes = rising(new Set(everyMouse.filter((mouse) => mouse.isMutant).map((mouse) => mouse.sex)));
  const mice = everyMouse.filter((mouse) => sexes.includes(mouse.sex));
  const sound = mice.filter((mouse) => !mouse.isOnFaultyDay);
  const limits = categories.length
    ? [-0.5, categories.length - 0.3]
    : robustLimits(sound.length ? sound : mice, (mouse) => mouse.sex);
  return {
    ...{ series, mice, curve, limits, course: course && courseOf(course, row) },
    title: `${shortened(row.gene_symbol, 40)}: ${shortened(row.parameter_name, 70)}`,
    subtitle: joined(row.zygosity, row.colony_id, row.phenotyping_center, row.parameter_stable_id, row.life_stage_name),
    guide: series.guideMeaning && series.guideMeaning + (curve ? " in the window" : ""),
    panels: sexes.map((sex) => panelOf(series, sex, mice, Boolean(curve))),
    remarks: remarksOn(series, row, { mice, limits, curve }),
  };
}
