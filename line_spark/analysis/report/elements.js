// The parts that the page is built from. Users' text only ever goes in through textContent.
const $ = id => document.getElementById(id);
const number = value => value.toLocaleString("en", { maximumFractionDigits: value < 0.01 ? 3 : value < 1 ? 2 : 1 });
const capital = text => text[0].toUpperCase() + text.slice(1);
const FORMS = {
  score: value => value.toFixed(3),
  percent: value => (100 * value).toFixed(1),
  share: value => `${(100 * value).toFixed(1)}%`,
  count: value => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }),
};

function add(parent, tag, attributes = {}, text = "") {
  const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = parent.appendChild(document.createElementNS(space, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function addRow(table, tag, cells, attributes = {}) {
  const row = add(table, "tr", attributes);
  return cells.map(cell => add(row, tag, {}, cell));
}

// `describe` gives the text for a pointer's event, or nothing. A tap counts too.
function addTip(element, describe) {
  const tip = $("tip");
  element.onpointermove = element.onpointerdown = event => {
    tip.textContent = describe(event) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = 0; // where it has its full width
    const { clientWidth, clientHeight } = document.documentElement;
    const fitsBelow = event.clientY + 16 + tip.offsetHeight < clientHeight;
    tip.style.left = `${Math.min(event.clientX + 12, clientWidth - tip.offsetWidth - 4)}px`;
    tip.style.top = `${event.clientY + (fitsBelow ? 14 : -14 - tip.offsetHeight)}px`;
  };
  element.onpointerleave = event => tip.hidden ||= event.pointerType === "mouse";
}
addEventListener("scroll", () => $("tip").hidden = true);
addEventListener("pointerdown", () => $("tip").hidden = true, true);

// Each bar has a name and a value, and perhaps a detail, a text for the value, and a class.
function addBars(parent, bars) {
  const grid = add(parent, "div", { class: "bars" }), most = Math.max(...bars.map(bar => bar.value)) || 1;
  for (const { name, value, detail, text, kind } of bars) {
    add(grid, "span", {}, name);
    add(grid, "div", { class: `bar ${kind ?? ""}`, style: `width: ${100 * value / most}%` });
    add(grid, "span", { class: "value" }, text ?? number(value));
    if (detail) add(grid, "small", {}, detail);
  }
}

// `values` may have gaps. `mark` is a level with its name, and `breaks` are steps with a line before
// them. `dot` gives a step's class, or nothing for no dot, and `name` gives its name.
function addChart(parent, { title, values, form, ends, mark, breaks = [], dot = () => null, name }) {
  const known = [...values, mark?.[1]].filter(Number.isFinite);
  let low = Math.min(...known), high = Math.max(...known);
  const lacking = Math.max(0, (high / 10 || 1) - (high - low)); // or noise would look like change
  low = Math.max(0, low - lacking / 2);
  high = Math.min(high + lacking / 2, high <= 1 ? 1 : Infinity);
  const last = Math.max(1, values.length - 1);
  const x = step => 100 * step / last, y = value => 100 * (high - value) / (high - low);

  const figure = add(parent, "div"), heading = add(figure, "div", { class: "heading" });
  add(heading, "h3", {}, title);
  if (mark) add(heading, "span", {}, `╌ ${mark[0]} ${form(mark[1])}`);
  const chart = add(figure, "div", { class: "chart" }), levels = add(chart, "div", { class: "axis y" });
  for (const level of [high, low]) add(levels, "span", {}, form(level));
  const plot = add(chart, "div", { class: "plot" }), steps = add(chart, "div", { class: "axis x" });
  for (const end of ends) add(steps, "span", {}, end);

  const svg = add(plot, "svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title });
  if (mark) add(svg, "path", { class: "level", d: `M0,${y(mark[1])}H100` });
  for (const step of breaks) add(svg, "path", { class: "space", d: `M${x(step - 0.5)},0V100` });
  const points = [...values.entries()].filter(([, value]) => Number.isFinite(value));
  add(svg, "polyline", { points: points.map(([step, value]) => `${x(step)},${y(value)}`).join(" ") });
  for (const [step, value] of points) {
    if (dot(step)) add(plot, "i", { class: `dot ${dot(step)}`, style: `left: ${x(step)}%; top: ${y(value)}%` });
  }
  addTip(plot, event => {
    const box = plot.getBoundingClientRect();
    const step = Math.max(0, Math.min(values.length - 1, Math.round(last * (event.clientX - box.left) / box.width)));
    return `${name(step)}\n${Number.isFinite(values[step]) ? form(values[step]) : "not measured"}`;
  });
}
