// Train, predict, measure and export: each is an msnet command that the server runs.

import { byId, element, onSubmit, setText } from "../dom.js";
import { on } from "../events.js";
import { addIcons, icon } from "../icons.js";
import { getJson, postJson } from "../server/api.js";
import { unsaved } from "../server/queue.js";
import { Refresher } from "../server/refresher.js";
import { state } from "../server/state.js";
import { settings } from "../settings.js";
import { attempt, notify } from "./notices.js";

const TITLES = {
  train: "Training",
  report: "The report",
  predict: "Predicting",
  measure: "Measuring",
  export: "Exporting",
};
const ENDINGS = { done: "is done", stopped: "was stopped", failed: "failed" };

const wasRunning = new Set();
const preview = new Refresher(loadPreview);
let previewed = null; // the command for a training time that was chosen and not yet run

export function startJobs() {
  for (const kind of Object.keys(TITLES)) {
    const section = byId(`job-${kind}`);
    const status = byId("job-status").content.cloneNode(true);
    addIcons(status);
    section.append(status);
    onSubmit(section.querySelector("form"), () => attempt(() => start(kind)));
    section.querySelector(".stop").onclick = () => attempt(() => postJson(`jobs/${kind}/stop`));
    section.querySelector(".copy").onclick = () => attempt(() => copy(section.querySelector("code")));
  }
  byId("minutes").addEventListener("change", () => preview.request());
  on("state", showJobs);
}

async function start(kind) {
  const options = {};
  if (kind === "train") {
    if (unsaved.length > 0) throw new Error("Some edits are not saved yet. Train once they are.");
    options.minutes = Number(byId("minutes").value);
  }
  if (kind === "measure") {
    options.pixel_size = byId("pixel-size").value.trim();
    options.min_area = byId("min-area").value.trim();
  }
  await postJson(`jobs/${kind}`, options);
}

async function loadPreview() {
  const answer = await getJson(`jobs/train/command?minutes=${byId("minutes").value}`);
  previewed = answer.command;
  showJobs();
}

async function copy(code) {
  getSelection().selectAllChildren(code);
  await navigator.clipboard.writeText(code.textContent);
  notify("The command is copied.");
}

function isRunning(job) {
  return job.status === "running" || job.status === "stopping";
}

function showJobs() {
  const running = Object.values(state.jobs).find(isRunning);
  if (isRunning(state.jobs.train)) previewed = null;
  for (const kind of Object.keys(TITLES)) {
    showJob(kind, state.jobs[kind], running);
    announceEnd(kind, state.jobs[kind]);
  }
  byId("job-badge").hidden = !running;
  setText(byId("job-badge"), running?.progress ? `${Math.round(100 * running.progress)}%` : "…");
  byId("report").hidden = !state.report;
  byId("make-report").hidden = Boolean(state.report);
}

function showJob(kind, job, running) {
  const section = byId(`job-${kind}`);
  const part = (selector) => section.querySelector(selector);
  section.dataset.status = job.status;
  part("[type=submit]").disabled = !job.available || running !== undefined;
  part(".running").hidden = job !== running;
  part(".stop").disabled = job.status === "stopping";
  if (job.progress === null) part("progress").removeAttribute("value");
  else part("progress").value = job.progress;
  setText(part(".message"), messageOf(kind, job));
  setText(part(".warning"), job.warning ?? "");
  const command = kind === "train" && previewed ? previewed : job.command;
  // Before there is a model, only the training's command would work. And a training writes its own report.
  part(".command").hidden = kind !== "train" && (!hasModel() || (kind === "report" && Boolean(state.report)));
  setText(part("code"), command);
  part("code").title = command;
  part("details").hidden = job.log.length === 0;
  setText(part("pre"), job.log.join("\n"));
  showDownloads(part(".downloads"), job.downloads);
}

function hasModel() {
  return state.model.source === "run" || state.jobs.train.folder !== null;
}

function messageOf(kind, job) {
  if (job.status === "stopping") return "Stopping…";
  // The reason to wait is the same for all the later steps, so only the first gives it.
  if (job.status === "idle") return kind === "train" || kind === "report" ? (job.why_not ?? "") : "";
  if (job.status === "done" && job.folder) return `Saved in ${job.folder}`;
  return job.message ?? "";
}

function showDownloads(list, downloads) {
  const described = JSON.stringify(downloads);
  if (list.dataset.shown === described) return;
  list.dataset.shown = described;
  list.replaceChildren();
  for (const { name, url } of downloads) {
    list.append(element("a", { className: "button", href: url, download: name }, icon("download"), name));
  }
}

function announceEnd(kind, job) {
  if (isRunning(job)) {
    wasRunning.add(kind);
    return;
  }
  if (wasRunning.delete(kind) && job.status in ENDINGS && settings.pane !== "train") {
    notify(`${TITLES[kind]} ${ENDINGS[job.status]}. See “Train and use”.`);
  }
}
