// Users' text reaches the page only as text nodes, so none of it is ever read as markup.
const byId = (id) => document.getElementById(id);
const entries = JSON.parse(byId("entries").textContent);
let current = 0;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className, dir: "auto" });
}

// An entry's work is a `verdict` on the model's summary and a `correction`; either may be missing.
function restore(entry) {
  try {
    return JSON.parse(localStorage.getItem("tfsumm " + entry.key)) ?? {};
  } catch {
    return {};
  }
}

function save(work) {
  const entry = entries[current];
  entry.work = work;
  entry.item.dataset.state = stateOf(entry);
  try {
    localStorage.setItem("tfsumm " + entry.key, JSON.stringify(work));
  } catch {
    byId("trouble").textContent = "This browser cannot keep your work. Download it before you leave.";
  }
  showProgress();
}

function stateOf({ work, summary }) {
  const isCorrected = work.correction?.trim() && work.correction !== summary;
  return isCorrected ? "corrected" : (work.verdict ?? "");
}

function kindOf({ support }) {
  return support === null ? "not checked" : support < THRESHOLD ? "doubtful" : "supported";
}

function showProgress() {
  const count = (test) => entries.filter(test).length;
  const doubtful = count((entry) => kindOf(entry) === "doubtful");
  const verdicts = `${doubtful} ${doubtful === 1 ? "is" : "are"} doubtful.`;
  const checking = entries[0].support === null ? "None was checked." : verdicts;
  byId("progress").textContent = `${count(stateOf)} of ${entries.length} reviewed. ${checking}`;
}

function marked(text, phrases) {
  const escaped = (phrase) => phrase.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/ /g, "\\s+");
  // A mark never lies inside a word or a number: 5 is marked in "5th", and not in "15".
  const edge = (letter) => (/\d/.test(letter) ? "\\d" : /\p{L}/u.test(letter) ? "\\p{L}" : "[]");
  const whole = (phrase) => `(?<!${edge(phrase[0])})${escaped(phrase)}(?!${edge(phrase.at(-1))})`;
  if (!phrases.length) return [text];
  const parts = text.split(new RegExp(`(${phrases.map(whole).join("|")})`, "iu"));
  return parts.map((part, place) => (place % 2 ? element("mark", part) : part));
}

function doubt([sentence, evidence]) {
  const box = element("div", "", "doubt");
  box.append(element("mark", sentence), element("p", evidence, "text evidence"));
  return box;
}

function show(place) {
  entries[current].item.removeAttribute("aria-current");
  current = Math.min(Math.max(place, 0), entries.length - 1);
  const entry = entries[current];
  entry.item.setAttribute("aria-current", "true");
  entry.item.scrollIntoView({ block: "nearest" });
  const facts = [
    entry.corpus,
    `id ${entry.id}`,
    kindOf(entry) + (entry.support === null ? "" : ` (${entry.support.toFixed(2)})`),
    entry.risk !== null && `risk ${entry.risk.toFixed(2)}`,
    entry.rouge !== null && `ROUGE-L ${entry.rouge.toFixed(0)}`,
    entry.cut && "cut off",
    (entry.read_share ?? 1) < 1 && `${Math.floor(100 * entry.read_share)}% of the article was read`,
    entry.unsupported?.length && `not in the article: ${entry.unsupported.join(", ")}`,
    stateOf(entry),
  ];
  byId("facts").textContent = facts.filter(Boolean).join(" · ");
  byId("prompt").textContent = entry.prompt ?? "";
  const phrases = [...entry.doubts.map(([sentence]) => sentence), ...(entry.unsupported ?? [])];
  byId("summary").replaceChildren(...marked(entry.summary, phrases));
  const title = entry.doubts.length ? [element("h2", "Doubtful sentences, with their evidence")] : [];
  byId("doubts").replaceChildren(...title, ...entry.doubts.map(doubt));
  const references = (entry.references ?? []).flatMap((text) => [element("h2", "Reference"), element("p", text, "text")]);
  byId("references").replaceChildren(...references);
  const hasUnread = entry.parts.some((part, number) => number % 2 && part.trim());
  byId("heading").textContent = hasUnread ? "Article; the grey was not read" : "Article";
  const parts = entry.parts.map((part, number) => (number % 2 ? element("span", part, "unread") : part));
  byId("article").replaceChildren(...parts);
  byId("correction").hidden = stateOf(entry) !== "corrected";
  byId("editor").value = entry.work.correction ?? entry.summary;
  byId("editor").blur();
  byId("work").scrollTop = byId("source").scrollTop = 0;
}

// A correction is never dropped by a verdict. Accepting a corrected summary accepts the correction.
function judge(verdict) {
  const entry = entries[current];
  if (verdict === "rejected" || stateOf(entry) !== "corrected") save({ ...entry.work, verdict });
  show(current + 1);
}

function csvCell(text) {
  // A spreadsheet would run such a cell as a formula. tfsumm's reader takes the mark off again.
  const isFormula = /^\s*[=+@-]/.test(text) && !/^\s*[+-][\d.,]*\s*$/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function csv() {
  const reviewed = entries.filter(stateOf);
  const names = [...new Set(reviewed.flatMap((entry) => Object.keys(entry.fields)))];
  const lines = [["id", ...names, "article", "summary", "supported"]];
  for (const entry of reviewed) {
    const fields = new Map(Object.entries(entry.fields));
    const start = [entry.id, ...names.map((name) => fields.get(name) ?? ""), entry.parts.join("")];
    if (entry.work.verdict === "rejected") lines.push([...start, entry.summary, "false"]);
    if (stateOf(entry) === "accepted") lines.push([...start, entry.summary, "true"]);
    if (stateOf(entry) === "corrected") lines.push([...start, entry.work.correction, "true"]);
  }
  return "\ufeff" + lines.map((line) => line.map(csvCell).join(",") + "\r\n").join("");
}

const actions = {
  accept: () => judge("accepted"),
  reject: () => judge("rejected"),
  correct() {
    byId("correction").hidden = false;
    byId("editor").focus();
  },
  undo() {
    save({});
    show(current);
  },
  download() {
    const href = URL.createObjectURL(new Blob([csv()], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: "reviewed.csv" }).click();
  },
};
const next = () => show(current + 1);
const previous = () => show(current - 1);
const keys = new Map(
  Object.entries({
    a: actions.accept, r: actions.reject, e: actions.correct, u: actions.undo, d: actions.download,
    j: next, arrowdown: next, k: previous, arrowup: previous,
  }),
);

document.addEventListener("keydown", (event) => {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  let action = hasModifier ? null : keys.get(event.key.toLowerCase());
  if (event.target === byId("editor")) {
    action = event.key === "Escape" ? () => show(current) : null;
    if (event.key === "Enter" && hasModifier) action = actions.accept;
  }
  if (action) {
    event.preventDefault();
    action();
  }
});
byId("editor").addEventListener("input", (event) => {
  save({ ...entries[current].work, correction: event.target.value });
});
for (const [name, action] of Object.entries(actions)) byId(name).addEventListener("click", action);

entries.forEach((entry, place) => {
  entry.work = restore(entry);
  entry.item = element("li", entry.summary.slice(0, 100) || "(empty)", kindOf(entry).replace(" ", "-"));
  entry.item.dataset.state = stateOf(entry);
  entry.item.addEventListener("click", () => show(place));
  byId("list").append(entry.item);
});
showProgress();
show(entries.findIndex((entry) => !stateOf(entry)));
