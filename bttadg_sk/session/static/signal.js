// The signal check: live traces, and the head map.

const TRACE_SECONDS = 6;
const TRACE_ROW_MICROVOLTS = 100;
const MIN_TRACE_ROW_PIXELS = 18;
const TRACE_LABEL_PIXELS = 56;
const MAX_ELECTRODE_RADIUS = 0.135;
const MIN_ELECTRODE_RADIUS = 0.035;
// Each status has a shape of its own, so that the map can be read without its colors.
const STATUSES = {
  good: { name: "Good", shape: "M-1 0A1 1 0 1 0 1 0A1 1 0 1 0 -1 0Z" },
  flat: { name: "Flat", shape: "M-1.15 -.55H1.15V.55H-1.15Z" },
  noisy: { name: "Noisy", shape: "M0 -1.35L1.4 .7H-1.4Z" },
  mains: { name: "Mains", shape: "M0 -1.25L1.25 0L0 1.25L-1.25 0Z" },
};

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

class SignalView {
  #layout = null;
  #traces = [];
  #statuses = null;
  #isDrawPending = false;

  showLayout(layout) {
    if (JSON.stringify(layout) === JSON.stringify(this.#layout)) return;
    this.#layout = layout;
    this.#traces = layout.channels.map(() => []);
    getElement("traces").width = 0;
    getElement("trace-legend").textContent =
      `The last ${TRACE_SECONDS} s, from 1 to 40 Hz. The rows are ${TRACE_ROW_MICROVOLTS} µV apart.`;
    this.clearStatuses("Checking the signal");
  }

  clearLayout() {
    this.#layout = null;
  }

  clearStatuses(summary) {
    this.#statuses = null;
    getElement("signal-summary").textContent = summary;
    getElement("electrodes").replaceChildren();
    getElement("head-legend").replaceChildren();
  }

  showStatuses(statuses) {
    if (!this.#layout || String(statuses) === String(this.#statuses)) return;
    this.#statuses = statuses;
    const channels = this.#layout.channels.map((channel, index) => ({ ...channel, status: statuses[index] }));
    const goodCount = statuses.filter((status) => status === "good").length;
    getElement("signal-summary").textContent =
      goodCount === channels.length ? `All ${goodCount} channels are good` : `${goodCount} of ${channels.length} channels are good`;
    this.#drawElectrodes(channels.filter((channel) => channel.position));
    getElement("head-legend").replaceChildren(
      ...Object.entries(STATUSES).map(([status, { name, shape }]) => {
        const names = channels.filter((channel) => channel.status === status).map((channel) => channel.name);
        const icon = createSvgElement("svg", { class: status, viewBox: "-1.4 -1.4 2.8 2.8" }, createSvgElement("path", { d: shape }));
        const listing = status === "good" ? names.length : names.join(", ");
        return createElement("li", {}, icon, `${name}: ${listing || "none"}`);
      }),
    );
  }

  appendSamples(samples) {
    if (!this.#layout) return;
    const capacity = Math.round(TRACE_SECONDS * this.#layout.trace_sfreq);
    this.#traces = this.#traces.map((trace, index) => trace.concat(samples[index]).slice(-capacity));
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      if (this.#layout) this.#drawTraces(capacity);
    });
  }

  #drawElectrodes(channels) {
    const distances = channels.flatMap(({ position: [x, y] }, index) =>
      channels.slice(0, index).map(({ position }) => Math.hypot(position[0] - x, position[1] - y)),
    );
    const spacing = distances.reduce((smallest, distance) => Math.min(smallest, distance), Infinity);
    const scale = 1.12 / Math.max(1.05, ...channels.map(({ position }) => Math.hypot(...position)));
    const radius = Math.max(Math.min(0.48 * spacing * scale, MAX_ELECTRODE_RADIUS), MIN_ELECTRODE_RADIUS);
    getElement("electrodes").replaceChildren(
      ...channels.map(({ name, position: [x, y], status }) =>
        createSvgElement(
          "g",
          { class: status, transform: `translate(${scale * x} ${-scale * y}) scale(${radius})` },
          createSvgElement("title", {}, `${name}: ${STATUSES[status].name}`),
          createSvgElement("path", { d: STATUSES[status].shape }),
          createSvgElement("text", {}, name.replace(/^EEG[ :_-]*|\.+$|-REF$/gi, "").slice(0, 5)),
        ),
      ),
    );
  }

  #drawTraces(capacity) {
    const canvas = getElement("traces");
    const { clientWidth: width, clientHeight: availableHeight } = getElement("trace-scroller");
    const height = Math.max(availableHeight, MIN_TRACE_ROW_PIXELS * this.#traces.length);
    const rowHeight = height / this.#traces.length;
    canvas.style.height = `${height}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const context = canvas.getContext("2d");
    const colors = getComputedStyle(canvas);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "13px system-ui, sans-serif";
    context.textBaseline = "middle";
    const step = (width - TRACE_LABEL_PIXELS) / capacity;
    this.#traces.forEach((trace, index) => {
      const center = (index + 0.5) * rowHeight;
      const status = this.#statuses?.[index] ?? "good";
      context.strokeStyle = colors.getPropertyValue(`--${status}`);
      context.fillStyle = colors.getPropertyValue(status === "good" ? "--muted" : `--${status}`);
      context.fillText(this.#layout.channels[index].name, 0, center, TRACE_LABEL_PIXELS - 6);
      context.beginPath();
      trace.forEach((microvolts, sample) => {
        // A noisy channel is clipped, so that it doesn't hide its neighbors.
        const deflection = Math.max(-0.75, Math.min(microvolts / TRACE_ROW_MICROVOLTS, 0.75));
        context.lineTo(width - (trace.length - sample) * step, center - deflection * rowHeight);
      });
      context.stroke();
    });
  }
}
