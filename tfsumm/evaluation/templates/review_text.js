// Finding words and evidence in text. A span is { start, end }.
const escaped = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");

// The whole words that are, or hold, one of `words`: 5 is found in "5th", and not in "15" or "1.5".
function wordSpans(text, words) {
  const wanted = new Set(words.map((word) => word.toLowerCase()));
  const parts = /(?:\p{L}\.){2,}|\p{N}+(?:[.,]\p{N}+)*|[\p{L}\p{M}]+/gu;
  return [...text.matchAll(new RegExp(`(?:${parts.source})+`, "gu"))]
    .filter(([word]) => word.toLowerCase().match(parts).some((part) => wanted.has(part)))
    .map(({ 0: word, index }) => ({ start: index, end: index + word.length }));
}

// The spans of `article` that a sentence rests on, the one that shares its rarest words first.
function evidenceFor(sentence, text, article) {
  const stems = (own) => new Set((own.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => word.slice(0, 5)));
  const whole = sentence.source ? [sentence.source] : linesIn(article, sentence.evidence ?? "");
  const candidates = whole.length ? whole.flatMap(({ start, end }) => segments(article, start, end)) : segments(article);
  const held = candidates.map(({ start, end }) => stems(article.slice(start, end)));
  const scores = candidates.map(() => 0);
  for (const stem of stems(text)) {
    const holders = [...held.keys()].filter((place) => held[place].has(stem));
    for (const place of holders) scores[place] += Math.log(1 + held.length / holders.length);
  }
  const most = scores.reduce((a, b) => Math.max(a, b), 0);
  return { best: most ? candidates[scores.indexOf(most)] : whole[0], whole };
}

// The checker puts a speaker's name before a line that it took from the middle of their turn.
function linesIn(article, evidence) {
  return evidence.split("\n").flatMap((line) => {
    const texts = [line, line.replace(/^[^:]{1,40}: /, "")].filter((each) => each.trim());
    const match = texts.map((each) => article.match(new RegExp(escaped(each)))).find(Boolean);
    return match ? [{ start: match.index, end: match.index + match[0].length }] : [];
  });
}
