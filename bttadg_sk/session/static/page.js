// The operator's views and controls. The session holds all state, and sends it on each change.
// Text is only ever set as text, because stream, channel and class names come from elsewhere.

function getElement(id) {
  return document.getElementById(id);
}

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function formatCount(count, noun) {
  return `${count}\u00a0${noun}${count === 1 ? "" : "s"}`;
}

let state = null;
let wakeLock;
const signalView = new SignalView();
const connection = new Connection({
  state: showState,
  traces: ({ samples }) => signalView.appendSamples(samples),
  check: ({ statuses }) => signalView.showStatuses(statuses),
  feedback: (message) => stageView.showFeedback(message),
  closed: showDisconnection,
});
const stageView = new StageView(connection);

function isRunning() {
  return state?.view === "cued" || state?.view === "free";
}

function showOverlay(text) {
  getElement("overlay").hidden = !text;
  getElement("overlay").firstElementChild.textContent = text;
}

function showDisconnection(isReplaced) {
  state = null;
  stageView.showState(null);
  getElement("stage").hidden = true;
  showOverlay(
    isReplaced
      ? "The session is now open in another tab. Reload this one to take it back."
      : "The session has ended, or is not answering. What it recorded is in its output directory.",
  );
}

function showState(nextState) {
  const previous = state;
  const wasRunning = isRunning();
  state = nextState;
  const isNewView = state.view !== previous?.view;
  for (const element of document.querySelectorAll("[data-view]")) {
    element.hidden = !element.dataset.view.split(" ").includes(state.view);
  }
  for (const step of getElement("steps").children) {
    step.ariaCurrent = step.dataset.step === state.view ? "step" : null;
  }
  getElement("simulated").hidden = !state.is_simulated;
  getElement("error").hidden = !state.error;
  getElement("error").textContent = state.error;
  showOverlay(state.activity && `${state.activity}…`);
  stageView.showState(isRunning() ? state : null);
  if (state.view === "streams") showStreams(state.streams);
  if (state.view === "signal") showSignal(isNewView);
  else signalView.clearLayout();
  if (state.view === "report") showReport();
  if (isRunning() && document.hidden) pauseRun("The tab was hidden.");
  if (isRunning() !== wasRunning || state.phase === "ready") updateWakeLock();
  // The click that started the run still counts as the gesture that full screen needs.
  if (isRunning() && previous?.view === "signal" && getElement("use-full-screen").checked) enterFullScreen();
  if (wasRunning && !isRunning() && document.fullscreenElement) document.exitFullscreen();
}

// Nobody touches the computer during a run, and its screen must not go to sleep.
async function updateWakeLock() {
  const previous = wakeLock;
  wakeLock = isRunning() ? navigator.wakeLock?.request("screen").catch(() => {}) : undefined;
  (await previous)?.release();
}

function showStreams(streams) {
  const amplifiers = streams.filter((stream) => stream.is_eeg);
  const selectedUid = new FormData(getElement("stream-form")).get("eeg");
  const declared = amplifiers.filter((stream) => stream.declared_type.toLowerCase() === "eeg");
  // With several amplifiers on the network, the operator must choose.
  const selected = amplifiers.find((stream) => stream.uid === selectedUid) ?? (declared.length === 1 ? declared[0] : null);
  getElement("no-streams").hidden = amplifiers.length > 0;
  getElement("connect").disabled = amplifiers.length === 0;
  getElement("eeg-streams").replaceChildren(
    ...amplifiers.map((stream) => {
      const details = [stream.declared_type, formatCount(stream.n_channels, "channel"), `${stream.sfreq} Hz`, stream.source];
      return createElement(
        "label",
        {},
        createElement("input", { type: "radio", name: "eeg", value: stream.uid, required: true, checked: stream === selected }),
        createElement("strong", {}, stream.name),
        createElement("span", { className: "hint" }, details.filter(Boolean).join(" · ")),
      );
    }),
  );
  const markerSelect = getElement("marker-stream");
  markerSelect.replaceChildren(
    new Option("no other program", ""),
    ...streams
      .filter((stream) => !stream.is_eeg)
      .map(({ name, source, uid }) => new Option(`${name} (${source})`, uid, false, uid === markerSelect.value)),
  );
}

