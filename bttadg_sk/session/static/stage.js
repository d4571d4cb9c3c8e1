// The participant's view: cues, feedback and free control.

// The arrow points to the left, and is rotated by these angles.
const ARROW_DEGREES = new Map([["left_hand", 0], ["right_hand", 180], ["feet", 270], ["tongue", 90]]);
const COMMAND_DISPLAY_MS = 2000;
// Older feedback no longer reflects the participant's intent.
const MAX_FEEDBACK_AGE_SECONDS = 1;

function formatClassName(name) {
  const text = name.replaceAll("_", " ");
  return text.charAt(0).toUpperCase() + text.slice(1);
}

class StageView {
  #connection;
  #state = null;
  #commandTimer;

  constructor(connection) {
    this.#connection = connection;
  }

  // `state` is null between runs.
  showState(state) {
    const previous = this.#state;
    this.#state = state;
    if (!state) return;
    getElement("stage").dataset.currentPhase = state.phase;
    for (const element of document.querySelectorAll("[data-phase]")) {
      element.hidden = !element.dataset.phase.split(" ").includes(state.phase);
    }
    getElement("pause-reason").textContent = state.is_connected
      ? state.pause_reason
      : "The amplifier is not sending. The run can resume when it returns.";
    getElement("resume").disabled = !state.is_connected;
    if (state.view === "cued") this.#showCuedRun(state);
    else this.#showFreeRun(state, previous);
    if (state.phase_id !== previous?.phase_id) this.#confirmPhase(state.phase_id);
  }

  showFeedback({ proba, timestamp }) {
    const state = this.#state;
    if (!state || this.#connection.readClock() - timestamp > MAX_FEEDBACK_AGE_SECONDS) return;
    if (state.view === "free") {
      for (const fill of document.querySelectorAll(".meter span")) {
        fill.style.height = `${100 * proba[fill.dataset.index]}%`;
      }
    } else if (state.label) {
      this.#setBar(proba[state.classes.indexOf(state.label)]);
    }
  }

  // Report the time at which the frame with the new phase has been rendered.
  #confirmPhase(phaseId) {
    requestAnimationFrame(() => {
      // A message that is posted within a frame is delivered after its rendering.
      const channel = new MessageChannel();
      channel.port1.onmessage = () => {
        this.#connection.sendMessage({ type: "drawn", phase_id: phaseId, timestamp: this.#connection.readClock() });
        channel.port1.close();
      };
      channel.port2.postMessage(null);
    });
  }

  // The bar grows to both sides, so that it draws the gaze to neither.
  #setBar(probability) {
    getElement("bar").ariaValueNow = probability.toFixed(2);
    getElement("bar-fill").style.width = `${100 * probability}%`;
    getElement("bar-fill").classList.toggle("above-chance", probability > 1 / this.#state.classes.length);
  }

  #showCuedRun(state) {
    const chance = 1 / state.classes.length;
    const hasArrows = state.classes.every((name) => ARROW_DEGREES.has(name));
    getElement("cue").classList.toggle("has-arrow", hasArrows);
    getElement("arrow").toggleAttribute("hidden", !hasArrows);
    getElement("arrow").style.rotate = `${ARROW_DEGREES.get(state.label) ?? 0}deg`;
    getElement("cue-name").textContent = formatClassName(state.label);
    getElement("bar").hidden ||= !state.has_model;
    getElement("bar-chance").style.width = `${100 * chance}%`;
    if (!state.label) this.#setBar(chance);
    getElement("instruction").textContent =
      "Keep your eyes on the center. While a cue is shown, imagine its movement" +
      (state.has_model ? ", and try to widen the bar." : ".");
    // The result arrives just after the trial's last sample, which may be during the rest.
    const result = state.is_correct === null ? "" : state.is_correct ? "✓ Correct" : "✗ Missed";
    getElement("result").textContent = state.has_model ? result : "Rest";
    // A change in a corner during a trial would draw the gaze.
    if (["ready", "rest", "paused"].includes(state.phase)) {
      getElement("progress").textContent = describeProgress(state);
    }
  }

  #showFreeRun(state, previous) {
    getElement("instruction").textContent = "Imagine a movement whenever you like, and relax in between.";
    getElement("progress").textContent = `Free control · ${formatCount(state.n_commands, "command")}`;
    getElement("imagery").textContent = state.is_simulated
      ? `The simulated participant ${state.imagery ? `imagines: ${state.imagery.replaceAll("_", " ")}` : "rests"}`
      : "";
    if (!previous) {
      const meters = [...state.classes, "rest"].map((name, index) => {
        const fill = createElement("span");
        fill.dataset.index = index;
        const className = index < state.classes.length ? "meter" : "meter rest";
        return createElement("div", { className }, createElement("div", {}, fill), formatClassName(name));
      });
      // Rest goes between the classes, where the gaze is.
      meters.splice(Math.floor(state.classes.length / 2), 0, meters.pop());
      getElement("meters").replaceChildren(...meters);
      getElement("command").textContent = "";
    } else if (state.n_commands > previous.n_commands) {
      getElement("command").textContent = formatClassName(state.last_command);
      clearTimeout(this.#commandTimer);
      this.#commandTimer = setTimeout(() => (getElement("command").textContent = ""), COMMAND_DISPLAY_MS);
    }
  }
}

function describeProgress({ n_completed, n_trials, n_broken, n_correct, n_scored }) {
  const parts = [n_trials ? `${n_completed} of ${n_trials} trials` : formatCount(n_completed, "trial")];
  if (n_scored) parts.push(`${Math.round((100 * n_correct) / n_scored)}% correct`);
  if (n_broken) parts.push(`${n_broken} broken`);
  return parts.map((part) => part.replaceAll(" ", "\u00a0")).join(" · ");
}
