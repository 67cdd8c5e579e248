// The rules of a review. Nothing here knows of a browser, so tests run it alone.
//
// A row's mark is { verdict, correction }: "accepted", "rejected" or "" for the model's summary, and
// the editor's own text or "". Its draft is text that is being typed, and counts for nothing until
// it is saved. No action moves to another row, so an action always lands on the row that is shown.
const UNMARKED = Object.freeze({ verdict: "", correction: "" });
const sameMark = (a, b) => a.verdict === b.verdict && a.correction === b.correction;
const KEYS = { a: "accept", r: "reject", e: "edit", x: "clear", u: "undo", j: "next", k: "previous", n: "nextOpen", d: "download" };

function stateOf({ verdict, correction }) {
  return correction ? "corrected" : verdict || "open";
}

// The action for a key, or undefined. Where the layout has no Latin letters, the key's place decides.
function actionFor(event, isTyping) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (event.isComposing) return undefined;
  if (event.key === "Escape") return "cancel";
  if (event.key === "Enter" && hasModifier) return "save";
  if (isTyping || hasModifier) return undefined;
  const letter = /^[ -~]$/.test(event.key) ? event.key : (event.code ?? "").replace("Key", "");
  const action = KEYS[letter.toLowerCase()];
  return event.repeat && action !== "next" && action !== "previous" ? undefined : action;
}

// One mark that holds all that both say, or null if they disagree.
function agreed(a, b) {
  const differ = (key) => a[key] && b[key] && a[key] !== b[key];
  const both = { verdict: a.verdict || b.verdict, correction: a.correction || b.correction };
  return differ("verdict") || differ("correction") || (both.verdict === "accepted" && both.correction) ? null : both;
}

class Review {
  // `storage` has getItem and setItem. Each row has a key of its own there, so two tabs that work on
  // different rows never write over each other.
  constructor({ key, fields, entries }, storage) {
    Object.assign(this, { key, fields, entries, storage, current: 0, history: [], canStore: true });
    this.isListed = () => true;
    this.rows = entries.map(({ verdict }) => {
      const mark = { ...UNMARKED, verdict: verdict ?? "" };
      // `others` are other editors' marks that disagree, and `saved` is what a file already holds.
      return { mark, others: [], draft: null, saved: JSON.stringify([mark]) };
    });
    this.reload();
  }

  reload(places = this.rows.keys()) {
    if (!this.canStore) return; // what is stored is older than what is here
    try {
      for (const place of places) {
        this.rows[place] = JSON.parse(this.storage.getItem(this.storageKey(place))) ?? this.rows[place];
      }
    } catch {
      this.canStore = false;
    }
  }

  storageKey(place) {
    return `tfsumm ${this.key} ${place}`;
  }

  write(place, changes) {
    this.rows[place] = { ...this.rows[place], ...changes };
    try {
      this.storage.setItem(this.storageKey(place), JSON.stringify(this.rows[place]));
    } catch {
      this.canStore = false;
    }
  }

  // `changes` are [place, { mark, others }], and one undo takes them all back.
  change(changes) {
    const of = ({ mark, others }) => ({ mark, others });
    const steps = changes.map(([place, after]) => ({ place, before: of(this.rows[place]), after }));
    const real = steps.filter(({ before, after }) => JSON.stringify(before) !== JSON.stringify(after));
    for (const { place, after } of real) this.write(place, after);
    if (real.length) this.history.push(real);
  }

  get row() {
    return this.rows[this.current];
  }

  get text() {
    return this.row.mark.correction || this.entries[this.current].summary;
  }

  act(action, ...values) {
    this.reload([this.current]);
    this[action](...values);
  }

  // An editor who marks a row has seen what the others said of it, so that settles it.
  setMark(mark) {
    this.change([[this.current, { mark: { verdict: mark.verdict, correction: mark.correction }, others: [] }]]);
  }

  accept() {
    if (!this.row.draft) this.setMark(this.row.mark.correction ? this.row.mark : { ...UNMARKED, verdict: "accepted" });
  }

  reject() {
    this.cancel();
    this.setMark({ ...this.row.mark, verdict: "rejected" });
  }

  clear() {
    if (!this.row.draft) this.setMark(UNMARKED);
  }

  // Opens a draft of the text from `start` to `end`, which by default is all of it.
  edit(start = 0, end = this.text.length) {
    const { text } = this;
    const draft = { before: text.slice(0, start), text: text.slice(start, end), after: text.slice(end) };
    if (!this.row.draft) this.write(this.current, { draft });
  }

  type(text) {
    if (this.row.draft) this.write(this.current, { draft: { ...this.row.draft, text } });
  }

  cancel() {
    if (this.row.draft) this.write(this.current, { draft: null });
  }

  save() {
    const { draft } = this.row;
    this.cancel();
    if (draft?.text.trim()) this.correct(draft.before + draft.text + draft.after);
  }

  correct(text) {
    if (text.trim() === this.text.trim()) return;
    const isTheModels = text.trim() === this.entries[this.current].summary.trim();
    const verdict = this.row.mark.verdict === "rejected" ? "rejected" : "";
    this.setMark({ verdict, correction: isTheModels ? "" : text.trim() });
  }

