// The rules of a review. Nothing here knows of a browser, so tests run it alone.
//
// A mark is one editor's whole word on a row. Its `verdict` is "accepted", "rejected" or "" for the
// model's summary, and its `correction` is the editor's text or "". It gets a `revision` when it is
// downloaded, and `supersedes` lists the revisions that it takes the place of.
//
// A row has this editor's `mark`, any `others` from opened files, and a `draft`, which counts for
// nothing until it is saved. No action moves to another row, so each lands on the row that is shown.
const UNMARKED = Object.freeze({ verdict: "", correction: "", revision: "", supersedes: [] });
const KEYS = { a: "accept", r: "reject", e: "edit", x: "clear", u: "undo", j: "next", k: "previous", n: "nextOpen", d: "download" };
const sameMark = (a, b) => a.verdict === b.verdict && a.correction === b.correction;
const isBlank = (mark) => sameMark(mark, UNMARKED);
const union = (...lists) => [...new Set(lists.flat().filter(Boolean))];
const lineage = (mark) => union([mark.revision], mark.supersedes);
// A spreadsheet would take some ids for numbers, were it not for the letter.
const newRevision = () => "v" + [...crypto.getRandomValues(new Uint32Array(2))].map((n) => n.toString(36)).join("");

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

// All that `marks` say together, or null if they disagree.
function agreed(marks) {
  const [verdicts, corrections] = ["verdict", "correction"].map((key) => union(marks.map((mark) => mark[key])));
  const isDisputed = verdicts.length > 1 || corrections.length + verdicts.includes("accepted") > 1;
  return isDisputed ? null : { verdict: verdicts[0] ?? "", correction: corrections[0] ?? "" };
}

class Review {
  // `storage` has getItem and setItem. Each row has a key of its own there, so two tabs that work on
  // different rows never write over each other, and the rows' order does not matter.
  constructor({ key, fields, entries, abbreviations }, storage) {
    Object.assign(this, { key, fields, entries, storage, current: 0, history: [], canStore: true, message: "" });
    this.isListed = () => true;
    useAbbreviations(abbreviations);
    this.rows = entries.map(({ verdict, revision, supersedes }) => {
      const mark = verdict ? { ...UNMARKED, verdict, revision, supersedes } : UNMARKED;
      // `saved` is what a file already holds. The last two list the revisions that the last
      // download had, and those that any download has superseded.
      return { mark, others: [], draft: null, saved: [mark], sent: [], superseded: [] };
    });
    this.reload();
  }

  reload(indices = this.rows.keys()) {
    if (!this.canStore) return; // what is stored is older than what is here
    try {
      for (const index of indices) {
        this.rows[index] = JSON.parse(this.storage.getItem(this.storageKey(index))) ?? this.rows[index];
      }
    } catch {
      this.canStore = false;
    }
  }

  storageKey(index) {
    return `tfsumm ${this.key} ${this.entries[index].key}`;
  }

  write(index, changes) {
    this.rows[index] = { ...this.rows[index], ...changes };
    try {
      this.storage.setItem(this.storageKey(index), JSON.stringify(this.rows[index]));
    } catch {
      this.canStore = false;
    }
  }

  // `changes` are [index, { mark, others }], and one undo takes them all back.
  change(changes) {
    const of = ({ mark, others }) => ({ mark, others });
    const steps = changes.map(([index, after]) => ({ index, before: of(this.rows[index]), after }));
    const real = steps.filter(({ before, after }) => JSON.stringify(before) !== JSON.stringify(after));
    for (const { index, after } of real) this.write(index, after);
    if (real.length) this.history.push(real);
  }

  get row() {
    return this.rows[this.current];
  }

  get summary() {
    return this.entries[this.current].summary;
  }

  get text() {
    return this.row.mark.correction || this.summary;
  }

  // The spans of `text`. A correction from a file has none stored, so they are found again.
  get sentences() {
    const { correction, sentences } = this.row.mark;
    const written = this.entries[this.current].sentences.map(({ start, end }, id) => ({ id, start, end }));
    return correction ? (sentences ?? followed(written, this.summary, correction)) : written;
  }

  act(action, ...values) {
    this.message = "";
    this.reload([this.current]);
    this[action](...values);
  }

