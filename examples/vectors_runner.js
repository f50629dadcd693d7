// Replays Dyna-Q's test vectors. Put this in place of adapter.js's last part, from "The protocol" on,
// and export the vectors beside it with `mbrl-ref vectors vectors`.
const assert = require("node:assert");
const { vectors } = require("./vectors/dyna-q.json");
const mine = { model: "counts", planning_sample: "state-then-action", expected_update: false };

for (const { id, line, settings, options, steps, tolerance } of vectors) {
  if (!Object.keys(options).every((name) => options[name].includes(mine[name]))) continue;
  const near = (got, wanted) =>
    assert(Math.abs(got - wanted) <= tolerance, `${id} (${line}): ${got}, not ${wanted}`);
  const agent = new DynaQ(settings);
  if (settings.q) agent.q = settings.q;
  for (const { input, choices, expect } of steps) {
    agent.pick = (items) => {
      const { kind, value, probability } = choices.shift();
      near(1 / items.length, probability);
      return kind === "state" ? agent.model.get(value) : items.find((pair) => pair.action === value);
    };
    agent.sample = (pair) => {
      const { value, probability } = choices.shift();
      near(pair.outcomes.get(value).count / pair.visits, probability);
      return pair.outcomes.get(value);
    };
    agent.learn(input);
    near(choices.length, 0);
    expect.q.forEach((row, state) => row.forEach((value, action) => near(agent.q[state][action], value)));
  }
  console.log(`ok ${id}`);
}
