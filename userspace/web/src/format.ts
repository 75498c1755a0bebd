// Numbers as the text reports write them.

const UNITS = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const grouped = new Intl.NumberFormat("en-US");

export const count = (value: number) => grouped.format(value);

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${Math.abs(value) === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** printf rounds a tie to the even digit, and toFixed does not. */
function fixed(value: number, digits: number): string {
  const scaled = value * 10 ** digits;
  const rounded = Math.abs(scaled % 1) === 0.5 ? 2 * Math.round(scaled / 2) : Math.round(scaled);
  return (rounded / 10 ** digits).toFixed(digits);
}

export function size(bytes: number): string {
  if (Math.abs(bytes) < 1024) return counted(Math.round(bytes), "byte");
  let [value, unit] = [bytes / 1024, 0];
  while (Math.abs(value) >= 1023.5 && unit < UNITS.length - 1)
    [value, unit] = [value / 1024, unit + 1];
  return `${fixed(value, Math.abs(value) < 9.95 ? 1 : 0)} ${UNITS[unit]}`;
}

export const countsBytes = (heap: string) =>
  ["malloc", "mmap", "kernel", "thread-stack", "inventory", "pages"].includes(heap);

/** The blocks of other heaps have weights, not sizes. */
export const weightOf = (heap: string) => (countsBytes(heap) ? size : count);

export const signed = (format: (value: number) => string) => (value: number) =>
  (value > 0 ? "+" : "") + format(value);

export const address = (value: number) => `0x${Math.floor(value).toString(16)}`;

/** In the reader's time zone. The Swedish format is that of ISO 8601. */
export const time = (milliseconds: number) => new Date(milliseconds).toLocaleString("sv-SE");

/** "double-free" becomes "double free". */
export const words = (name: string) => name.replaceAll("-", " ");
