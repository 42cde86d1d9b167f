// Numbers, times and names for people, spelled as memprofctl spells them.

/** @typedef {{function: string, file: string, line: number, module: string, inlined: boolean}} Frame */

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
/** @type {[string, number][]} */
const DURATION_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];
/** @type {[string, number][]} */
const AGE_UNITS = [["y", 365 * 86_400_000], ...DURATION_UNITS];

/** @param {number} value */
export function threeDigits(value) {
  return String(Number(value.toPrecision(3)));
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  let unit = 0;
  for (; Math.abs(bytes) >= 1024 && unit < BYTE_UNITS.length - 1; unit++) bytes /= 1024;
  const size = Math.abs(bytes);
  return `${bytes.toFixed(unit === 0 || size >= 100 ? 0 : size >= 10 ? 1 : 2)} ${BYTE_UNITS[unit]}`;
}

/** @param {number} count */
export function formatCount(count) {
  return Math.round(count).toLocaleString("en-US");
}

/** @param {number} ms */
export function formatDuration(ms) {
  const [name, size] = DURATION_UNITS.find((unit) => ms >= unit[1]) ?? ["ms", 1];
  return `${threeDigits(ms / size)} ${name}`;
}

/** @param {number} ms since something happened */
export function formatAge(ms) {
  const unit = AGE_UNITS.find(([, size]) => Math.abs(ms) >= size);
  if (!unit) return "now";
  const span = `${Math.floor(Math.abs(ms) / unit[1])} ${unit[0]}`;
  return ms > 0 ? `${span} ago` : `in ${span}`;
}

/**
 * @param {number} value
 * @param {string} unit as an answer's "unit" names it
 */
export function formatValue(value, unit) {
  if (unit === "bytes") return formatBytes(value);
  if (unit === "milliseconds") return formatDuration(value);
  return unit === "count" ? formatCount(value) : threeDigits(value);
}

/**
 * @param {number} change
 * @param {string} unit
 */
export function formatChange(change, unit) {
  return (change > 0 ? "+" : change < 0 ? "−" : "") + formatValue(Math.abs(change), unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * @param {number} value
 * @param {number} base
 */
export function formatGrowth(value, base) {
  if (value === base) return "no change";
  if (!base || !value) return base ? "gone" : "new";
  return (value > base ? "+" : "−") + formatShare(Math.abs(value - base), base);
}

/** @param {string | number} time RFC 3339, or milliseconds since 1970 */
export function formatTime(time) {
  return `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

/**
 * @param {number} count
 * @param {string} one
 */
export function counted(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/**
 * Whether the metric is a level at one moment, and not a sum over time.
 * @param {string} metric
 */
export function isGauge(metric) {
  return /^(inuse|mapped|resident)_/.test(metric);
}

/** @param {{file?: string, line?: number}} frame */
export function formatPlace({ file, line }) {
  return file ? file + (line ? `:${line}` : "") : "";
}

/**
 * A C++ name without its return type, template arguments and parameters, which rarely fit and rarely tell two boxes apart.
 * @param {string} name
 */
export function shortName(name) {
  let short = "";
  let depth = 0;
  const parts = /\(anonymous namespace\)|\boperator(?:\(\)|<=>|->\*?|<<?=?|>>?=?)|\.\(\*?\w+\)|[<>()]|\w+|./gs;
  for (const [part] of name.matchAll(parts)) {
    if (part === "<" || part === "(") short += depth++ === 0 && part === "<" ? "<…>" : "";
    else if (part === ">" || part === ")") depth--;
    else if (depth === 0) short += part;
    if (depth < 0) return name;
  }
  if (depth !== 0 || short === name) return name;
  short = short.replace(/( const| &&?)+$|\[abi:\w+\]/g, "");
  // A conversion or `operator new` has a space in its very name.
  return (/\boperator /.test(short) ? short : short.split(/ (?!namespace\))/).at(-1)) || name;
}

/**
 * Drops the outer scopes of a short name, or the folders and package of a Go function, until it has at most so many
 * characters or only one part. What is in brackets stays whole.
 * @param {string} name
 * @param {number} length
 */
export function fitName(name, length) {
  // Elsewhere a dot is part of a name, as in libc.so.6+0x1f or f.cold.
  const dotsPart = /^[\w.-]+\/.*\.|^\w+\.\(/.test(name);
  let [start, depth] = [0, 0];
  for (const { 0: mark, index } of name.matchAll(/(?<=^|::)operator\W.*|::|[/.<>()[\]]/gs)) {
    if (name.length - start <= length) break;
    if ("<([".includes(mark)) depth++;
    else if (">)]".includes(mark)) depth--;
    else if (depth === 0 && (mark === "::" || (dotsPart && mark.length === 1))) start = index + mark.length;
    // A closure's number means nothing without its function.
    if (dotsPart && /^\w+(\.(func|gowrap)?\d+)+$/.test(name.slice(start))) break;
  }
  return name.slice(start) || name;
}