function showSignal(isNewView) {
  signalView.showLayout(state.layout);
  if (!state.is_connected) signalView.clearStatuses("The amplifier is not sending");
  getElement("stream-name").textContent = state.stream.name;
  getElement("stream-details").textContent = `${state.stream.sfreq} Hz`;
  getElement("notes").replaceChildren(...state.notes.toReversed().map((note) => createElement("li", {}, note)));
  getElement("run-title").textContent = `Run ${state.runs.length + 1}${state.has_model ? "" : ", no feedback"}`;
  getElement("feedback-label").textContent = state.has_model ? "Feedback, s" : "Imagery, s";
  getElement("start-free").hidden = !state.has_free_control;
  getElement("start-cued").disabled = getElement("start-free").disabled = !state.is_connected;
  getElement("finish").disabled = state.runs.length === 0;
  getElement("runs").replaceChildren(
    ...state.runs.map((run, index) => {
      const summary = run.is_cued ? describeProgress(run) : `free control · ${formatCount(run.n_commands, "command")}`;
      return createElement("li", { title: run.file }, createElement("strong", {}, `Run ${index + 1}: `), summary);
    }),
  );
  if (isNewView) {
    for (const [name, value] of Object.entries(state.settings)) getElement("settings-form").elements[name].value = value;
  }
}

function showReport() {
  // The report stays when the command quits.
  connection.close();
  getElement("saved-files").replaceChildren(
    "Saved in ",
    createElement("strong", {}, state.directory),
    `: ${state.files.join(", ")}. Ctrl-C in the terminal quits.`,
  );
  getElement("report-frame").src = `report${TOKEN_QUERY}`;
}

function startRun(request) {
  // Space must not press the start button again.
  document.activeElement.blur();
  connection.sendMessage(request);
}

function enterFullScreen() {
  // If the browser refuses, the run fills the window instead.
  document.documentElement.requestFullscreen().catch(() => {});
}

function pauseRun(reason) {
  if (isRunning() && state.phase !== "paused") connection.sendMessage({ type: "pause", reason });
}

function handleKey(event) {
  if (!isRunning() || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === " " && !event.target.closest("button")) {
    if (state.phase === "paused") connection.sendMessage({ type: "resume" });
    else pauseRun("A broken trial is repeated at the end of the run.");
  } else if (event.key === "Escape") {
    connection.sendMessage({ type: "stop" });
  } else if (event.key.toLowerCase() === "f") {
    if (document.fullscreenElement) document.exitFullscreen();
    else enterFullScreen();
  } else {
    return;
  }
  event.preventDefault();
}

getElement("stream-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const eeg = new FormData(event.target).get("eeg");
  connection.sendMessage({ type: "connect", eeg, markers: getElement("marker-stream").value });
});
getElement("settings-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const entries = [...new FormData(event.target)].map(([name, value]) => [name, Number(value)]);
  startRun({ type: "start_cued", settings: Object.fromEntries(entries) });
});
getElement("start-free").addEventListener("click", () => startRun({ type: "start_free" }));
for (const type of ["disconnect", "finish", "resume", "stop"]) {
  getElement(type).addEventListener("click", (event) => {
    event.target.blur();
    connection.sendMessage({ type });
  });
}
document.addEventListener("keydown", handleKey);
document.addEventListener("visibilitychange", () => document.hidden && pauseRun("The tab was hidden."));
// In full screen, the browser keeps the first Escape for itself.
document.addEventListener("fullscreenchange", () => document.fullscreenElement || pauseRun("The full screen was left."));
