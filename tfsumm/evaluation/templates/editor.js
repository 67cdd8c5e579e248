// Shows a `Review`, and hands it keys and clicks. Users' text reaches the page only as text nodes,
// so none of it is ever read as markup.
const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("page").textContent);
const { entries } = page;
const storage = { getItem: (key) => localStorage.getItem(key), setItem: (key, text) => localStorage.setItem(key, text) };
const review = new Review(page, storage);
let shown = -1; // the row that is on the screen
let chosen = null; // the sentence whose evidence is marked
let shownSentences = [];
let openingKey = null; // the key that opened the draft, until it is let go

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, dir: "auto", ...properties });
}

function button(text, onclick) {
  return element("button", text, { type: "button", onclick });
}

// `text` as nodes. Each of `spans` has a `className`, and they may overlap.
function styled(text, spans, tag = "span") {
  const cuts = [...new Set([0, text.length, ...spans.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const className = spans.filter((s) => s.start <= start && end <= s.end).map((s) => s.className).join(" ");
    return className ? element(tag, text.slice(start, end), { className, dir: "" }) : text.slice(start, end);
  });
}

const named = (className) => (span) => ({ ...span, className });
const kindOf = ({ support, is_doubtful }) => (is_doubtful ? "doubtful" : support === null ? "not checked" : "supported");
const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;
const described = (mark) => (mark.correction && mark.verdict ? "rejected and corrected" : stateOf(mark));

const FILTERS = {
  all: () => true,
  doubtful: (index) => kindOf(entries[index]) === "doubtful",
  open: (index) => stateOf(review.rows[index].mark) === "open",
  done: (index) => !FILTERS.open(index),
  disputed: (index) => review.isDisputed(index),
};
review.isListed = (index) => {
  const [entry, wanted] = [entries[index], byId("search").value.trim().toLowerCase()];
  const texts = [entry.id, entry.summary, review.rows[index].mark.correction, entry.article];
  return FILTERS[byId("filter").value](index) && (!wanted || texts.some((text) => text.toLowerCase().includes(wanted)));
};

const items = entries.map((entry, index) => {
  const item = button(`${index + 1}. ${entry.summary.slice(0, 100) || "(empty)"}`, () => act("go", index));
  return Object.assign(item, { className: kindOf(entry).replace(" ", "-"), tabIndex: -1 });
});
byId("list").append(...items);

function showList() {
  let listed = 0;
  items.forEach((item, index) => {
    const row = review.rows[index];
    const state = review.isDisputed(index) ? "disputed" : row.draft ? "draft" : stateOf(row.mark);
    const isListed = review.isListed(index);
    listed += isListed;
    if (item.hidden !== !isListed) item.hidden = !isListed;
    if (item.dataset.state === state) return;
    item.dataset.state = state;
    item.ariaLabel = `${item.textContent} (${kindOf(entries[index])}, ${state})`;
  });
  const count = (filter) => [...entries.keys()].filter(FILTERS[filter]).length;
  const drafts = review.rows.filter((row) => row.draft).length;
  byId("listed").textContent = listed === entries.length ? "" : `${counted(listed, "row", "rows")} listed`;
  byId("progress").textContent = [
    `${count("done")} of ${entries.length} reviewed.`,
    entries[0].support === null ? "None was checked." : `${counted(count("doubtful"), "is", "are")} doubtful.`,
    review.unsavedCount && `${counted(review.unsavedCount, "verdict is", "verdicts are")} not downloaded.`,
    drafts && `${counted(drafts, "correction is", "corrections are")} not saved.`,
    count("disputed") && `Editors disagree on ${count("disputed")}.`,
  ].filter(Boolean).join(" ");
  byId("trouble").textContent = review.canStore ? "" : "This browser cannot keep your work. Download it before you leave.";
}

function showFacts(entry) {
  const facts = [
    entry.corpus,
    `id ${entry.id}`,
    kindOf(entry) + (entry.support === null ? "" : ` (support ${entry.support.toFixed(2)} of 1)`),
    entry.risk !== null && `risk of a poor summary ${Math.round(100 * entry.risk)}%`,
    entry.rouge !== null && `ROUGE-L ${entry.rouge.toFixed(0)}`,
    entry.written_by === "fallback" && "written by the fallback",
    entry.cut && "cut off",
    (entry.read_share ?? 1) < 1 && `${Math.floor(100 * entry.read_share)}% of the document was read`,
    entry.unsupported?.length && `not in the document: ${[...new Set(entry.unsupported)].join(", ")}`,
  ];
  byId("facts").textContent = facts.filter(Boolean).join(" · ");
  byId("prompt").textContent = entry.prompt ?? "";
  const references = (entry.references ?? []).flatMap((text) => [element("h3", "Reference"), element("p", text, { className: "text" })]);
  byId("references").replaceChildren(...references);
}

function showSummary(entry) {
  const { text } = review;
  const nodes = [];
  let done = 0;
  shownSentences = review.sentences.map((span) => {
    const sentence = { ...entry.sentences[span.id], ...span };
    const words = text.slice(sentence.start, sentence.end);
    const node = element("span", "", { className: `sentence ${sentence.doubtful ? "doubt" : ""}`, role: "button", tabIndex: 0, dir: "" });
    node.append(...styled(words, wordSpans(words, entry.unsupported ?? []).map(named("unsupported")), "mark"));
    node.ariaLabel = (sentence.doubtful ? "Doubtful: " : "") + words;
    node.onclick = () => {
      choose({ ...sentence, words, node });
      // On a narrow screen the document lies below the summary, and may be out of sight.
      if (byId("source").getBoundingClientRect().bottom > innerHeight + 1) document.querySelector("main").scrollIntoView();
    };
    node.onkeydown = (event) => ["Enter", " "].includes(event.key) && !event.ctrlKey && (event.preventDefault(), node.click());
    nodes.push(text.slice(done, sentence.start), node);
    done = sentence.end;
    return { ...sentence, words, node };
  });
  byId("summary").replaceChildren(...nodes, text.slice(done));
  byId("summary-title").textContent = review.row.mark.correction ? "Your correction" : "Summary";
  byId("original").hidden = !review.row.mark.correction;
  byId("original-text").textContent = entry.summary;
}

function choose(sentence) {
  const entry = entries[review.current];
  chosen?.node.removeAttribute("aria-current");
  chosen = sentence;
  const { best, whole = [] } = sentence ? evidenceFor(sentence, sentence.words, entry.article) : {};
  const spans = [...entry.unread.map(named("unread")), ...whole.map(named("evidence")), ...(best ? [named("closest")(best)] : [])];
  byId("article").replaceChildren(...styled(entry.article, spans));
  const marked = sentence?.source ? "the passage that it was written from" : whole.length ? "the checker's evidence" : "the closest sentence";
  const notes = [entry.unread.length && "the grey was not read", sentence && (best ? `${marked} is marked` : "it has none of those words")];
  byId("article-title").textContent = ["Document", ...notes.filter(Boolean)].join("; ");
  byId("sentence-actions").hidden = !sentence || Boolean(review.row.draft);
  sentence?.node.setAttribute("aria-current", "true");
  const closest = byId("article").querySelector(".closest");
  if (closest) reveal(byId("source"), closest);
}

// Scrolls `pane` to `node`, unless that is well in sight.
function reveal(pane, node) {
  const depth = node.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  if (depth < 40 || depth > 0.6 * pane.clientHeight) pane.scrollTop += depth - pane.clientHeight / 3;
}

// A server names the doubtful sentences, and gives no support for each.
function weakest() {
  const supportOf = ({ support, doubtful }) => support ?? (doubtful ? 0 : Infinity);
  const least = Math.min(...shownSentences.map(supportOf));
  return least < Infinity ? shownSentences.find((sentence) => supportOf(sentence) === least) : null;
}

function showMark() {
  const { mark, draft } = review.row;
  const others = review.row.others.filter((other) => !isBlank(other) && !sameMark(other, mark));
  byId("state").textContent = `Row ${review.current + 1} of ${entries.length}: ${described(mark)}`;
  byId("state").dataset.state = stateOf(mark);
  byId("accept").disabled = byId("clear").disabled = Boolean(draft);
  byId("undo").disabled = !review.history.length;
  byId("draft").hidden = !draft;
  byId("draft").classList.toggle("of-sentence", Boolean(draft) && draft.id !== null);
  byId("message").textContent = review.message;
  const learned = review.learned(review.current);
  const what = learned === null ? "nothing of it" : learned === review.summary ? "this summary" : learned === mark.correction ? "your correction" : "their correction";
  byId("outcome").textContent = isBlank(mark) ? "" : `Training learns ${what}.`;
  if (draft && byId("editor").value !== draft.text) byId("editor").value = draft.text;
  grow();
  const choices = others.flatMap((other) => [
    element("p", `Another editor ${described(other)} this${other.correction && ":\n" + other.correction}`, { className: "text" }),
    button("Take theirs", () => act("setMark", other)),
  ]);
  byId("dispute").hidden = !others.length;
  byId("dispute").replaceChildren(...choices, " ", button("Keep mine", () => act("setMark", mark)));
}

function grow() {
  const { style } = byId("editor");
  style.height = "auto";
  style.height = `${byId("editor").scrollHeight + 4}px`;
}

function show() {
  const entry = entries[review.current];
  const hasMoved = shown !== review.current;
  showList();
  if (hasMoved) {
    if (shown >= 0) Object.assign(items[shown], { ariaCurrent: null, tabIndex: -1 });
    const item = Object.assign(items[(shown = review.current)], { ariaCurrent: "true", tabIndex: 0 });
    byId("list").scrollTop = item.offsetTop - byId("list").clientHeight / 2;
    showFacts(entry);
    byId("work").scrollTop = byId("source").scrollTop = 0;
  }
  if (hasMoved || byId("summary").textContent !== review.text) {
    const [{ scrollTop }, before] = [byId("work"), chosen];
    showSummary(entry);
    choose((hasMoved ? weakest() : shownSentences.find(({ start }) => start === before?.start)) ?? null);
    byId("work").scrollTop = scrollTop;
    if (hasMoved && chosen) reveal(byId("work"), chosen.node);
  }
  byId("sentence-actions").hidden = !chosen || Boolean(review.row.draft);
  showMark();
  // The arrow keys scroll whatever has the focus.
  const focused = document.activeElement;
  if (focused === document.body || focused.disabled || focused.closest("[hidden]")) byId("source").focus({ preventScroll: true });
}

function act(action, ...values) {
  if (action === "download") {
    const href = URL.createObjectURL(new Blob([review.download()], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: "reviewed.csv" }).click();
  } else {
    review.act(action, ...values);
  }
  show();
  if (action === "edit") byId("editor").focus({ preventScroll: review.row.draft.id !== null });
}

async function openSavedWork(files) {
  try {
    const texts = await Promise.all([...files].map(async (file) => new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer())));
    const { rows, foreign } = review.open(texts);
    const left = foreign ? ` ${counted(foreign, "line is", "lines are")} not of this page.` : "";
    byId("notice").textContent = `Opened verdicts on ${counted(rows, "row", "rows")}.${left}`;
    if ([...entries.keys()].some(FILTERS.disputed)) byId("filter").value = "disputed";
    listAnew();
  } catch (error) {
    byId("notice").textContent = `Nothing was opened: ${error instanceof TypeError ? "a file is not UTF-8" : error.message}.`;
  }
  byId("files").value = "";
}

