// Following a summary's sentences through its corrections. A span is { start, end }.
//
// A sentence has an `id`. That of one which the model wrote is its index in the entry's `sentences`,
// which holds its doubt mark and its evidence. That of one which an editor typed is a string.
const segmenter = new Intl.Segmenter(undefined, { granularity: "sentence" });
let endsInAbbreviation = /$^/;

// `words` is the checker's pattern for those after which no sentence ends, such as "Mr".
function useAbbreviations(words) {
  endsInAbbreviation = new RegExp(`(?<![\\p{L}\\p{N}])(?:${words}|\\p{L})\\. +$`, "iu");
}

// The sentences of text that the checker has not split: a document, or what an editor typed.
function segments(text, start = 0, end = text.length) {
  const parts = [];
  for (const { segment, index } of segmenter.segment(text.slice(start, end))) {
    if (parts.length && endsInAbbreviation.test(parts.at(-1).segment.slice(-30))) parts.at(-1).segment += segment;
    else parts.push({ segment, index });
  }
  return parts.flatMap(({ segment, index }) => {
    const [lead] = segment.match(/^\s*(?:(?:[-*•–●]|\d{1,2}[.)])(?: +|$))?/);
    const span = { start: start + index + lead.length, end: start + index + segment.trimEnd().length };
    return /[\p{L}\p{N}]/u.test(text.slice(span.start, span.end)) ? [span] : [];
  });
}

const shifted = (span, by) => ({ ...span, start: span.start + by, end: span.end + by });

// The sentences of `text`, after the `sentences` of `old` from `start` to `end` were rewritten.
// One that is still there keeps its id. By default, all of the text was rewritten.
function followed(sentences, old, text, start = 0, end = old.length) {
  const growth = text.length - old.length;
  const inside = sentences.filter((span) => span.start >= start && span.end <= end);
  const kept = [
    ...sentences.filter((span) => span.end <= start),
    ...longestRun(inside, old, text, start, end + growth),
    ...sentences.filter((span) => span.start >= end).map((span) => shifted(span, growth)),
  ];
  const ids = new Set(sentences.map(({ id }) => id));
  const typed = (span) => {
    let id = `typed ${span.start}`;
    while (ids.has(id)) id += "+";
    return { ...span, id };
  };
  return [...kept, null].flatMap((next, index) => {
    const gap = segments(text, kept[index - 1]?.end ?? 0, next?.start ?? text.length);
    return [...gap.map(typed), ...(next ? [next] : [])];
  });
}

// As many of `sentences` as `text` has in their order between `start` and `end`, where it has them.
function longestRun(sentences, old, text, start, end) {
  const isEdge = (character) => !/[\p{L}\p{N}]/u.test(character ?? "");
  const matches = [];
  for (const sentence of sentences) {
    const [words, earlier] = [old.slice(sentence.start, sentence.end), [...matches]];
    for (let at = text.indexOf(words, start); at >= 0 && at + words.length <= end; at = text.indexOf(words, at + 1)) {
      const hasOwnStart = /(^|[\n.!?:。！？]\W*|\n\s*\d+[.)] +)$|^\W*$/u.test(text.slice(Math.max(at - 12, 0), at));
      if (!(hasOwnStart || at === start) || !isEdge(text[at + words.length])) continue;
      const before = earlier.reduce((best, m) => (m.span.end <= at && m.count > (best?.count ?? 0) ? m : best), null);
      matches.push({ span: shifted(sentence, at - sentence.start), before, count: (before?.count ?? 0) + 1 });
    }
  }
  const run = [];
  for (let last = matches.reduce((best, m) => (m.count > (best?.count ?? 0) ? m : best), null); last; last = last.before) {
    run.unshift(last.span);
  }
  return run;
}

// The span to delete with a sentence: the space after it, or its line if only a bullet would be left.
function struckSpan(text, { start, end }) {
  end += text.slice(end).match(/^[ \t]*/)[0].length;
  if (!/^(\n|$)/.test(text.slice(end, end + 1))) return { start, end };
  const before = text.slice(0, start).replace(/(^|\n)\s*(?:[-*•–●]|\d+[.)]|#+)?[ \t]*$|[ \t]+$/, "");
  return { start: before.length, end };
}
