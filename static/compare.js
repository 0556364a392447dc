import { Zoom } from "./zoom.js";

const stages = [...document.querySelectorAll(".compare .stage")];

function show(stage, { value, dataset }) {
  Object.assign(stage.dataset, dataset);
  const picture = stage.querySelector("img");
  picture.src = `${value}&size=1600`;
  picture.dataset.full = value;
}

const choiceFor = (stage) => stage.parentElement.querySelector("select");
for (const stage of stages) show(stage, choiceFor(stage).selectedOptions[0]);
const zoom = stages.length && new Zoom(stages);
for (const stage of stages) {
  choiceFor(stage).addEventListener("change", ({ target }) => {
    show(stage, target.selectedOptions[0]);
    zoom.lay();
  });
}
