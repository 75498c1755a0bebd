// The blocks of one heap, laid along a line. Long stretches without a block are folded, or the
// space between two mappings would leave no room for anything else.
import type { HeapMap } from "./answers";
import type { Span } from "./zoom";

export const VERDICTS = [
  "definitely lost",
  "indirectly lost",
  "possibly lost",
  "reachable",
  "not judged",
];
export const LONGEST_GAP = 1 << 20;

/** What a cell of the map shows. Where several things share one, the highest wins. */
export const enum Paint {
  Gap,
  Fold,
  Live,
  Possible,
  Lost,
}
const PAINTS = [Paint.Lost, Paint.Lost, Paint.Possible, Paint.Live, Paint.Live];

export class BlockMap {
  readonly count: number;
  readonly bytes: number;
  readonly whole: Span;
  private readonly addresses: Float64Array;
  private readonly places: Float64Array;

  constructor(readonly heap: HeapMap) {
    this.count = heap.blocks.length / 4;
    this.addresses = new Float64Array(this.count);
    this.places = new Float64Array(this.count);
    let [bytes, unfolded, folds] = [0, 0, 0];
    for (let i = 0, address = 0; i < this.count; ++i) {
      this.addresses[i] = address += heap.blocks[4 * i];
      bytes += this.size(i);
      if (this.gapBefore(i) > LONGEST_GAP) ++folds;
      else unfolded += this.gapBefore(i);
    }
    const fold = Math.min(Math.ceil((bytes + unfolded) / 50 / Math.max(folds, 2)), LONGEST_GAP);
    let end = 0;
    for (let i = 0; i < this.count; ++i) {
      this.places[i] = end + (this.gapBefore(i) > LONGEST_GAP ? fold : this.gapBefore(i));
      end = this.end(i);
    }
    this.bytes = bytes;
    this.whole = [0, end];
  }

  address = (i: number) => this.addresses[i];
  size = (i: number) => this.heap.blocks[4 * i + 1];
  site = (i: number) => this.heap.blocks[4 * i + 2];
  verdict = (i: number) => this.heap.blocks[4 * i + 3];
  paint = (i: number) => PAINTS[this.verdict(i)];
  start = (i: number) => this.places[i];
  /** Even an empty block takes room. */
  end = (i: number) => this.places[i] + Math.max(this.size(i), 1);
  gapBefore = (i: number) =>
    i === 0 ? 0 : Math.max(this.addresses[i] - this.addresses[i - 1] - this.size(i - 1), 0);

  /** The first block that ends after `place`, or `count`. */
  firstAfter(place: number): number {
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.end(middle) > place) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  /** Undefined in a fold. */
  addressAt(place: number): number | undefined {
    const i = this.firstAfter(place);
    if (i === this.count || (place < this.start(i) && this.gapBefore(i) > LONGEST_GAP)) return;
    return this.address(i) + place - this.start(i);
  }

  /** The block that gives that stretch its colour, or undefined if it is a gap. */
  blockIn([start, end]: Span): number | undefined {
    let found: number | undefined;
    for (let i = this.firstAfter(start); i < this.count && this.start(i) < end; ++i) {
      if (found === undefined || this.paint(i) > this.paint(found)) found = i;
    }
    return found;
  }

  /** There is at least one block. */
  nearest(place: number): number {
    const next = Math.min(this.firstAfter(place), this.count - 1);
    return next > 0 && place - this.end(next - 1) < this.start(next) - place ? next - 1 : next;
  }

  /** Cuts `span` into cells, and gives the paint of each and the share of it that blocks fill. */
  cells([start, end]: Span, cells: number) {
    const paints = new Uint8Array(cells);
    const filled = new Float32Array(cells);
    const scale = cells / (end - start);
    const cover = (from: number, to: number, paint: Paint) => {
      const left = Math.max((from - start) * scale, 0);
      let right = Math.min((to - start) * scale, cells);
      if (right - left > 4) right -= 1; // Sets neighbours apart.
      for (let cell = Math.floor(left); cell < right; ++cell) {
        if (paint > paints[cell]) paints[cell] = paint;
        filled[cell] += Math.min(right, cell + 1) - Math.max(left, cell);
      }
    };
    for (let i = this.firstAfter(start); i < this.count; ++i) {
      if (this.gapBefore(i) > LONGEST_GAP) cover(this.end(i - 1), this.start(i), Paint.Fold);
      if (this.start(i) >= end) break;
      cover(this.start(i), this.end(i), this.paint(i));
    }
    return { paints, filled };
  }
}
