// Shows a `Review`, and hands it keys and clicks. Users' text reaches the page only as text nodes,
// so none of it is ever read as markup.
const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("page").textContent);
const { entries } = page;
const storage = { getItem: (key) => localStorage.getItem(key), setItem: (key, text) => localStorage.setItem(key, text) };
const review = new Review(page, storage);
let shown = -1; // the row that is on the screen
let chosen = null; // the sentence whose evidence is marked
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
  return cuts.slice(1).map((end, place) => {
    const start = cuts[place];
    const className = spans.filter((s) => s.start <= start && end <= s.end).map((s) => s.className).join(" ");
    return className ? element(tag, text.slice(start, end), { className, dir: "" }) : text.slice(start, end);
  });
}

const named = (className) => (span) => ({ ...span, className });
const kindOf = ({ support, is_doubtful }) => (support === null ? "not checked" : is_doubtful ? "doubtful" : "supported");
const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;
const described = (mark) => (mark.correction && mark.verdict ? "rejected and corrected" : stateOf(mark));

const FILTERS = {
  all: () => true,
  doubtful: (place) => kindOf(entries[place]) === "doubtful",
  open: (place) => stateOf(review.rows[place].mark) === "open",
  done: (place) => !FILTERS.open(place),
  disputed: (place) => review.rows[place].others.length > 0,
};
review.isListed = (place) => {
  const [entry, wanted] = [entries[place], byId("search").value.trim().toLowerCase()];
  const texts = [entry.id, entry.summary, review.rows[place].mark.correction, entry.article];
  return FILTERS[byId("filter").value](place) && (!wanted || texts.some((text) => text.toLowerCase().includes(wanted)));
};

const items = entries.map((entry, place) => {
  const item = button(`${place + 1}. ${entry.summary.slice(0, 100) || "(empty)"}`, () => act("go", place));
  return Object.assign(item, { className: kindOf(entry).replace(" ", "-"), tabIndex: -1 });
});
byId("list").append(...items);

function showList() {
  let listed = 0;
  items.forEach((item, place) => {
    const row = review.rows[place];
    const state = row.others.length ? "disputed" : row.draft ? "draft" : stateOf(row.mark);
    const isListed = review.isListed(place);
    listed += isListed;
    if (item.hidden !== !isListed) item.hidden = !isListed;
    if (item.dataset.state === state) return;
    item.dataset.state = state;
    item.ariaLabel = `${item.textContent} (${kindOf(entries[place])}, ${state})`;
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
    kindOf(entry) + (entry.support === null ? "" : ` (${entry.support.toFixed(2)})`),
    entry.risk !== null && `risk ${entry.risk.toFixed(2)}`,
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
  for (const sentence of sentencesOf(text, entry.sentences)) {
    const own = text.slice(sentence.start, sentence.end);
    const node = element("span", "", { className: `sentence ${sentence.doubtful ? "doubt" : ""}`, role: "button", tabIndex: 0, dir: "" });
    node.append(...styled(own, wordSpans(own, entry.unsupported ?? []).map(named("unsupported")), "mark"));
    node.ariaLabel = (sentence.doubtful ? "Doubtful: " : "") + own;
    node.onclick = () => choose({ ...sentence, own, node });
    node.onkeydown = (event) => ["Enter", " "].includes(event.key) && !event.ctrlKey && (event.preventDefault(), node.click());
    nodes.push(text.slice(done, sentence.start), node);
    done = sentence.end;
  }
  byId("summary").replaceChildren(...nodes, text.slice(done));
  byId("summary-title").textContent = review.row.mark.correction ? "Your correction" : "Summary";
  byId("original").hidden = !review.row.mark.correction;
  byId("original-text").textContent = entry.summary;
}

function choose(sentence) {
  const entry = entries[review.current];
  chosen?.node.removeAttribute("aria-current");
  chosen = sentence;
  const { best, whole = [] } = sentence ? evidenceFor(sentence, sentence.own, entry.article) : {};
  const spans = [...entry.unread.map(named("unread")), ...whole.map(named("evidence")), ...(best ? [named("closest")(best)] : [])];
  byId("article").replaceChildren(...styled(entry.article, spans));
  const marked = sentence?.source ? "the passage that it was written from" : whole.length ? "the checker's evidence" : "the closest sentence";
  const notes = [entry.unread.length && "the grey was not read", sentence && (best ? `${marked} is marked` : "it has none of those words")];
  byId("article-title").textContent = ["Document", ...notes.filter(Boolean)].join("; ");
  byId("sentence-actions").hidden = !sentence || Boolean(review.row.draft);
  sentence?.node.setAttribute("aria-current", "true");
  const [pane, mark] = [byId("source"), byId("article").querySelector(".closest")];
  if (mark) pane.scrollTop += mark.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 3;
}

function showMark() {
  const { mark, others, draft } = review.row;
  byId("state").textContent = `Row ${review.current + 1} of ${entries.length}: ${described(mark)}`;
  byId("state").dataset.state = stateOf(mark);
  byId("accept").disabled = byId("clear").disabled = Boolean(draft);
  byId("undo").disabled = !review.history.length;
  byId("draft").hidden = !draft;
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
    showSummary(entry);
    choose(null);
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
  if (action === "edit") byId("editor").focus();
}

async function openSavedWork(files) {
  try {
    const texts = await Promise.all([...files].map(async (file) => new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer())));
    const { rows, foreign } = review.open(texts);
    const left = foreign ? ` ${counted(foreign, "line is", "lines are")} not of this page.` : "";
    byId("notice").textContent = `Opened verdicts on ${counted(rows, "row", "rows")}.${left}`;
    if (review.rows.some((row) => row.others.length)) byId("filter").value = "disputed";
    listAnew();
  } catch (error) {
    byId("notice").textContent = `Nothing was opened: ${error instanceof TypeError ? "a file is not UTF-8" : error.message}.`;
  }
  byId("files").value = "";
}

function listAnew() {
  if (!review.isListed(review.current)) review.go([...entries.keys()].find(review.isListed));
  show();
}

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.code === openingKey) return event.preventDefault();
  const isInDraft = event.target === byId("editor");
  if (event.target.matches("input, select")) {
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
byId("strike").onclick = () => chosen && act("strike", chosen.start, chosen.end);
byId("edit-sentence").onclick = () => chosen && act("edit", chosen.start, chosen.end);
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

review.go(review.rows.findIndex((row) => row.draft || stateOf(row.mark) === "open"));
show();
