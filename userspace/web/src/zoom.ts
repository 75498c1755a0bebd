// Panning and zooming along one axis, for the graph and the layout.

export type Span = [start: number, end: number];

function inside(start: number, length: number, whole: Span): Span {
  if (length >= whole[1] - whole[0]) return whole;
  const first = Math.min(Math.max(start, whole[0]), whole[1] - length);
  return [first, first + length];
}

/** By a share of its own length. */
export function moved([start, end]: Span, share: number, whole: Span): Span {
  return inside(start + share * (end - start), end - start, whole);
}

/** The place at `share` of its length stays where it is. */
export function zoomed(
  [start, end]: Span,
  factor: number,
  share: number,
  whole: Span,
  shortest: number,
): Span {
  const length = Math.max((end - start) * factor, shortest);
  return inside(start + share * (end - start - length), length, whole);
}
