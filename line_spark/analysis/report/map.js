// The map of the vertices.
const SIZE = 700, GREY = "var(--grey)", COLOURS = 10;
const RAMP = ["#5b3f9e", "#3b6fb0", "#219c9c", "#6cbf4b", "#f0b820"];

// A colouring has groups, each a name and a colour, and gives each point its group's number.
function byName(names, nameOf) {
  const groups = names.map((name, index) => [name, index < COLOURS ? `var(--c${index})` : GREY]);
  return { groups, groupOf: point => names.indexOf(nameOf(point)) };
}

function byLabel(common) {
  // In order of name, so that a label keeps its colour from night to night. A vertex shows its rarest.
  const names = [...common].sort(new Intl.Collator("en", { numeric: true }).compare);
  const { groups, groupOf } = byName(names, point => common.findLast(label => point.labels.includes(label)));
  return {
    groups: [...groups, ["other labels", "var(--other)"], ["no label", GREY]],
    groupOf: point => groupOf(point) >= 0 ? groupOf(point) : common.length + !point.labels.length,
  };
}

// `bounds` are the least values of all groups but the first.
function byValue(bounds, valueOf) {
  const shade = index => RAMP[Math.round(index * (RAMP.length - 1) / Math.max(1, bounds.length))];
  const names = [`under ${number(bounds[0])}`, ...bounds.map(bound => `from ${number(bound)}`)];
  return {
    groups: names.map((name, index) => [name, shade(index)]),
    groupOf: point => bounds.filter(bound => valueOf(point) >= bound).length,
  };
}

// The first is the default.
function colourings({ points, labels, types }) {
  const found = new Map(), degrees = points.map(point => point.degree).sort((a, b) => a - b);
  if (labels.length) found.set("label", byLabel(labels));
  if (types.length) found.set("type", byName(types, point => point.type));
  if (points[0].cluster !== null) {
    const names = Array.from({ length: COLOURS }, (_, index) => `cluster ${index + 1}`);
    found.set("cluster", byName(names, point => `cluster ${point.cluster}`));
  }
  const quantiles = [0.25, 0.5, 0.75, 0.95].map(share => degrees[Math.floor(share * degrees.length)]);
  found.set("degree", byValue([...new Set(quantiles)], point => point.degree));
  if (points[0].drift !== null) {
    found.set("drift", byValue([0.01, 0.05, 0.25, 2], point => point.drift));
    found.get("drift").groups.at(-1)[0] = "new";
  }
  return found;
}

function describe({ id, type, labels, degree, drift }) {
  return [
    id,
    type !== null && `type ${type}`,
    labels.length && `label ${labels.join(", ")}`,
    `degree ${number(degree)}`,
    drift !== null && (drift < 2 ? `drift ${number(drift)}` : "new"),
  ].filter(Boolean).join("\n");
}

function drawMap(map) {
  const { points, vertices } = map, svg = $("map"), ways = colourings(map);
  const isSample = points.length < vertices;
  let chosen = null; // the group that the legend picks out
  $("map-title").textContent = `Map of ${number(points.length)}${isSample ? ` of ${number(vertices)}` : ""} vertices`;
  $("map-note").textContent = "By t-SNE, so only nearness means something."
    + (isSample && map.labels.length + map.types.length ? " Small groups may have more than their share of the sample." : "");
  for (const point of points) {
    point.dot = add(svg, "circle", { cx: SIZE * point.at[0], cy: SIZE * point.at[1], r: points.length > 500 ? 3.2 : 6, fill: "currentColor" });
  }

  function highlight() {
    const wanted = $("search").value.trim().toLowerCase();
    const matches = ({ id, labels }) => id.toLowerCase().includes(wanted) || labels.some(label => label.toLowerCase() === wanted);
    for (const point of points) {
      point.isFaded = !matches(point) || (chosen !== null && point.group !== chosen);
      point.dot.setAttribute("class", point.isFaded ? "faded" : wanted ? "found" : "");
    }
    $("matches").textContent = wanted ? `${number(points.filter(point => !point.isFaded).length)} on the map` : "";
    for (const button of $("legend").children) button.setAttribute("aria-pressed", button.value === String(chosen));
  }

  function colour() {
    const { groups, groupOf } = ways.get($("colouring").value), sizes = groups.map(() => 0);
    for (const point of points) {
      sizes[point.group = groupOf(point)]++;
      point.dot.style.color = groups[point.group][1];
    }
    // Small groups go on top.
    svg.append(...[...points].sort((a, b) => sizes[b.group] - sizes[a.group]).map(point => point.dot));
    $("legend").replaceChildren();
    for (const [index, [name, tone]] of groups.entries()) {
      if (!sizes[index]) continue;
      const button = add($("legend"), "button", { value: index, title: `${number(sizes[index])} on the map` });
      add(button, "i", { style: `--tone: ${tone}` });
      button.append(name);
      button.onclick = () => { chosen = chosen === index ? null : index; highlight(); };
    }
    chosen = null;
    highlight();
  }

  for (const name of ways.keys()) add($("colouring"), "option", {}, name);
  $("colouring").onchange = colour;
  $("search").oninput = highlight;
  colour();
  addTip(svg, event => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const distance = point => point.isFaded ? Infinity : Math.hypot(SIZE * point.at[0] - x, SIZE * point.at[1] - y);
    const nearest = points.reduce((best, point) => distance(point) < distance(best) ? point : best);
    return distance(nearest) < 20 ? describe(nearest) : null;
  });
}
