// Axes: where values go, and which of them get a mark.

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const TIME_STEPS = [
  ...[1, 5, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365].map((days) => days * DAY),
];

/** @typedef {{at: (value: number) => number, valueAt: (position: number) => number}} Scale */

/**
 * @param {[number, number]} values
 * @param {[number, number]} positions
 * @returns {Scale} whose valueAt stays within the values
 */
export function linearScale([low, high], [start, end]) {
  return {
    at: (value) => start + ((value - low) / (high - low)) * (end - start),
    valueAt: (position) => low + Math.min(1, Math.max(0, (position - start) / (end - start))) * (high - low),
  };
}

/**
 * Values below the lowest, such as 0, lie at the start.
 * @param {[number, number]} values
 * @param {[number, number]} positions
 * @returns {Scale}
 */
export function logScale([low, high], positions) {
  const scale = linearScale([Math.log(low), Math.log(high)], positions);
  return {
    at: (value) => scale.at(Math.log(Math.min(high, Math.max(low, value)))),
    valueAt: (position) => Math.exp(scale.valueAt(position)),
  };
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} step
 */
function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/**
 * Round values from 0 to at least `high`.
 * @param {number} high
 * @param {string} unit
 */
export function valueTicks(high, unit) {
  const binary = unit === "bytes" ? 1024 ** Math.floor(Math.log2(Math.max(1, high)) / 10) : 1;
  const rough = (high || 1) / binary / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10) * power * binary;
  const step = unit === "bytes" || unit === "count" ? Math.max(1, round) : round;
  return multiples(0, (Math.max(1, Math.ceil(high / step)) + 0.5) * step, step);
}

/**
 * @param {number} start
 * @param {number} end
 * @param {number} count at most about so many
 * @returns {[number, string][]} of which at least one tells the date
 */
export function timeTicks(start, end, count) {
  const step = TIME_STEPS.find((size) => (end - start) / size <= count) ?? (end - start) / count;
  const times = multiples(start, end, step);
  const isDate = (/** @type {number} */ time) => time % DAY === 0 || step >= DAY;
  return times.map((time, index) => {
    const text = new Date(time).toISOString().replace("T", " ");
    const needsDate = index === 0 && !times.some(isDate);
    return [time, isDate(time) ? text.slice(0, 10) : text.slice(needsDate ? 0 : 11, step < MINUTE ? 19 : 16)];
  });
}
