// Each section of the page, from `data`, which is the record _Contents of page.py.
const MOST_DOTS = 40; // in a longer history, only the versions that stand out get one

function drawVerdict({ tiles, findings }, notes) {
  for (const { name, value, error, detail, tone } of tiles) {
    const tile = add($("tiles"), "div", { class: `tile ${tone}` });
    add(tile, "span", {}, name);
    add(add(tile, "b", { class: "toned" }, value), "small", {}, error && ` ± ${error}`);
    add(tile, "span", {}, detail);
  }
  for (const { text, tone } of findings) add($("findings"), "li", { class: tone }, text);
  for (const note of notes) add($("findings"), "li", {}, note);
}

function drawGate({ groups, notes }) {
  const table = add($("gate"), "table");
  for (const { subject, rows } of groups) {
    addRow(table, "th", [capital(subject), "figure", "limit", "result"]);
    for (const { name, value, limit, flag, result } of rows) {
      const cells = addRow(table, "td", [name, value, limit, result], { class: result, title: flag ?? "" });
      cells.at(-1).className = "toned";
    }
  }
  for (const note of notes) add($("gate"), "p", {}, note);
}

function drawScores({ title, about, measures, contrasts, is_percent, notes }) {
  const section = add($("scores"), "section"), form = is_percent ? FORMS.percent : FORMS.score;
  const text = ({ value, error }) => form(value) + (error === null ? "" : ` ± ${form(error)}`);
  add(section, "h2", {}, title);
  add(section, "p", {}, `${about} Grey bars are baselines, and ± is one standard error.`);
  const grid = add(section, "div", { class: "grid" });
  for (const { name, own, baselines } of measures) {
    const block = add(grid, "div");
    add(block, "h3", {}, name);
    addBars(block, [
      { ...own, name: "this version", text: text(own) },
      ...baselines.map(each => ({ ...each, text: text(each), kind: "baseline" })),
    ]);
  }
  if (contrasts.length) {
    const table = add(section, "table", { class: "contrasts" });
    addRow(table, "th", ["Against", `its ${measures[0].name}`, "difference", "this version"]);
    for (const { other, difference, reading } of contrasts) {
      const size = Math.abs(difference.value), sign = !+form(size) ? "" : difference.value > 0 ? "+" : "−";
      const gap = sign + text({ ...difference, value: size });
      addRow(table, "td", [other.name, text(other), gap, reading], { class: reading }).at(-1).className = "toned";
    }
  }
  for (const note of notes) add(section, "p", {}, note);
}

function drawHistory({ versions, current, trends }) {
  $("history-title").textContent = `Across the store's ${number(versions.length)} versions`;
  const keys = [...new Set(versions.map(each => each.status))].map(status => [status, status]);
  keys.push([`current ${versions[current].status}`, "this version"]);
  if (versions.some(each => each.changes_space)) keys.push(["space", "a change of space"]);
  for (const [kind, name] of keys) {
    const entry = add($("history-legend"), "span");
    add(entry, "i", { class: kind });
    entry.append(name);
  }
  for (const { name, form, first, values, mark } of trends) {
    const own = versions.slice(first, first + values.length), times = [own[0].as_of, own.at(-1).as_of];
    const days = times.map(time => time.slice(0, 10));
    const standsOut = step => own.length <= MOST_DOTS || own[step].status !== "accepted";
    addChart($("trends"), {
      title: name, values, mark, form: FORMS[form],
      ends: days[0] === days[1] ? times.map(time => time.slice(5)) : days,
      breaks: [...own.keys()].filter(step => step && own[step].changes_space),
      dot: step => first + step === current ? `current ${own[step].status}` : standsOut(step) && own[step].status,
      name: step => `${own[step].name}\n${own[step].as_of}, ${own[step].status}`,
    });
  }
  const columns = Object.keys(versions[0].figures).filter(name => versions.some(each => each.figures[name] !== "-"));
  addRow($("versions"), "th", ["version", "status", "as of", ...columns]);
  for (const [index, each] of [...versions.entries()].reverse()) {
    const status = [each.is_published ? "published" : each.status, each.changes_space && "other space"].filter(Boolean);
    const cells = [each.name, status.join(", "), each.as_of, ...columns.map(name => each.figures[name])];
    addRow($("versions"), "td", cells, { class: `${each.status} ${index === current ? "current" : ""}` })[1].className = "toned";
  }
}

function drawTraining(losses, charts) {
  // A chart for each model: their losses are on different scales.
  for (const { name, losses: values } of losses) {
    addChart($("loss"), {
      title: name, values, form: value => value.toFixed(2), ends: ["start", "end"],
      name: step => `after ${Math.round(100 * (step + 1) / values.length)}% of the samples`,
    });
  }
  for (const { id, title, bars } of charts) {
    const section = add($("charts"), "section", { id });
    add(section, "h2", {}, title);
    addBars(section, bars);
  }
}

document.title = $("title").textContent = `LINE embeddings: ${data.version}`;
$("facts").textContent = data.facts.join(" · ");
$("map-panel").hidden = !data.map.points.length;
$("history").hidden = data.history.versions.length < 2;
$("training").hidden = !data.losses.length;
drawVerdict(data.verdict, data.notes);
drawGate(data.gate);
if (data.map.points.length) drawMap(data.map);
data.scores.forEach(drawScores);
drawHistory(data.history);
drawTraining(data.losses, data.charts);