  // A line that is left with only its bullet goes too. A summary that is left with nothing is rejected.
  strike(start, end) {
    if (this.row.draft) return;
    let [before, after] = [this.text.slice(0, start), this.text.slice(end).replace(/^[ \t]+/, "")];
    if (/^(\n|$)/.test(after)) before = before.replace(/(^|\n)\s*(?:[-*•–●]|\d+[.)])?[ \t]*$|[ \t]+$/, "");
    if ((before + after).trim()) this.correct(before + after);
    else this.setMark({ ...UNMARKED, verdict: "rejected" });
  }

  // It goes back to the row. A row that another tab has changed since is left as that tab has it.
  undo() {
    const steps = this.history.pop() ?? [];
    this.reload(steps.map(({ place }) => place));
    for (const { place, before, after } of steps) {
      if (sameMark(this.rows[place].mark, after.mark)) this.write(place, before);
    }
    this.current = steps[0]?.place ?? this.current;
  }

  go(place) {
    if (Number.isInteger(place) && place in this.rows) this.current = place;
  }

  next() {
    this.go(this.rows.findIndex((_, place) => place > this.current && this.isListed(place)));
  }

  previous() {
    this.go(this.rows.findLastIndex((_, place) => place < this.current && this.isListed(place)));
  }

  nextOpen() {
    const open = [...this.rows.keys()].filter((n) => stateOf(this.rows[n].mark) === "open" && this.isListed(n));
    this.go(open.find((place) => place > this.current) ?? open[0]);
  }

  marksOf(place) {
    return [this.rows[place].mark, ...this.rows[place].others];
  }

  get unsavedCount() {
    return this.rows.filter((row, place) => row.saved !== JSON.stringify(this.marksOf(place))).length;
  }

  // The text of the CSV. A row that editors disagree on has all their lines, and `train` leaves it out.
  download() {
    this.reload();
    const lines = [["id", ...this.fields, "article", "summary", "supported", "review_key"]];
    this.entries.forEach((entry, place) => {
      const line = (summary, supported) => [entry.id, ...entry.fields, entry.article, summary, supported, entry.key];
      for (const { verdict, correction } of this.marksOf(place)) {
        if (verdict) lines.push(line(entry.summary, String(verdict === "accepted")));
        if (correction) lines.push(line(correction, "true"));
      }
      const saved = JSON.stringify(this.marksOf(place));
      if (saved !== this.rows[place].saved) this.write(place, { saved });
    });
    return "\ufeff" + lines.map((line) => line.map(csvCell).join(",") + "\r\n").join("");
  }

  // Merges downloaded files, and counts their lines that are not of this page.
  open(texts) {
    this.reload();
    const places = new Map(this.entries.map((entry, place) => [entry.key, place]));
    const changes = new Map();
    let foreign = 0;
    for (const { review_key, summary, supported } of texts.flatMap(csvRecords)) {
      const place = places.get(review_key);
      const isTrue = { true: true, false: false }[supported.trim().toLowerCase()];
      const isTheModels = place !== undefined && sameText(summary, this.entries[place].summary);
      if (place === undefined || isTrue === undefined || !(isTheModels || isTrue)) {
        foreign += 1;
        continue;
      }
      const verdict = isTrue ? "accepted" : "rejected";
      const theirs = isTheModels ? { ...UNMARKED, verdict } : { ...UNMARKED, correction: summary.replaceAll("\r\n", "\n").trim() };
      const marks = changes.get(place) ?? this.marksOf(place);
      const fitting = marks.findIndex((mark) => agreed(mark, theirs));
      changes.set(place, fitting < 0 ? [...marks, theirs] : marks.with(fitting, agreed(marks[fitting], theirs)));
    }
    this.change([...changes].map(([place, [mark, ...others]]) => [place, { mark, others }]));
    return { rows: changes.size, foreign };
  }
}

const sameText = (a, b) => a.replaceAll("\r\n", "\n").trim() === b.replaceAll("\r\n", "\n").trim();

// A spreadsheet would run some cells as formulas, so they get a ' before them, and any reader of
// ours takes one off. A text that has such a ' of its own therefore gets another.
function csvCell(text) {
  const isFormula = /^'*\s*[=+@-]/.test(text) && !/^\s*[+-][\d.,]*\s*$/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function csvRecords(text) {
  const body = text.replace(/^\ufeff/, "");
  const delimiter = body.match(/^"?id"?([,;\t])/)?.[1]; // a spreadsheet may have saved it again
  const cell = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^"\\r\\n${delimiter}]*))(${delimiter}|\\r?\\n|$)`, "gy");
  const lines = [[]];
  let read = 0;
  for (const [whole, quoted, plain, end] of delimiter ? body.matchAll(cell) : []) {
    lines.at(-1).push((quoted?.replaceAll('""', '"') ?? plain).replace(/^'(?='*\s*[=+@-])/, ""));
    if (end !== delimiter) lines.push([]);
    read += whole.length;
  }
  const [names, ...records] = lines.filter((line) => line.join("").trim());
  const isWhole = read === body.length && records.every((line) => line.length === names.length);
  if (!isWhole || !["review_key", "summary", "supported"].every((name) => names?.includes(name))) {
    throw new Error("it is not a whole file that a review page wrote");
  }
  return records.map((line) => Object.fromEntries(names.map((name, place) => [name, line[place]])));
}