  // An editor who marks a row has seen what the others said of it, so that settles it.
  setMark({ verdict, correction, sentences }) {
    const { mark, others } = this.row;
    if (sameMark(mark, { verdict, correction }) && !others.length) return;
    const supersedes = union(...[mark, ...others].map(lineage));
    const marked = { verdict, correction, revision: "", supersedes, ...(correction && { sentences }) };
    this.change([[this.current, { mark: marked, others: [] }]]);
  }

  accept() {
    if (!this.row.draft) this.setMark(this.row.mark.correction ? this.row.mark : { ...UNMARKED, verdict: "accepted" });
  }

  // What was typed stays as the correction. What is left after striking is the model's own text,
  // and is rejected with the rest.
  reject() {
    const drafted = this.takeDraft();
    const { correction, sentences } = drafted ?? { ...this.row.mark, sentences: this.sentences };
    const isTyped = drafted?.isTyped || sentences.some(({ id }) => typeof id === "string");
    const stays = isTyped && !this.isRespelling(correction);
    if (correction && !stays) this.message = "Nothing of this row will be learned. Undo brings back what was left.";
    this.setMark({ verdict: "rejected", correction: stays ? correction : "", sentences });
  }

  // A rejection holds against a text that differs only in case or spacing.
  isRespelling(text) {
    const [ours, theirs] = [text, this.summary].map((words) => words.replace(/\s/g, "").toLowerCase());
    return ours === theirs;
  }

  clear() {
    if (!this.row.draft) this.setMark(UNMARKED);
  }

  // Opens a draft of the sentence with that `id`, or else of all the text.
  edit(id = null) {
    const { start, end } = this.sentences.find((sentence) => sentence.id === id) ?? {};
    if (!this.row.draft) this.write(this.current, { draft: { id, text: this.text.slice(start, end) } });
  }

  type(text) {
    if (this.row.draft) this.write(this.current, { draft: { ...this.row.draft, text } });
  }

  cancel() {
    if (this.row.draft) this.write(this.current, { draft: null });
  }

  save() {
    const { draft } = this.row;
    const drafted = this.takeDraft();
    if (drafted) this.correct(drafted);
    else if (draft && !draft.text.trim()) this.message = "An empty correction was not saved. To drop the summary, reject it.";
  }

  // Closes the draft, and returns the correction that it makes, if it changes anything.
  takeDraft() {
    const { draft } = this.row;
    this.cancel();
    const typed = draft?.text.trim();
    if (!draft || (!typed && draft.id === null)) return null;
    // An undo may have taken the draft's sentence away. What was typed then goes at the end.
    const sentence = this.sentences.find(({ id }) => id === draft.id);
    const { length } = this.text;
    const span = draft.id === null ? { start: 0, end: length } : (sentence ?? { start: length, end: length });
    const gap = draft.id !== null && !sentence && typed ? " " : "";
    const result = this.rewritten(typed ? span : struckSpan(this.text, span), gap + typed);
    return result.text === this.text.trim() ? null : { ...result, isTyped: Boolean(typed) };
  }

  // The text with `words` in the place of a span, and the correction and the sentences that it has.
  rewritten({ start, end }, words) {
    const whole = this.text.slice(0, start) + words + this.text.slice(end);
    const [text, lead] = [whole.trim(), whole.length - whole.trimStart().length];
    const sentences = followed(this.sentences, this.text, whole, start, end).map((span) => shifted(span, -lead));
    return { text, correction: sameText(text, this.summary) ? "" : text, sentences };
  }

  // A summary that is left with nothing is rejected.
  correct({ text, correction, sentences }) {
    const staysRejected = this.row.mark.verdict === "rejected" && !(correction && this.isRespelling(correction));
    this.setMark({ verdict: staysRejected || !text ? "rejected" : "", correction, sentences });
  }

  strike(id) {
    const sentence = this.sentences.find((span) => span.id === id);
    if (sentence && !this.row.draft) this.correct(this.rewritten(struckSpan(this.text, sentence), ""));
  }

  // It goes back to the row. A row that another tab has changed since is left as that tab has it.
  undo() {
    const steps = this.history.pop() ?? [];
    this.reload(steps.map(({ index }) => index));
    for (const { index, before, after } of steps) {
      const { mark, draft } = this.rows[index];
      if (!sameMark(mark, after.mark)) continue;
      const textOf = ({ correction }) => correction || this.entries[index].summary;
      // A draft of all the text follows the undo, unless something has been typed in it.
      const isUntouched = draft?.id === null && draft.text === textOf(mark);
      this.write(index, { ...before, draft: isUntouched ? { id: null, text: textOf(before.mark) } : draft });
    }
    this.current = steps[0]?.index ?? this.current;
  }

