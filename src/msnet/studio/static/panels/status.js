// Whether the work is saved, what the server is busy with, and what is wrong.

import { byId, counted, setText } from "../dom.js";
import { on } from "../events.js";
import { postJson } from "../server/api.js";
import { discardUnsaved, obstacle, unsaved } from "../server/queue.js";
import { connection, state } from "../server/state.js";
import { attempt } from "./notices.js";

const CONNECTION_TROUBLES = {
  lost: "The page has lost the server. If it has stopped, run the same msnet command again.",
  refused: "The server no longer knows this address. Open the one that msnet printed when it started.",
};

const dismissed = new Set();

export function startStatus() {
  on("state queue connection", showSaving);
  on("state connection", showActivity);
  on("state", showFolder);
  on("state", showProblems);
  byId("discard").addEventListener("click", () => {
    if (confirm(`Discard ${counted(unsaved.length, "unsaved edit")}?`)) discardUnsaved();
  });
  byId("retry").addEventListener("click", () => attempt(() => postJson("retry")));
  byId("dismiss").addEventListener("click", () => {
    for (const problem of state.problems) dismissed.add(problem.text);
    showProblems();
  });
}

function showSaving() {
  const trouble = CONNECTION_TROUBLES[connection] ?? obstacle?.message;
  const waiting = counted(unsaved.length, "edit");
  if (trouble && unsaved.length > 0) setSaving("stuck", `${waiting} not saved`);
  else if (unsaved.length > 0) setSaving("saving", "Saving…");
  else if (trouble) setSaving("stuck", "No server");
  else setSaving("saved", "All saved");

  byId("trouble").hidden = !trouble;
  byId("discard").hidden = unsaved.length === 0;
  if (!trouble) return;
  let consequence = "All that you drew is saved.";
  if (unsaved.length > 0)
    consequence = `Not saved yet: ${waiting}. Leave this tab open, and it will keep trying.`;
  setText(byId("trouble-text"), `${trouble} ${consequence}`);
}

function setSaving(status, text) {
  byId("saving").dataset.status = status;
  setText(byId("saving"), text);
}

function showFolder() {
  const name = state.data.split(/[\\/]/).at(-1);
  setText(byId("folder"), name);
  byId("folder").title = `Images: ${state.data}\nLabels: ${state.project}`;
  document.title = `${name} · MSNet Studio`;
}

function showActivity() {
  const activity = connection === "connected" ? state?.activity : null;
  byId("activity").hidden = !activity;
  if (!activity) return;
  const progress = activity.total > 0 ? ` ${activity.done} / ${activity.total}` : "";
  setText(byId("activity-text"), activity.text + progress);
}

function showProblems() {
  const problems = state.problems.filter((problem) => !dismissed.has(problem.text));
  byId("problems").hidden = problems.length === 0;
  setText(byId("problems-text"), problems.map((problem) => problem.text).join("\n"));
}
