// The corrections file. Each line is a JSON object with image, object, anchor, claim, label and was.

const LABELS = ["yes", "no", "unknown"];

/** Return a text that is equal for a card and the rows about it. */
function subjectOf({ image, object, anchor, claim }) {
  return JSON.stringify([image, ...[object, anchor, claim].map((name) => String(name ?? "").toLowerCase())]);
}

/** Return the rows to save, given each card's labels. A conflict keeps all of them, so it cannot vanish unnoticed. */
function rowsToSave(labels) {
  const rows = review.cards.flatMap((card, number) => labels[number].map((label) => ({ ...card, label })));
  return [...review.earlier, ...rows];
}

/** Return a name with the local time to the second, since a browser silently renames a download whose name is taken. */
function fileName(time) {
  const local = new Date(time - new Date(time).getTimezoneOffset() * 60_000);
  return `corrections-${local.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}.jsonl`;
}

function download(rows, name) {
  const lines = rows.map(({ image, object, anchor = null, claim = null, label, was }) => {
    // Every row has all the fields, because `claim` is read only from a file that also has `anchor`.
    return JSON.stringify({ image, object, anchor, claim, label, was }) + "\n";
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = name;
  link.click();
}

/** Return the rows of a saved file, or throw an Error that names the first bad line. */
function parseRows(text) {
  return text.split("\n").flatMap((line, index) => {
    if (!line.trim()) return [];
    let row;
    try {
      row = JSON.parse(line);
    } catch {
      throw new Error(`line ${index + 1} is not JSON`);
    }
    if (!row?.image || !row.object || !LABELS.includes(row.label)) {
      throw new Error(`line ${index + 1} needs an image, an object, and the label yes, no or unknown`);
    }
    return [row];
  });
}

/** Return the labels that the rows give each card, and the number of rows foreign to this page. */
function matchRows(rows) {
  const labels = new Map(review.cards.map((card) => [subjectOf(card), new Set()]));
  const earlier = new Set(review.earlier.map((row) => subjectOf(row) + row.label));
  let foreign = 0;
  for (const row of rows) {
    if (labels.has(subjectOf(row))) labels.get(subjectOf(row)).add(row.label);
    else if (!earlier.has(subjectOf(row) + row.label)) foreign += 1;
  }
  return { labels: review.cards.map((card) => [...labels.get(subjectOf(card))]), foreign };
}
