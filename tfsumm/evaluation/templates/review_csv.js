// The file that an editor downloads. Each mark has a line for its verdict on the model's summary and
// one for its correction, under one `revision`. tfsumm/data/reviews.py reads it by the same rules.
const sameText = (a, b) => a.replaceAll("\r\n", "\n").trim() === b.replaceAll("\r\n", "\n").trim();

function csvOf(fields, entries, marksByRow) {
  const lines = [["id", ...fields, "article", "summary", "supported", "review_key", "revision", "supersedes"]];
  entries.forEach((entry, index) => {
    for (const { verdict, correction, revision, supersedes } of marksByRow[index]) {
      const add = (summary, supported) =>
        lines.push([entry.id, ...entry.fields, entry.article, summary, supported, entry.key, revision, supersedes.join(" ")]);
      if (verdict) add(entry.summary, String(verdict === "accepted"));
      if (correction) add(correction, "true");
      if (revision && !verdict && !correction) add("", ""); // it takes back an earlier download's verdict
    }
  });
  return "\ufeff" + lines.map((line) => line.map(csvCell).join(",") + "\r\n").join("");
}

// The marks in one file, each with its row's `index`, and how many lines are not of this page.
function marksIn(text, entries) {
  const indices = new Map(entries.map((entry, index) => [entry.key, index]));
  const marks = new Map();
  let foreign = 0;
  for (const [number, record] of csvRecords(text).entries()) {
    const { review_key, summary, supported, revision = "", supersedes = "" } = record;
    const index = indices.get(review_key);
    const isTrue = { true: true, false: false }[supported.trim().toLowerCase()];
    const isTheModels = index !== undefined && sameText(summary, entries[index].summary);
    const isCleared = revision && !summary && !supported;
    if (index === undefined || !(isCleared || (isTrue !== undefined && (isTheModels || isTrue)))) {
      foreign += 1;
      continue;
    }
    // An older file has no revisions. There, a correction belongs to the rejection on the line above.
    const above = marks.get(`${review_key} ${number - 1}`);
    const followsRejection = !isTheModels && above?.verdict === "rejected" && !above.correction;
    const key = `${review_key} ${revision || number - followsRejection}`;
    const replaced = revision ? supersedes.split(" ").filter(Boolean) : [review_key];
    const mark = marks.get(key) ?? { index, verdict: "", correction: "", revision, supersedes: replaced };
    if (!isCleared && isTheModels) mark.verdict = isTrue ? "accepted" : "rejected";
    else if (!isCleared) mark.correction = summary.replaceAll("\r\n", "\n").trim();
    marks.set(key, mark);
  }
  return { marks: [...marks.values()], foreign };
}

// A spreadsheet would run some cells as formulas, so they get a ' before them, and any reader of
// ours takes one off. A text that has such a ' of its own therefore gets another.
function csvCell(text) {
  const isFormula = /^'*\s*[=+@-]/.test(text) && !/^\s*[+-][\d.,]*\s*$/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""').replaceAll("\0", " ")}"`;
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
