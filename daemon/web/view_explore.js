// A timeline, and the stacks of the picked range.
import { Stacks } from "./stacks.js";
import { TimelinePanel } from "./timeline_panel.js";

/** @type {import("./app.js").View} */
export const exploreView = {
  title: "Explore",
  controls: ["service", "labels", "metric", "time", "stacks"],
  open(closed) {
    const [timeline, stacks] = [new TimelinePanel("Timeline", closed), new Stacks(closed)];
    return {
      elements: [timeline.element, stacks.element],
      update(outdated) {
        stacks.update();
        return timeline.update(outdated);
      },
    };
  },
};
