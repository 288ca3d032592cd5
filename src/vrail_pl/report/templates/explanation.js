"use strict";

const signed = (x) => (x > 0 ? "+" : "") + String(x).replace("-", "−");
const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
// Successive kinds of cell are far apart in hue. The most common is white.
const kindColour = (kind) => (kind ? `hsl(${kind * 137.5} 65% ${kind % 2 ? 45 : 68}%)` : "white");

for (const box of document.querySelectorAll(".story")) {
  const part = (selector) => box.querySelector(selector);
  const story = JSON.parse(part("script").textContent);
  const slider = part("input");
  const last = story.steps.length - 1;
  const framed = Object.keys(story.frames).map(Number);

  function barRow(name, value, limit) {
    const width = Math.min(50, (50 * Math.abs(value)) / limit);
    const style = `left: ${value < 0 ? 50 - width : 50}%; width: ${width}%`;
    const bar = element("i", { className: value < 0 ? "negative" : "positive", style });
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, name),
      element("td", { className: "track" }, element("div", {}, bar)),
      element("td", { className: "number" }, signed(value)),
    );
  }

  function barRows({ terms, constant, rows, limit }, index) {
    const [shown, rest] = rows[index];
    const stated = (feature) => `${story.features[feature]} = ${story.labels[feature][index]}`;
    const name = (term) => terms[term]?.map(stated).join(" & ") ?? constant;
    const all = shown.map(([term, value]) => barRow(name(term), value, limit));
    return rest ? [...all, barRow("All others", rest, limit)] : all;
  }

  function showReasons(index) {
    const [action, rival] = story.choices[index];
    const lead = rival && story.reasons.rows[index][2];
    part(".why").textContent = !rival
      ? `The explanation has no other action to compare “${action}” with.`
      : lead >= 0
        ? `Why “${action}” and not “${rival}”? It leads by ${lead}:`
        : `The explanation would take “${rival}” here. “${action}” trails by ${-lead}:`;
    part(".reasons").replaceChildren(...(rival ? barRows(story.reasons, index) : []));
  }

  function drawnGrid({ name, columns, kinds, cells }, index) {
    const swatch = (kind) => element("i", { title: kinds[kind], style: `background: ${kindColour(kind)}` });
    const style = `grid-template-columns: repeat(${columns}, 1fr)`;
    const present = [...new Set(cells[index])].sort((a, b) => a - b);
    return [
      element("h3", {}, `The observation's grid ${name}`),
      element("div", { className: "grid", style }, ...cells[index].map(swatch)),
      element("ul", { className: "legend" }, ...present.map((x) => element("li", {}, swatch(x), kinds[x]))),
    ];
  }

  function show(index) {
    const step = story.steps[index];
    slider.value = index;
    part(".back").ariaDisabled = index === 0;
    part(".next").ariaDisabled = index === last;
    part(".caption").textContent =
      `Step ${step + 1} of ${story.length}: the agent takes “${story.choices[index][0]}”, for a reward of ${story.rewards[index]}.` +
      (index === last ? ` The episode ${story.ending} with a return of ${story.total}.` : "");
    showReasons(index);
    if (story.worth) {
      part(".how-much").textContent = `The state is worth ${story.values[index]}: the average of ${story.baseline}, and`;
      part(".worth").replaceChildren(...barRows(story.worth, index));
    }
    if (framed.length) {
      const nearest = framed.findLast((x) => x <= step);
      part(".frame").src = story.frames[nearest];
      part(".frame-note").textContent = nearest === step ? "\u00a0" : `The picture is of step ${nearest + 1}.`;
    }
    part(".grids").replaceChildren(...story.grids.flatMap((grid) => drawnGrid(grid, index)));
  }

  slider.max = last;
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  part(".back").addEventListener("click", () => show(Math.max(0, slider.valueAsNumber - 1)));
  part(".next").addEventListener("click", () => show(Math.min(last, slider.valueAsNumber + 1)));
  show(0);
}
