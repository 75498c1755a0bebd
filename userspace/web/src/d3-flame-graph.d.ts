// The package has no types. These are the parts that flame.ts uses.
declare module "d3-flame-graph" {
  export interface FlameGraph<Data> {
    (selection: unknown): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    inverted(rootOnTop: boolean): this;
    transitionDuration(milliseconds: number): this;
    setLabelHandler(label: (node: { data: Data }) => string): this;
    setColorMapper(colour: (node: { data: Data }) => string): this;
    setDetailsElement(element: HTMLElement): this;
    onClick(listener: (node: { data: Data }) => void): this;
  }
  export default function flamegraph<Data>(): FlameGraph<Data>;
}