function listAnew() {
  if (!review.isListed(review.current)) review.goIfAny([...entries.keys()].find(review.isListed));
  show();
}

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.code === openingKey) return event.preventDefault();
  const isInDraft = event.target === byId("editor");
  if (event.target.matches("input")) {
    if (["Enter", "Escape"].includes(event.key) && event.target.id === "search") byId("source").focus();
    return;
  }
  const action = actionFor(event, isInDraft);
  if (!action) return;
  event.preventDefault();
  if (action === "edit") openingKey = event.code;
  act(action);
});
document.addEventListener("keyup", () => (openingKey = null));
for (const each of document.querySelectorAll("[data-action]")) {
  // A second click would undo another row, or save a second file.
  const isOnce = ["undo", "download"].includes(each.dataset.action);
  each.onclick = (event) => (isOnce && event.detail > 1) || act(each.dataset.action);
}
byId("strike").onclick = () => chosen && act("strike", chosen.id);
byId("edit-sentence").onclick = () => chosen && act("edit", chosen.id);
byId("editor").oninput = () => (review.act("type", byId("editor").value), grow());
byId("search").oninput = byId("filter").onchange = listAnew;
byId("number").onchange = ({ target }) => {
  act("go", target.valueAsNumber - 1);
  target.value = "";
  byId("source").focus({ preventScroll: true });
};
byId("open").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => openSavedWork(target.files);
for (const name of ["storage", "focus"]) window.addEventListener(name, () => (review.reload(), show()));
window.addEventListener("beforeunload", (event) => {
  if (review.unsavedCount || review.rows.some((row) => row.draft)) event.preventDefault();
});

review.goIfAny(review.rows.findIndex((row) => row.draft || stateOf(row.mark) === "open"));
show();
