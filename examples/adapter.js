// Dyna-Q and prioritized sweeping behind mbrl-ref's protocol: one JSON request a line in, one reply a line out.
// To check your own agents, replace the classes and keep the last part. Log with console.error only.
//
//   mbrl-ref check --algorithm dyna-q -- node adapter.js
//   mbrl-ref check --algorithm prioritized-sweeping -- node adapter.js
"use strict";

const { createHash } = require("node:crypto");
const { createInterface } = require("node:readline");

// Math.random takes no seed. This gives numbers in [0, 1), unrelated even for neighbouring seeds.
function seededRandom(seed) {
  let draws = 0;
  return () => createHash("sha256").update(`${seed}:${draws++}`).digest().readUInt32BE() / 2 ** 32;
}

class Agent {
  constructor(settings) {
    this.settings = settings;
    this.random = seededRandom(settings.seed);
    this.q = Array.from({ length: settings.n_states }, () => Array(settings.n_actions).fill(0));
    this.model = new Map(); // state -> action -> pair, which holds its outcomes by next state
    this.arrivals = new Map(); // next state -> the pairs that have led to it
  }

  pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  act(state) {
    const row = this.q[state];
    const actions = [...row.keys()];
    if (this.random() < this.settings.epsilon) return this.pick(actions);
    const best = Math.max(...row);
    return this.pick(actions.filter((action) => row[action] === best));
  }

  updateModel({ state, action, reward, next_state, terminal }) {
    const actions = entry(this.model, state, new Map());
    const pair = entry(actions, action, { state, action, visits: 0, outcomes: new Map() });
    const outcome = entry(pair.outcomes, next_state, { next_state, terminal, count: 0, reward: 0 });
    pair.visits += 1;
    outcome.count += 1;
    outcome.reward += (reward - outcome.reward) / outcome.count;
    entry(this.arrivals, next_state, new Set()).add(pair);
    return pair;
  }

  sample(pair) {
    let ticket = Math.floor(this.random() * pair.visits);
    return [...pair.outcomes.values()].find((outcome) => (ticket -= outcome.count) < 0);
  }

  tdError({ state, action }, { reward, next_state, terminal }) {
    const future = terminal ? 0 : Math.max(...this.q[next_state]);
    return reward + this.settings.gamma * future - this.q[state][action];
  }

  backup(pair, outcome) {
    this.q[pair.state][pair.action] += this.settings.alpha * this.tdError(pair, outcome);
  }
}

class DynaQ extends Agent {
  learn(step) {
    this.backup(this.updateModel(step), step);
    const states = [...this.model.values()];
    for (let k = 0; k < this.settings.planning_updates; k++) {
      const pair = this.pick([...this.pick(states).values()]);
      this.backup(pair, this.sample(pair));
    }
  }
}

class PrioritizedSweeping extends Agent {
  queue = new Map(); // pair -> priority

  learn(step) {
    this.enqueue(this.updateModel(step), step);
    for (let k = 0; k < this.settings.planning_updates && this.queue.size > 0; k++) {
      const [pair] = [...this.queue].reduce((best, next) => (next[1] > best[1] ? next : best));
      this.queue.delete(pair);
      this.backup(pair, this.sample(pair));
      for (const predecessor of this.arrivals.get(pair.state) ?? []) {
        this.enqueue(predecessor, predecessor.outcomes.get(pair.state));
      }
    }
  }

  enqueue(pair, outcome) {
    const priority = Math.abs(this.tdError(pair, outcome));
    if (priority > this.settings.theta) this.queue.set(pair, Math.max(priority, this.queue.get(pair) ?? 0));
  }
}

function entry(map, key, initial) {
  if (!map.has(key)) map.set(key, initial);
  return map.get(key);
}

// The protocol.

const algorithms = new Map([
  ["dyna-q", DynaQ],
  ["prioritized-sweeping", PrioritizedSweeping],
]);
let agent;

function answer(request) {
  if (request.op === "start" && algorithms.has(request.algorithm)) {
    agent = new (algorithms.get(request.algorithm))(request);
    return { q: agent.q };
  }
  if (request.op === "learn") {
    agent.learn(request);
    return { q: agent.q };
  }
  if (request.op === "act") return { action: agent.act(request.state) };
  return { unsupported: true };
}

createInterface({ input: process.stdin }).on("line", (line) => {
  try {
    console.log(JSON.stringify(answer(JSON.parse(line))));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
});
