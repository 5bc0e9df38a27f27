// A policy exported by kinrl, as an ES module that imports nothing.
//
//   const agent = new Agent("a task");
//   const action = agent.act({ "a column": "its value" });
//
// `node FILE --self-check` checks it against the test vectors that kinrl wrote into it. The fit is the data at the end.

// Labels

const MISSING = new Set(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "NaN", "nan", "NaT", "\\N"]);
const TRUE = new Set(["true", "t", "yes", "y", "on", "wahr", "vrai", "verdadero", "ja", "oui"]);
const FALSE = new Set(["false", "f", "no", "n", "off", "falsch", "faux", "falso", "nein", "non"]);
const BIT = /^[01]([.,]0+)?(e[+-]?0+)?$/;
const NUMBER = /^[+-]?((0|[1-9][0-9]*)([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?$/;
const FLOAT = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/;
const SPACE = /[\p{White_Space}\x1c-\x1f]/u;
const LARGEST_READING = 1e100;

const show = (value) => JSON.stringify(value, (_, each) => (typeof each === "bigint" ? String(each) : each));
const isList = (value) => Array.isArray(value) || ArrayBuffer.isView(value);
const isRecord = (value) => typeof value === "object" && value !== null && !isList(value) && !(value instanceof Date);
const mapOf = (record) => (record instanceof Map ? record : new Map(Object.entries(record)));
const printed = (text) => text.normalize("NFC").replaceAll("\u00a0", " ");

function stripped(text) {
  let [start, end] = [0, text.length];
  while (start < end && SPACE.test(text[start])) start++;
  while (start < end && SPACE.test(text[end - 1])) end--;
  return text.slice(start, end);
}

/** A number is spelled as Python spells it, since the labels were. */
function textOf(value) {
  if (value === null || value === undefined) return null;
  if (typeof value === "number" && value && !(Math.abs(value) >= 1e-4 && Math.abs(value) < 1e16)) {
    return value.toExponential().replace("Infinity", "inf").replace(/(e[+-])(\d)$/, "$10$2");
  }
  const text = stripped(String(value));
  return MISSING.has(text) ? null : text;
}

function truthOf(text) {
  const word = text.toLowerCase();
  if (BIT.test(word)) return word[0] === "1";
  return TRUE.has(word) ? true : FALSE.has(word) ? false : null;
}

function numberOf(text, below = Infinity) {
  const number = text && NUMBER.test(text) ? Number(text.replace(",", ".")) : Infinity;
  return Math.abs(number) < below ? number : null;
}

function floatOf(value) {
  if (["number", "boolean", "bigint"].includes(typeof value)) return Number(value);
  const text = typeof value === "string" ? stripped(value).toLowerCase().replace(/(\d)_(?=\d)/g, "$1") : "";
  if (/^[+-]?(inf|infinity|nan)$/.test(text)) return Number(text.replace(/inf.*/, "Infinity"));
  return FLOAT.test(text) ? Number(text) : null;
}

function unambiguous(pairs) {
  const places = new Map();
  for (const [key, place] of pairs) places.set(key, places.has(key) || key === null ? null : place);
  return places;
}

/** Finds a value among labels: by its text, or else as the one label with the same number or truth. */
class Matcher {
  constructor(labels) {
    const all = labels.map((label, place) => [label, place]);
    const named = all.filter(([label]) => label !== null);
    const truths = named.map(([label, place]) => [truthOf(label), place]);
    this.byText = new Map(all);
    this.byPrint = new Map(named.map(([label, place]) => [printed(label), place]));
    this.byNumber = unambiguous(named.map(([label, place]) => [numberOf(label, 2 ** 53), place]));
    this.byTruth = unambiguous(truths.every(([truth]) => truth !== null) ? truths : []);
  }

  find(value) {
    const text = this.byText.has(value) ? value : textOf(value);
    if (text === null || this.byText.has(text)) return this.byText.get(text) ?? null;
    if (this.byPrint.has(printed(text))) return this.byPrint.get(printed(text));
    const number = numberOf(text, 2 ** 53);
    // As text, 1.10 may be a version, so only whole numbers are respelled.
    if (typeof value === "string" && number !== null && !Number.isInteger(number)) return null;
    return this.byNumber.get(number) ?? this.byTruth.get(truthOf(text)) ?? null;
  }
}

/** Code `k` is label `k - 1`, and code 0 is a value that the fit never saw. */
class Column {
  constructor(data) {
    Object.assign(this, data, { matcher: new Matcher(data.labels) });
  }

  code(value) {
    if (!this.labels.length) return 0;
    if (isRecord(value) || isList(value)) {
      throw new Error(`The observation ${show(this.name)} must be one label or number.`);
    }
    let number = this.edges === null ? null : this.number(value);
    if (number !== null && !Number.isNaN(number)) return countUpTo(this.edges, number) + 1;
    let place = this.matcher.find(number === null ? value : null);
    if (place === null && this.nearest && !Number.isNaN((number = this.number(value)) ?? NaN)) {
      place = argmax(this.labels.map((label) => -Math.abs((numberOf(label) ?? Infinity) - number)));
    }
    return place === null ? 0 : place + 1;
  }

  number(value) {
    const number = floatOf(value);
    if (number !== null || [null, "na", "null", "None", "."].includes(textOf(value))) return number;
    throw new Error(`The observation ${show(this.name)} must be one number, such as 25.5, or null, not ${show(value)}.`);
  }

  /** A number as it is, or a label's code. */
  reading(value, code) {
    if (this.edges === null) return code;
    const number = floatOf(value);
    return number === null || Number.isNaN(number) ? null : clip(number, LARGEST_READING);
  }
}

function byName(observation, known) {
  const [first = ""] = known;
  if (isList(observation) && first.endsWith("_0")) observation = new Map([[first.slice(0, -2), observation]]);
  if (!isRecord(observation)) {
    if (known.size > 1 && textOf(observation) !== null) {
      throw new Error(`This policy observes ${show([...known])}. Pass an object with those keys.`);
    }
    return new Map([[first, observation]]);
  }
  const named = new Map(spread([...mapOf(observation)], known));
  const lacking = [...known].filter((name) => !named.has(name)).map((name) => name.toLowerCase());
  // Other keys are ignored, unless one looks like a misspelling or none of the columns is there.
  for (const name of lacking.length ? [...named.keys()].filter((each) => !known.has(each)) : []) {
    if (lacking.length === known.size || lacking.some((each) => resembles(each, String(name).toLowerCase()))) {
      throw new Error(`There is no observation column ${show(name)}. This policy observes ${show([...known])}.`);
    }
  }
  return named;
}

/** A record's fields are the columns `name.field`, and a list's items are `name_0` and so on. */
function spread(items, known) {
  const begins = (prefix) => [...known].some((each) => each.startsWith(prefix));
  return items.flatMap(([name, value]) => {
    let parts;
    if (isRecord(value) && begins(`${name}.`)) parts = [...mapOf(value)].map(([key, part]) => [`${name}.${key}`, part]);
    else if (isList(value) && begins(`${name}_0`)) parts = [...value].map((part, place) => [`${name}_${place}`, part]);
    else return [[name, value]];
    return spread(parts, known).filter(([key]) => known.has(key));
  });
}

function resembles(one, other) {
  const needed = (0.75 * (one.length + other.length)) / 2;
  return Math.min(one.length, other.length) >= needed && matching(one, other) >= needed;
}

/** Ratcliff and Obershelp's count: the longest common run, and then the same on each side of it. */
function matching(one, other) {
  let [size, here, there] = [0, 0, 0];
  for (let i = 0; i < one.length; i++) {
    for (let j = 0; j < other.length; j++) {
      let run = 0;
      while (i + run < one.length && one[i + run] === other[j + run]) run++;
      if (run > size) [size, here, there] = [run, i, j];
    }
  }
  if (!size) return 0;
  const before = matching(one.slice(0, here), other.slice(0, there));
  return before + size + matching(one.slice(here + size), other.slice(there + size));
}

// Arithmetic. Where kinrl holds float32, results are rounded to it, so that the same values tie and the same vanish.

const single = Math.fround;
const singles = (table) => (Array.isArray(table) ? table.map(singles) : single(table));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const dot = (first, second) => first.reduce((total, value, place) => total + value * second[place], 0);
const times = (matrix, vector) => matrix.map((row) => single(dot(row, vector)));
const weighed = (first, second) => first.map((value, place) => single(value * second[place]));
const mixed = (shares, vectors) => vectors[0].map((_, place) => dot(shares, vectors.map((vector) => vector[place])));
const max = (values) => values.reduce((top, value) => Math.max(top, value), -Infinity);
const argmax = (values) => values.indexOf(max(values));
const clip = (value, reach) => Math.min(Math.max(value, -reach), reach);

/** How many of the sorted values are at most this one. */
function countUpTo(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function normalized(weights) {
  const total = single(sum(weights));
  return weights.map((weight) => single(total ? weight / total : 1 / weights.length));
}

function mean(vectors) {
  const total = vectors.reduce((sums, vector) => sums.map((value, place) => single(value + vector[place])));
  return total.map((value) => single(value / vectors.length));
}

function softmax(scores) {
  const top = max(scores);
  const weights = scores.map((score) => Math.exp(score - top));
  const total = sum(weights);
  return weights.map((weight) => weight / total);
}

/** All on the first of the best. */
function sure(scores) {
  const best = argmax(scores);
  return scores.map((_, place) => Number(place === best));
}

/** Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting. */
function solved(matrix, targets) {
  let rows = matrix.map((row, place) => [...row, ...targets.map((target) => target[place])]);
  for (let place = 0; place < rows.length; place++) {
    const pivot = rows[place].map((value, _, row) => value / row[place]);
    rows = rows.map((row) => row.map((value, column) => value - row[place] * pivot[column]));
    rows[place] = pivot;
  }
  return targets.map((_, target) => rows.map((row) => row[rows.length + target]));
}

// Policies. `advance` takes an observation into a memory, which is null at the start of an episode and never changed
// in place. `decide` gives each action's probability, and the preferences that say what replaces a closed action.
// A move is the last action, or the number of actions if the default was forced.

class Symbolic {
  constructor(data) {
    this.data = data;
    this.symbols = new Map(data.symbols.map((codes, symbol) => [codes.join(), symbol]));
  }

  symbol(codes) {
    const shared = (listed) => listed.filter((own, place) => own !== 0 && own === codes[place]).length;
    return this.symbols.get(codes.join()) ?? (this.data.nearest ? argmax(this.data.symbols.map(shared)) : 0);
  }
}

/** A deterministic controller. Its memory is its node. */
class Graph extends Symbolic {
  advance(memory, { codes, move }) {
    const symbol = this.symbol(codes);
    return memory === null ? this.data.start[symbol] : this.data.next[move][symbol][memory];
  }

  decide(memory) {
    return [this.data.emission[memory], this.data.ranking[memory]];
  }
}

/** A stochastic controller. Its memory is a probability for each node. */
class Stochastic extends Symbolic {
  constructor(data) {
    super(data);
    [this.start, this.into, this.byAction] = singles([data.start, data.into, data.by_action]);
  }

  advance(memory, { codes, move }) {
    if (memory === null) return this.start[this.symbol(codes)];
    if (move < this.byAction.length) memory = weighed(memory, this.byAction[move]);
    return normalized(times(this.into[move][this.symbol(codes)], memory));
  }

  decide(memory) {
    const chances = times(this.byAction, memory);
    return [this.data.greedy ? sure(chances) : chances, chances];
  }
}

class Ensemble {
  constructor(data) {
    this.members = data.members.map(policyOf);
    this.greedy = data.greedy;
  }

  advance(memory, seen) {
    return this.members.map((member, place) => member.advance(memory && memory[place], seen));
  }

  decide(memory) {
    const chances = mean(this.members.map((member, place) => member.decide(memory[place])[0]));
    return [this.greedy ? sure(chances) : chances, chances];
  }
}

/** Its memory is a belief over the hidden states of each of its models. */
class Beliefs {
  constructor(data) {
    const rounded = (model) => Object.entries(model).map(([name, table]) => [name, singles(table)]);
    this.models = data.models.map((model) => Object.fromEntries(rounded(model)));
    this.blend = single(data.blend);
  }

  advance(memory, { codes, move }) {
    return this.models.map((model, place) => {
      let belief = memory === null ? model.start : times(model.into[move], memory[place]);
      model.observation.forEach((likelihoods, column) => {
        belief = normalized(weighed(belief, likelihoods[codes[column]] ?? likelihoods[0]));
      });
      return model.observation.length ? belief : normalized(belief);
    });
  }

  decide(memory) {
    let scores = mean(this.models.map((model, place) => model.plans.map((plans) => max(times(plans, memory[place])))));
    if (this.blend) {
      const favourites = mean(this.models.map((model, place) => times(model.favourite, memory[place])));
      scores = scores.map((score, action) => single(score + single(this.blend * single(Math.log(favourites[action])))));
    }
    return [sure(scores), scores];
  }
}

/** A policy that keeps to caps, by passing up some of its choices after closed actions have been replaced. */
class Thinned {
  constructor(data) {
    Object.assign(this, data, { policy: policyOf(data.policy) });
  }

  advance(memory, seen) {
    return this.policy.advance(memory, seen);
  }

  chances(memory, allowed) {
    const [chances, preferences] = [chancesOf(this.policy, memory, allowed), this.policy.decide(memory)[1]];
    const usable = this.free.map((free, action) => free && (!allowed || allowed[action]));
    if (!usable.includes(true)) return chances;
    const kept = chances.map((chance, action) => chance * this.kept[action]);
    const best = usable[this.instead] ? this.instead : argmax(preferences.map((own, at) => (usable[at] ? own : -Infinity)));
    kept[best] += sum(chances) - sum(kept);
    return kept;
  }
}

/** A policy whose choice is sometimes swapped for another, to explore or to keep to a rate. */
class Swapped {
  constructor(data) {
    this.policy = policyOf(data.policy);
    this.swaps = data.swaps;
  }

  advance(memory, seen) {
    return this.policy.advance(memory, seen);
  }

  decide(memory) {
    const [chances, preferences] = this.policy.decide(memory);
    return [mixed(chances, this.swaps), preferences];
  }
}

const [AS_NUMBER, IS_MISSING, NO_ACTION, UNTRIED, FURTHEST] = [-1, -2, -9, 1e6, 4];

/** Scores each action from features of the history. Its memory is their values, and a signal or count for each. */
class Scoring {
  constructor(data) {
    this.data = data;
    this.scorers = data.scorers.map((place) => scorerOf(FIT.scorers[place]));
    this.tried = data.tried && scorerOf(data.tried);
    this.recurrence = data.recurrence && recurrence(data.recurrence);
  }

  advance(memory, { readings, move, step, traits }) {
    const action = memory === null ? NO_ACTION : actionOf(move);
    const inputs = [...readings, action, step, ...(traits ?? this.data.traits)];
    const [values, helds] = [[], []];
    this.data.features.forEach((feature, place) => {
      let value = memory === null ? feature.fill : memory[0][place];
      let held = memory === null ? (feature.summary === "change" ? null : 0) : memory[1][place];
      let signal = read(feature, inputs);
      if (feature.code !== AS_NUMBER) signal = Number(signal === (feature.code === IS_MISSING ? null : feature.code));
      if (feature.summary === "since") {
        value = signal === 1 ? 1 : value + 1;
      } else if (feature.summary === "change") {
        [value, held] = [signal === null || held === null ? 0 : signal - held, signal ?? held];
      } else if (feature.summary === "mean") {
        held = (action === feature.restart ? 0 : held) + Number(signal !== null);
        if (signal !== null) value += Math.max(feature.rate, 1 / held) * (signal - value);
      } else {
        value = signal ?? value;
      }
      values.push(value);
      helds.push(held);
    });
    if (this.recurrence) values.push(...this.recurrence(memory?.[0].slice(values.length), values));
    return [values, helds];
  }

  pooledScores(features) {
    const parts = this.scorers.map((scores) => scores(features));
    return FIT.actions.map((_, action) => sum(parts.map((part) => part[action])) / parts.length);
  }

  moderators(features) {
    return this.data.departures.terms.map(([, feature, centre, scale]) =>
      feature < 0 ? 1 : clip((features[feature] - centre) / scale, FURTHEST),
    );
  }

  decide([features]) {
    const { departures, prices } = this.data;
    const effects = prices.map(() => 0);
    if (departures) {
      const { terms, inputs, usual, unit } = departures;
      const moderators = this.moderators(features);
      inputs.forEach((place, term) => {
        effects[terms[term][0]] += ((features[place] - usual[term]) / unit) * moderators[term];
      });
    }
    const tried = this.tried?.(features);
    const penalties = prices.map((price, action) => price + (tried && !tried[action] ? UNTRIED : 0));
    const scores = this.pooledScores(features).map((score, action) => score + effects[action] - penalties[action]);
    return [sure(scores), scores];
  }
}

/** A feature's input. Labels that spell numbers are read as those. */
function read({ input, numbers }, inputs) {
  return numbers.length ? (numbers[inputs[input]] ?? null) : inputs[input];
}

const standardOf = (inputs, features) =>
  inputs.map(([place, low, high, centre, scale]) =>
    single((Math.min(Math.max(features[place], low), high) - centre) / scale),
  );

/** A gated recurrent unit and a linear memory. Their state follows the features, and starts at zero. */
function recurrence(data) {
  const [entry, loop, linear] = singles([data.entry, data.loop, data.linear]);
  const count = loop.length / 3;
  return (state = Array(count + linear.length).fill(0), features) => {
    const standard = standardOf(data.inputs, features);
    const [drive, fed] = [times(entry, [1, ...standard]), times(loop, state.slice(0, count))];
    const gate = (place) => (1 + Math.tanh((drive[place] + fed[place]) / 2)) / 2;
    const units = state.slice(0, count).map((unit, place) => {
      const proposed = Math.tanh(drive[2 * count + place] + gate(count + place) * fed[2 * count + place]);
      return unit + gate(place) * (proposed - unit);
    });
    return [...units, ...times(linear, [...state.slice(count), ...standard])].map((value) => single(value));
  };
}

/** A tree is a number, or `[feature, threshold, tree for at most that, tree for more]`. */
function forest({ trees }) {
  return (features) => {
    const totals = FIT.actions.map(() => 0);
    for (let [actions, node] of trees) {
      while (typeof node !== "number") node = features[node[0]] > node[1] ? node[3] : node[2];
      for (const action of actions) totals[action] += node;
    }
    return totals;
  };
}

/** A weighted sum of a constant, features in standard units, and sigmoids of those. */
function smooth(data) {
  const [directions, offsets, weights] = singles([data.directions, data.offsets, data.weights]);
  return (features) => {
    const standard = standardOf(data.inputs, features);
    const sums = data.places.map((own, place) => single(dot(own.map((each) => standard[each]), directions[place])));
    const sigmoids = sums.map((total, place) => single(Math.tanh(single(total + offsets[place]))));
    return times(weights, [1, ...standard, ...sigmoids]);
  };
}

function staged(data) {
  const stages = data.stages.map(scorerOf);
  return (features) => stages[Math.min(Math.trunc(features[data.clock]), stages.length - 1)](features);
}

function scorerOf(data) {
  return { forest, smooth, staged }[data.kind](data);
}

function policyOf(data) {
  const kinds = { graph: Graph, stochastic: Stochastic, ensemble: Ensemble, beliefs: Beliefs };
  return new { ...kinds, swapped: Swapped, thinned: Thinned, scoring: Scoring }[data.kind](data);
}

const built = [];
const policyAt = (place) => (built[place] ??= policyOf(FIT.policies[place]));
const actionOf = (move) => (move < FIT.actions.length ? move : FIT.default_action);

/** The probability of each closed action goes to the best open one, or evenly to several that tie. */
function chancesOf(policy, memory, allowed) {
  if (policy instanceof Thinned) return policy.chances(memory, allowed);
  const [chances, preferences] = policy.decide(memory);
  if (allowed === null) return chances;
  const ranks = preferences.map((preference, action) => (allowed[action] ? preference : -Infinity));
  const top = max(ranks);
  const share = sum(chances.filter((_, action) => !allowed[action])) / ranks.filter((rank) => rank === top).length;
  return chances.map((chance, action) => (allowed[action] ? chance : 0) + (ranks[action] === top ? share : 0));
}

// Tasks. Each of these classes runs the `policies` for one kind of task, and keeps what it has learnt in `state`.

const MOST_SURPRISE = 8; // One wild reward should not settle a task's group.

class Known {
  constructor(policies, traits = null) {
    this.policies = policies.map(policyAt);
    this.ownTraits = traits;
    this.state = {};
  }

  /** Take in task features. */
  describe() {}

  traits() {
    return this.ownTraits;
  }

  chances({ memories, allowed }) {
    return chancesOf(this.policies[0], memories[0], allowed);
  }

  /** Take in a decision. */
  see() {}

  /** Take in its reward, net of costs. */
  earn() {}

  /** Start an episode. */
  reset() {}
}

/** A new task, which mixes the groups' policies by how likely each group still is. */
class Placement extends Known {
  constructor(data) {
    super(data.policies);
    this.data = data;
    this.columns = data.features.map((feature) => new Column(feature.column));
    // By group: the log likelihood, and the sums of precision and weighted residual that the baseline needs.
    this.state = { sums: data.policies.map(() => [0, 0, 0]), features: this.columns.map(() => 0) };
  }

  describe(facts) {
    this.state.features = this.features(facts);
  }

  features(facts) {
    const known = this.state.features;
    return this.columns.map((own, place) => (facts.has(own.name) ? own.code(facts.get(own.name)) : known[place]));
  }

  chances({ facts, seen, memories, allowed }) {
    const [variance, codes] = [this.data.baseline_variance, this.features(facts)];
    const scores = this.news(seen.codes).map((news, group) => {
      const [likelihood, precision, residual] = this.state.sums[group];
      let score = this.data.log_shares[group] + likelihood + news;
      if (variance) score += residual ** 2 / (precision + 1 / variance) / 2;
      return score + sum(this.data.features.map((each, place) => each.log_chances[codes[place]][group]));
    });
    return mixed(softmax(scores), this.policies.map((policy, group) => chancesOf(policy, memories[group], allowed)));
  }

  news(codes) {
    const [first, recent] = [this.state.first.length ? this.state.first : codes, [...this.state.recent, codes]];
    const found = this.data.observations.map((table) => this.lookUp(table, first, recent)).filter(Boolean);
    return this.policies.map((_, group) => sum(found.map((values) => values[group])));
  }

  /** A view lists columns (-1 for the move), each with how far back to look (-1 for the first step). */
  lookUp(table, first, recent) {
    let key = 0n;
    for (const [column, lag] of table.view) {
      const code = (lag < 0 ? first : recent.at(-1 - lag))?.at(column) ?? -1;
      key = (key * 32771n + BigInt(code + 1)) % (2n ** 45n - 55n);
    }
    const place = countUpTo(table.keys, Number(key)) - 1;
    return table.keys[place] === Number(key) ? table.values[place] : null;
  }

  see({ facts, seen: { codes } }, move) {
    const state = this.state;
    this.describe(facts);
    this.news(codes).forEach((news, group) => (state.sums[group][0] += news));
    if (!state.first.length) state.first = codes;
    state.recent = [...state.recent.slice(-this.data.longest_lag), [...codes, move]];
  }

  earn(reward) {
    for (const table of this.data.rewards) {
      const [means, precisions] = this.lookUp(table, this.state.first, this.state.recent) ?? [[], []];
      const [lowest, highest] = [-max(means.map((each) => -each)), max(means)];
      precisions.forEach((precision, group) => {
        const reach = MOST_SURPRISE * Math.sqrt(1 / precision + this.data.baseline_variance);
        const residual = Math.min(Math.max(reward, lowest - reach), highest + reach) - means[group];
        const additions = [(-precision * residual ** 2) / 2, precision, precision * residual];
        additions.forEach((addition, place) => (this.state.sums[group][place] += addition));
      });
    }
  }

  reset() {
    Object.assign(this.state, { first: [], recent: [] });
  }
}

/** A new task, which learns its own means, and from a model's residuals the group whose effects it shares. */
class Adaptation extends Known {
  constructor(data) {
    super([FIT.pool]);
    this.data = data;
    this.mixture = data.mixture;
    if (this.mixture) this.policies.push(policyOf(this.mixture.teacher));
    const terms = this.mixture?.precision ?? [];
    this.state = {
      prior: data.prior,
      totals: data.traits.map(() => [0, 0]),
      gram: terms.map(() => terms.map(() => 0)),
      moment: terms.map(() => 0),
    };
  }

  describe(facts) {
    this.state.prior = this.data.traits.map(({ column, label }, place) => {
      const text = column === null ? null : textOf(facts.get(column));
      const given = text === null || label === null ? numberOf(text) : Number(text === label);
      return given ?? this.state.prior[place];
    });
  }

  traits(facts) {
    this.describe(facts);
    return this.state.prior.map((prior, place) => {
      const [total, count] = this.state.totals[place];
      return prior + (total - count * prior) / Math.max(this.data.traits[place].strength + count, 1e-300);
    });
  }

  chances(step) {
    if (!this.mixture) return super.chances(step);
    const { precision, means, noise, log_shares: shares, effects } = this.mixture;
    const { gram, moment } = this.arrived(step);
    const added = (prior, sums) => prior.map((value, place) => value + sums[place] / noise);
    const pulls = means.map((own) => mixed(own, precision));
    const linear = pulls.map((pull) => added(pull, moment));
    const scores = solved(precision.map((row, place) => added(row, gram[place])), linear).map(
      (own, group) => shares[group] + (dot(own, linear[group]) - dot(pulls[group], means[group])) / 2,
    );
    const byGroup = effects.map((own) => {
      const traits = own.map((effect, place) => effect ?? step.seen.traits[place]);
      const memory = this.policies[0].advance(step.earlier[0], { ...step.seen, traits });
      return chancesOf(this.policies[0], memory, step.allowed);
    });
    return mixed(softmax(scores), byGroup);
  }

  /** The sums once the last decision's residual has the value of where it led. */
  arrived({ memories, allowed }) {
    const { rewarded, design, gram, moment } = this.state;
    if (!(rewarded && design.length)) return { gram, moment };
    const scores = this.policies[1].pooledScores(memories[1][0]);
    return this.settled(this.mixture.discount * max(scores.filter((_, action) => allowed?.[action] ?? true)));
  }

  settled(addition) {
    const { design, gram, moment } = this.state;
    const residual = clip(this.state.residual + addition, MOST_SURPRISE * Math.max(Math.sqrt(this.mixture.noise), 1));
    return {
      gram: gram.map((row, one) => row.map((total, other) => total + design[one] * design[other])),
      moment: moment.map((total, one) => total + design[one] * residual),
    };
  }

  count(place, value) {
    const [total, count] = this.state.totals[place];
    if (value !== null) this.state.totals[place] = [total + value, count + 1];
  }

  see(step, move) {
    this.data.traits.forEach(({ signal }, place) => signal && this.count(place, read(signal, step.seen.readings)));
    Object.assign(this.state, this.arrived(step));
    this.reset();
    if (this.mixture && move < FIT.actions.length) {
      const [teacher, features] = [this.policies[1], step.memories[1][0]];
      const { terms, shares } = this.mixture.teacher.departures;
      this.state.residual = -teacher.pooledScores(features)[move];
      this.state.design = teacher.moderators(features).map((moderator, term) => {
        const [action] = terms[term];
        return moderator * (action < 0 ? 1 : Number(action === move) - shares[action]);
      });
    }
  }

  earn(reward) {
    this.data.traits.forEach(({ kind, signal }, place) => kind === "mean" && !signal && this.count(place, reward));
    if (!this.state.design.length) return;
    this.state.residual += (reward - this.mixture.centre) / this.mixture.unit;
    this.state.rewarded = 1;
    if (!this.mixture.discount) {
      Object.assign(this.state, this.settled(0));
      this.reset();
    }
  }

  reset() {
    Object.assign(this.state, { design: [], residual: 0, rewarded: 0 });
  }
}

// The agent

const copied = (value) => JSON.parse(JSON.stringify(value));

function find(labels, edges, label) {
  const number = edges === null ? null : numberOf(textOf(label));
  return number === null ? labels.find(label) : countUpTo(edges, number);
}

function findAction(label) {
  if (!FIT.levers.length || !isRecord(label)) return find(ACTIONS, FIT.action_edges, label);
  const settings = FIT.levers.map(([name, labels, edges]) => labels[find(new Matcher(labels), edges, mapOf(label).get(name))]);
  const code = FIT.combinations.findIndex((own) => own.every((setting, lever) => setting === settings[lever]));
  return code < 0 ? null : code;
}

/** Those that an item of a list of open actions stands for: a label, a lever's value, or amounts `0 to 40`. */
function listedActions(item) {
  if (FIT.action_edges === null) {
    const code = findAction(item);
    return code === null ? (new Map(FIT.lever_values).get(String(item).trim()) ?? []) : [code];
  }
  const ends = (typeof item === "string" ? item.split(" to ") : [item]).map((end) => numberOf(textOf(end)) ?? NaN);
  return [...VALUES.keys()].filter((code) => ends[0] <= VALUES[code] && VALUES[code] <= ends.at(-1));
}

function actionValue(action) {
  if (!FIT.levers.length) return VALUES[action];
  const settings = FIT.combinations[action];
  return Object.fromEntries(FIT.levers.map(([name, , edges], at) => [name, edges ? Number(settings[at]) : settings[at]]));
}

/** A missing value counts as crossing a limit. */
function withinLimits(opened, readings) {
  const signs = { "<": [-1], "<=": [-1, 0], "=": [0], "!=": [-1, 1], ">=": [0, 1], ">": [1] };
  const mayHold = ([place, operator, value, missing]) =>
    [null, missing].includes(readings[place]) || signs[operator].includes(Math.sign(readings[place] - value));
  const applying = FIT.limits.filter(({ tests }) => tests.every(mayHold));
  const left = opened.map((isOpen, action) => isOpen && !applying.some(({ actions }) => actions[action]));
  if (!left.includes(true)) throw new Error("No action is left by the limits. A missing value counts as crossing one.");
  return left;
}

/** SHA-256 (FIPS 180-4), since a browser's own gives only a promise. */
function sha256(text) {
  const primes = [];
  for (let number = 2; primes.length < 64; number++) if (primes.every((prime) => number % prime)) primes.push(number);
  const fraction = (root) => ((root % 1) * 2 ** 32) | 0;
  const turned = (word, ...counts) => counts.reduce((bits, by) => bits ^ ((word >>> by) | (word << (32 - by))), 0);
  const bytes = new TextEncoder().encode(text);
  const padded = new Uint8Array((bytes.length + 72) & ~63);
  padded.set([...bytes, 128]);
  const view = new DataView(padded.buffer);
  view.setUint32(padded.length - 4, bytes.length * 8);
  let hash = primes.slice(0, 8).map((prime) => fraction(Math.sqrt(prime)));
  for (let block = 0; block < padded.length; block += 64) {
    const words = Array.from({ length: 16 }, (_, place) => view.getInt32(block + 4 * place));
    let [a, b, c, d, e, f, g, h] = hash;
    primes.forEach((prime, round) => {
      const [far, near] = [words[round - 15], words[round - 2]];
      const stirred = (turned(far, 7, 18) ^ (far >>> 3)) + (turned(near, 17, 19) ^ (near >>> 10));
      words[round] ??= (words[round - 16] + words[round - 7] + stirred) | 0;
      const first = h + turned(e, 6, 11, 25) + ((e & f) ^ (~e & g)) + fraction(Math.cbrt(prime)) + words[round];
      const second = turned(a, 2, 13, 22) + ((a & b) ^ (a & c) ^ (b & c));
      [a, b, c, d, e, f, g, h] = [(first + second) | 0, a, b, c, (d + first) | 0, e, f, g];
    });
    hash = [a, b, c, d, e, f, g, h].map((word, place) => (word + hash[place]) | 0);
  }
  return hash.map((word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}

/** The file holds only each name's salted hash, which serves as the name too. */
function taskPlace(name) {
  return name === null ? -1 : (TASKS.get(sha256(FIT.salt + name).slice(0, 24)) ?? TASKS.get(name) ?? -1);
}

/** Whether a stored value has the shape of another. An empty list may have grown, and null become a number. */
function fits(value, like) {
  if (isRecord(like)) return isRecord(value) && Object.keys(like).every((name) => fits(value[name], like[name]));
  if (!Array.isArray(like)) return (value === null && like === null) || Number.isFinite(value);
  const alike = () => value.length === like.length && like.every((each, place) => fits(value[place], each));
  return Array.isArray(value) && (!like.length || alike());
}

/** `{ available, allowed }`, given as that, or as a bare `available` with or without `{ allowed }` after it. */
function optionsOf(given) {
  const options = Object.assign({}, ...given.map((each) => (isRecord(each) ? each : { available: each })));
  const { available = true, allowed = null, ...others } = options;
  if (Object.keys(others).length) throw new Error(`The options are available and allowed, not ${show(others)}.`);
  const free = truthOf(textOf(available) ?? "");
  if (free === null) throw new Error(`available must be true or false, not ${show(available)}.`);
  return { free, allowed };
}

/** The agent of one task. Any task that the fit did not see, or none, is new, and is placed as it goes. */
export class Agent {
  #task;
  #mark;
  #seed;
  #draws = 0;
  #episode;

  /** `features` gives a new task's values of the task feature columns. Without a `seed`, draws are fresh. */
  constructor(task = null, seed = null, { features = null } = {}) {
    const [place, facts] = [taskPlace(textOf(task)), mapOf(features ?? {})];
    if (place >= 0) {
      this.#task = new Known([FIT.task_policies[place]], FIT.task_traits?.[place]);
    } else if (FIT.placement || FIT.adaptation) {
      const unknown = [...facts.keys()].filter((name) => !FIT.task_features.includes(name));
      if (unknown.length) throw new Error(`The fit had no task feature ${show(unknown)}.`);
      this.#task = FIT.placement ? new Placement(FIT.placement) : new Adaptation(FIT.adaptation);
      this.#task.describe(facts);
    } else {
      this.#task = new Known([FIT.pool]);
    }
    this.#mark = `${FIT.digest}-${FIT.tasks.length > 1 || FIT.adaptation ? place : 0}`;
    this.#seed = BigInt.asUintN(64, BigInt(seed ?? Math.floor(Math.random() * 2 ** 53)));
    this.reset();
  }

  /** Start an episode. What has been learnt of the task is kept. */
  reset() {
    this.#episode = { memories: [], move: 0, step: 0, reward: null, propensity: null };
    this.#task.reset();
  }

  /** The probability that the agent gave to the last action, or null before the first. */
  get propensity() {
    return this.#episode.propensity;
  }

  /** What `act` would do, as an object with a key for each action. Nothing advances. */
  probabilities(observation = null, ...options) {
    const { chances } = this.#consider(observation, options);
    return Object.fromEntries(VALUES.map((value, action) => [value, chances[action]]));
  }

  /** The action's label, or its number where actions are amounts. The options are `{ available, allowed }`. */
  act(observation = null, ...options) {
    const step = this.#consider(observation, options);
    const action = step.chances.includes(1) ? step.chances.indexOf(1) : this.#draw(step.chances);
    this.#advance(step, action);
    return actionValue(action);
  }

  /** Advance with an action that was chosen elsewhere. */
  record(observation, action, ...options) {
    const code = findAction(action);
    if (code === null) throw new Error(`There is no action ${show(action)}. The actions are ${show(FIT.actions)}.`);
    this.#advance(this.#consider(observation, options), code);
  }

  /** Report the reward of the last action. */
  reward(reward) {
    const [episode, number] = [this.#episode, typeof reward === "string" ? null : floatOf(reward)];
    if (!Number.isFinite(number)) throw new Error(`A reward must be a finite number, not ${String(reward)}.`);
    if (!episode.step || episode.reward !== null) {
      throw new Error("Report one reward for each action, after act or record and before reset.");
    }
    episode.reward = number;
    this.#task.earn(FIT.reward_sign * number - FIT.costs[actionOf(episode.move)]);
  }

  /** All that the agent remembers, as plain JSON values. Set it on another agent of the same export and task. */
  get state() {
    const held = { episode: this.#episode, task: this.#task.state };
    return { export: this.#mark, seed: String(this.#seed), draws: this.#draws, ...copied(held) };
  }

  set state(state) {
    if (state?.export !== this.#mark) {
      throw new Error("This state belongs to another export or task. Replay the episode with record instead.");
    }
    const before = this.state;
    try {
      this.reset();
      const { episode, task, draws } = this.state;
      if (state.episode.step) episode.memories = this.#consider(null, []).memories;
      if (!fits(state, { episode, task, draws })) throw new TypeError("A field has the wrong shape.");
      this.#take(copied(state));
      if (!this.#consider(null, []).chances.every(Number.isFinite)) throw new RangeError("A field is out of range.");
    } catch (cause) {
      this.#take(before);
      throw new Error("This agent's state is damaged.", { cause });
    }
  }

  #take({ episode, task, seed, draws }) {
    [this.#episode, this.#task.state, this.#seed, this.#draws] = [episode, task, BigInt(seed), draws];
  }

  #consider(observation, options) {
    const [episode, task, { free, allowed }] = [this.#episode, this.#task, optionsOf(options)];
    const facts = isRecord(observation) ? mapOf(observation) : new Map();
    if (facts.size) observation = new Map([...facts].filter(([name]) => GIVEN.has(name) || !FEATURES.has(name)));
    const [named, derived] = [byName(observation, GIVEN), { reward: episode.reward, time: episode.step }];
    derived.elapsed = facts.get("elapsed");
    const values = COLUMNS.map(({ name, source }) => (source === "table" ? named.get(name) : derived[source]));
    const codes = COLUMNS.map((column, place) => column.code(values[place]));
    const readings = COLUMNS.map((column, place) => column.reading(values[place], codes[place]));
    const seen = { codes, readings, move: episode.move, step: episode.step, traits: task.traits(facts) };
    const earlier = episode.step ? episode.memories : task.policies.map(() => null);
    const memories = task.policies.map((policy, place) => policy.advance(earlier[place], seen));
    let opened = free ? this.#open(allowed) : VALUES.map((_, action) => action === FIT.default_action);
    if (FIT.limits.length) opened = withinLimits(opened ?? VALUES.map(() => true), readings);
    const step = { facts, seen, earlier, memories, free, allowed: free ? opened : null };
    const chances = free ? task.chances(step) : opened.map(Number);
    const total = sum(chances);
    return { ...step, chances: chances.map((chance) => chance / total) };
  }

  #open(allowed) {
    if (typeof allowed === "string") allowed = listedActions(allowed).length ? [allowed] : allowed.split("|");
    let codes = FIT.stage_actions?.[Math.min(this.#episode.step, FIT.stage_actions.length - 1)];
    if (allowed !== null) codes = (allowed[Symbol.iterator] ? [...allowed] : [allowed]).flatMap(listedActions);
    if (!codes) return null;
    const opened = VALUES.map((_, action) => codes.includes(action));
    if (!opened.includes(true)) throw new Error(`allowed must name one or more of the actions ${show(FIT.actions)}.`);
    return opened;
  }

  #advance(step, action) {
    const move = step.free ? action : VALUES.length;
    this.#task.see(step, move);
    const propensity = step.chances[action];
    this.#episode = { memories: step.memories, move, step: step.seen.step + 1, reward: null, propensity };
  }

  /** Each draw is a hash of the seed and a count (SplitMix64). */
  #draw(chances) {
    let bits = BigInt.asUintN(64, this.#seed * 0xd1342543de82ef95n + BigInt(++this.#draws) * 0x9e3779b97f4a7c15n);
    bits = BigInt.asUintN(64, (bits ^ (bits >> 30n)) * 0xbf58476d1ce4e5b9n);
    bits = BigInt.asUintN(64, (bits ^ (bits >> 27n)) * 0x94d049bb133111ebn);
    let total = 0;
    const totals = chances.map((chance) => (total += chance));
    return countUpTo(totals, (Number((bits ^ (bits >> 31n)) >> 11n) / 2 ** 53) * total);
  }
}

/** Act through the test vectors, and return how many decisions they hold. Throws where one is not kinrl's. */
export function selfCheck(vectors = JSON.parse(VECTORS)) {
  let count = 0;
  for (const { task, seed, features, steps } of vectors) {
    const agent = new Agent(task, seed, { features });
    for (const step of steps) {
      const { reset, observation, available, allowed, reward } = step;
      if (reset) agent.reset();
      const chances = agent.probabilities(observation, { available, allowed });
      const action = agent.act(observation, { available, allowed });
      const close = VALUES.every((value, place) => Math.abs(chances[value] - step.probabilities[place]) < 1e-4);
      if (JSON.stringify(action) !== JSON.stringify(step.action) || !close) {
        throw new Error(`Task ${show(task)} took ${show(action)} with ${show(chances)}, where kinrl had ${show(step)}.`);
      }
      if (reward !== null) agent.reward(reward);
      count++;
    }
  }
  return count;
}

// Data

const FIT = JSON.parse(String.raw`{"kinrl": "fit"}`);
const VECTORS = String.raw`{"kinrl": "vectors"}`;

const COLUMNS = FIT.columns.map((column) => new Column(column));
const GIVEN = new Set(FIT.columns.filter(({ source }) => source === "table").map(({ name }) => name));
const FEATURES = new Set([...FIT.task_features, "elapsed"]);
const TASKS = new Map(FIT.tasks.map((name, place) => [name, place]));
const ACTIONS = new Matcher(FIT.actions);
const VALUES = FIT.action_edges === null ? FIT.actions : FIT.actions.map(Number);

if (globalThis.process?.argv?.includes("--self-check")) console.log(`All ${selfCheck()} test decisions match kinrl's.`);