  go(index) {
    if (Number.isInteger(index) && index in this.rows) this.current = index;
    else this.message = `There is no such row. The rows are 1 to ${this.rows.length}.`;
  }

  goIfAny(index) {
    if (index >= 0) this.current = index;
  }

  next() {
    this.goIfAny(this.rows.findIndex((_, index) => index > this.current && this.isListed(index)));
  }

  previous() {
    this.goIfAny(this.rows.findLastIndex((_, index) => index < this.current && this.isListed(index)));
  }

  nextOpen() {
    const open = [...this.rows.keys()].filter((n) => stateOf(this.rows[n].mark) === "open" && this.isListed(n));
    this.goIfAny(open.find((index) => index > this.current) ?? open[0]);
  }

  marksOf(index) {
    return [this.rows[index].mark, ...this.rows[index].others];
  }

  isDisputed(index) {
    return !agreed(this.marksOf(index));
  }

  // The text that `train` learns of a row, or null.
  learned(index) {
    const { verdict, correction } = agreed(this.marksOf(index)) ?? UNMARKED;
    return correction || (verdict === "accepted" ? this.entries[index].summary : null);
  }

  get unsavedCount() {
    const said = (marks) => JSON.stringify(marks.map(({ verdict, correction }) => [verdict, correction]));
    return this.rows.filter((row, index) => said(row.saved) !== said(this.marksOf(index))).length;
  }

  // The text of the CSV. A row that editors disagree on has all their marks, and `train` leaves it out.
  download() {
    this.reload();
    return csvOf(this.fields, this.entries, [...this.rows.keys()].map((index) => this.numbered(index)));
  }

  // Gives a row's marks their revisions, so that this download wins over every earlier one.
  numbered(index) {
    const { sent, superseded } = this.rows[index];
    // An undo may have brought back a mark that a download has superseded, or removed one that it had.
    const marks = this.marksOf(index).map((mark) => (superseded.includes(mark.revision) ? { ...mark, revision: "" } : mark));
    const gone = sent.filter((revision) => !marks.some((mark) => mark.revision === revision));
    if (gone.length) marks[0] = { ...marks[0], revision: "", supersedes: union(lineage(marks[0]), gone, superseded) };
    const needsOne = (mark) => !mark.revision && (!isBlank(mark) || mark.supersedes.length);
    const [mark, ...others] = marks.map((mark) => (needsOne(mark) ? { ...mark, revision: newRevision() } : mark));
    const saved = [mark, ...others];
    const written = { sent: union(saved.map((mark) => mark.revision)), superseded: union(superseded, ...saved.map((mark) => mark.supersedes)) };
    if (written.sent.length) this.write(index, { mark, others, saved, ...written });
    return saved;
  }

  // Merges downloaded files, a whole mark at a time. Counts their rows, and their lines from other pages.
  open(texts) {
    this.reload();
    const files = texts.map((text) => marksIn(text, this.entries));
    const opened = new Map();
    for (const { index, ...mark } of files.flatMap((file) => file.marks)) opened.set(index, [...(opened.get(index) ?? []), mark]);
    this.change([...opened].map(([index, marks]) => [index, merged(this.marksOf(index), marks)]));
    return { rows: opened.size, foreign: files.reduce((sum, file) => sum + file.foreign, 0) };
  }
}

// A row's marks once `opened` ones have joined them. This editor's stays first, unless it is blank
// or has been superseded.
function merged(held, opened) {
  const all = [...held, ...opened];
  const superseded = union(...all.map((mark) => mark.supersedes));
  const isCopy = (mark, index) => all.slice(0, index).some((earlier) => earlier.revision === mark.revision && sameMark(earlier, mark));
  const live = all.filter((mark, index) => !superseded.includes(mark.revision) && !isCopy(mark, index));
  const [mark = UNMARKED, ...others] = [...live.filter((mark) => !isBlank(mark)), ...live.filter((mark) => isBlank(mark) && lineage(mark).length)];
  return { mark, others };
}
