// The answers that lie in the page itself. service/view_file.cc has put them there.
import { markupOf } from "./dom";
import type { Change, LayoutJson, Machine, Moment, Point, Range, SitesJson } from "./answers";
import { decodeSites, sumChanges } from "./answers";
import { Failure, Memory, refusal, type Source } from "./source";
import { decodeStacks, type Stack, type TableJson } from "./stacks";

interface Step {
  from: number;
  to: number;
  adds_up: boolean;
  change: SitesJson;
}

/** Every range that has a step of its own, or whose steps add up. */
function* knownRanges(steps: Step[]): Generator<Step[]> {
  const next = new Map(steps.filter((step) => step.adds_up).map((step) => [step.from, step]));
  for (const first of steps) {
    const run = [first];
    yield [first];
    for (let step = first.adds_up && next.get(first.to); step; step = next.get(step.to)) {
      run.push(step);
      yield [...run];
    }
  }
}

export class ExportedFile implements Source {
  readonly live = false;
  private readonly memory = new Memory();
  private table?: Stack[];

  private read<T>(name: string): T {
    const text = document.getElementById(`answer-${name}`)?.textContent;
    if (!text) throw new Failure("this file does not hold that process, or was cut short");
    const json = JSON.parse(text);
    if (json.error) throw new Failure(refusal(json));
    return json;
  }

  private stacks() {
    return (this.table ??= decodeStacks(this.read<TableJson>("table")));
  }

  async moment() {
    return this.read<Moment>("moment");
  }

  async nearest() {
    return (await this.moment()).snapshot;
  }

  machine() {
    return this.memory.get("machine", "", async () => this.read<Machine>("machine"));
  }

  series(process: string) {
    return this.memory.get("series", process, async () => {
      return this.read<{ points: Point[] }>(`series-${process}`).points;
    });
  }

  sites(process: string) {
    return this.memory.get("sites", process, async () => {
      const id = this.read<Record<string, string>>("ids")[process] ?? process;
      return decodeSites(this.read<SitesJson>(`sites-${id}`), this.stacks());
    });
  }

  change(process: string, [from, to]: Range) {
    return this.memory.get("change", [process, from, to], async (): Promise<Change> => {
      const rangeOf = (run: Step[]): Range => [run[0].from, run[run.length - 1].to];
      // Of two ways to the same range, the shorter wins.
      const distance = (run: Step[]) =>
        Math.abs(rangeOf(run)[0] - from) + Math.abs(rangeOf(run)[1] - to) - 1 / (run.length + 1);
      let best: Step[] | undefined;
      for (const run of knownRanges(this.read<Step[]>(`changes-${process}`))) {
        if (!best || distance(run) < distance(best)) best = run;
      }
      if (!best) throw new Failure("this file holds only one snapshot of that process");
      const steps = best.map((step) => decodeSites(step.change, this.stacks()));
      return { ...sumChanges(steps), range: rangeOf(best) };
    });
  }

  layout(process: string) {
    return this.memory.get("layout", process, async () => {
      const json = this.read<LayoutJson>(`layout-${process}`);
      return { heaps: json.heaps, sites: json.sites.map((position) => this.stacks()[position]) };
    });
  }

  async file() {
    const answers = [...document.querySelectorAll('script[id^="answer-"]:not(#answer-start)')];
    const body = answers.map(markupOf).join("\n");
    return `<!doctype html>\n<html lang="en">${markupOf(document.head)}<body>\n${body}\n`;
  }

  async takeSnapshot() {
    throw new Failure("a file cannot take a snapshot");
  }
}
