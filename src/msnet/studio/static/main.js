// Starts the parts of the page. They meet through events.js.

import { startPointers } from "./canvas/pointers.js";
import { startStage } from "./canvas/stage.js";
import { startTools } from "./canvas/tools.js";
import { addIcons } from "./icons.js";
import { startKeys } from "./keys.js";
import { startClasses } from "./panels/classes.js";
import { startContrast } from "./panels/contrast.js";
import { startGuide } from "./panels/guide.js";
import { startJobs } from "./panels/jobs.js";
import { startModel } from "./panels/model.js";
import { startOptions } from "./panels/options.js";
import { startStatus } from "./panels/status.js";
import { startItems } from "./server/item.js";
import { startQueue } from "./server/queue.js";
import { firstState, watchState } from "./server/state.js";
import { startMosaic } from "./strip/mosaic.js";
import { startStrip } from "./strip/strip.js";

addIcons(document);
for (const button of document.querySelectorAll("dialog .close")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}
startStatus();
await firstState();

startItems();
startTools();
startStage();
startPointers();
startKeys();
startOptions();
startClasses();
startGuide();
startModel();
startContrast();
startJobs();
startStrip();
startMosaic();
startQueue();
watchState();
