// The source of this page.
import { ExportedFile } from "./exported_file";
import { Server } from "./server";
import type { Source } from "./source";

export const source: Source = document.getElementById("answer-moment")
  ? new ExportedFile()
  : new Server();
