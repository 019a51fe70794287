// The review page: which card is shown, and what the buttons and keys do.

const element = (selector) => document.querySelector(selector);
const cards = review.cards;
const progress = new Progress(review.id);
const viewer = new Viewer(element("#viewer"));
/** This tab's answers, oldest first, each with the answer that it replaced. */
const undoStack = [];
/** The number of the card in view. One past the last card is the closing screen. */
let position;

const answers = () => cards.map((_, number) => progress.get(number));
const inWords = (label) => (label === "unknown" ? "unclear" : label);
/** The labels that compete for a card until it is answered: from a file that was loaded, or from `--corrections`. */
const disputed = (number) => progress.get(`disputed ${number}`)?.split(",") ?? cards[number].disputed ?? [];
const labelsToSave = () => answers().map((given, number) => (given ? [given] : disputed(number)));
const hasWork = () => cards.some((_, number) => progress.get(number) || progress.get(`disputed ${number}`));
const isUnsaved = () => hasWork() && progress.get("saved") !== labelsToSave().join(";");
const cardNames = (numbers) => `${numbers.length > 1 ? "cards" : "card"} ${numbers.map((each) => each + 1).join(", ")}`;

function notify(text) {
  element("#notice").textContent = text;
}

/** Return the first unanswered card from `start` on, or the closing screen. */
function unansweredFrom(start) {
  const number = answers().findIndex((answer, each) => each >= start && !answer);
  return number < 0 ? cards.length : number;
}

function goTo(number) {
  position = Math.max(0, Math.min(number, cards.length));
  const card = cards[position];
  element("#viewer").style.visibility = card ? "" : "hidden";
  if (card) viewer.show(element(`#image-${card.image_number}`).textContent, card.boxes);
  // A box gives the label away.
  showBoxes(Boolean(progress.get(position)));
}

function showBoxes(areShown) {
  element("#viewer").classList.toggle("with-boxes", areShown);
}

function answer(label) {
  if (position === cards.length || viewer.isLoading) return;
  undoStack.push({ number: position, replaced: progress.get(position) });
  progress.set(position, label);
  notify("");
  goTo(unansweredFrom(position + 1));
}

function undo() {
  const last = undoStack.pop();
  if (!last) return;
  progress.set(last.number, last.replaced);
  goTo(last.number);
}

function save() {
  const rows = rowsToSave(labelsToSave());
  if (!rows.length) return notify("There is nothing to save yet.");
  const time = Math.max(Date.now(), Number(progress.get("saved at")) + 1000);
  download(rows, fileName(time));
  progress.set("saved at", String(time));
  progress.set("saved", labelsToSave().join(";"));
  notify(`Saved ${counted(rows.length, "row")} as ${fileName(time)}. Look for it among your browser’s downloads.`);
}

/** Add a file's answers. A card on which it disagrees with this page keeps both labels, and is asked again. */
async function load(file) {
  let loaded;
  try {
    loaded = matchRows(parseRows(await file.text()));
  } catch (error) {
    return notify(`${file.name} was not loaded: ${error.message}.`);
  }
  const disagreeing = [];
  let agreeing = 0;
  loaded.labels.forEach((labels, number) => {
    const own = progress.get(number);
    if (!labels.length) return;
    // An earlier save holds the conflicts that were open then. They stay open, or stay settled.
    if (disputed(number).length && disputed(number).join() === labels.join()) return;
    const before = own ? [own] : (progress.get(`disputed ${number}`)?.split(",") ?? []);
    const all = [...new Set([...before, ...labels])];
    if (all.length === 1) {
      progress.set(number, all[0]);
      agreeing += 1;
    } else {
      progress.set(number, null);
      progress.set(`disputed ${number}`, all.join());
      disagreeing.push(number);
    }
  });
  undoStack.length = 0;
  goTo(disagreeing[0] ?? unansweredFrom(0));
  notify(
    `Loaded ${counted(agreeing, "answer")} from ${file.name}.` +
      (disagreeing.length ? ` It disagrees on ${cardNames(disagreeing)}. Both answers are kept until you answer again.` : "") +
      (loaded.foreign ? ` Keep that file: its ${counted(loaded.foreign, "row")} about other pages will not be saved.` : ""),
  );
}

function startOver() {
  const count = answers().filter(Boolean).length;
  if (hasWork() && !confirm(`Erase your ${counted(count, "answer")} on this page?`)) return;
  for (const number of cards.keys()) {
    progress.set(number, null);
    progress.set(`disputed ${number}`, null);
  }
  undoStack.length = 0;
  notify("");
  goTo(0);
}

/** Return a line for each reason why `score` and `build` would refuse the saved file. */
function conflicts() {
  const labels = labelsToSave();
  const open = [...cards.keys()].filter((number) => labels[number].length > 1);
  const lines = open.length ? [`Two answers compete on ${cardNames(open)}.`] : [];
  for (const [first, second] of review.rivals) {
    if (!labels[first].includes("yes")) continue;
    if (second === null) lines.push(`A yes on card ${first + 1} contradicts a yes of an earlier round.`);
    else if (labels[second].includes("yes")) lines.push(`Cards ${first + 1} and ${second + 1} cannot both be yes.`);
  }
  return lines.length ? [...lines, "Until that is settled, the saved file cannot be applied."] : [];
}

function feedback(number, given) {
  const card = cards[number];
  const votes = Object.entries(card.votes).map(([model, vote]) => `${model}: ${vote}`);
  return (
    `“${card.question}” (${card.image}) You said ${inWords(given)}` +
    (card.label ? `, and the label is ${card.label}.` : ".") +
    (card.label && card.was && card.was !== card.label ? ` At first it was ${card.was}.` : "") +
    (votes.length ? ` ${votes.join(", ")}.` : "") +
    (disputed(number).length ? ` Earlier answers: ${disputed(number).map(inWords).join(" and ")}.` : "") +
    (card.boxes.length && number !== position ? ` Go back to card ${number + 1} to see its boxes.` : "")
  );
}

function drawList() {
  const body = element("#list tbody");
  body.replaceChildren();
  answers().forEach((given, number) => {
    const card = cards[number];
    const button = document.createElement("button");
    button.textContent = number + 1;
    button.addEventListener("click", () => {
      element("#list").close();
      goTo(number);
      draw();
    });
    const row = body.insertRow();
    if (number === Math.min(position, cards.length - 1)) row.setAttribute("aria-current", "true");
    const answered = given ? inWords(given) : disputed(number).length ? "in conflict" : "";
    for (const content of [button, card.question, card.image, answered, given && card.label]) {
      row.insertCell().append(content ?? "");
    }
  });
}

function draw() {
  const current = answers();
  const card = cards[position];
  const left = current.filter((each) => !each).length;
  const closing = left ? `${counted(left, "card")} without an answer. Press Skip to go back.` : "Nothing is left to review. Save the corrections.";
  element("#position").textContent = card ? `Card ${position + 1} of ${cards.length}` : "The end";
  element("#question").textContent = card ? card.question : closing;
  element("#progress").textContent = `${cards.length - left} of ${cards.length} reviewed${isUnsaved() ? ", not saved yet" : ""}`;
  for (const label of LABELS) element(`[data-action="${label}"]`).setAttribute("aria-pressed", current[position] === label);
  const explained = current[position] ? position : undoStack.at(-1)?.number;
  element("#last").textContent = current[explained] ? feedback(explained, current[explained]) : "";
  element("#conflicts").textContent = conflicts().join(" ");
  element("#estimate").textContent = estimate(current).join("\n");
  const savedAt = Number(progress.get("saved at"));
  element("#command").hidden = !savedAt || isUnsaved();
  element("#command code").textContent = `--corrections ${fileName(savedAt)}`;
  element("#warning").hidden = progress.isStored;
}

const ACTIONS = {
  yes: () => answer("yes"),
  no: () => answer("no"),
  unknown: () => answer("unknown"),
  back: () => goTo(position - 1),
  forward: () => goTo(position + 1),
  skip: () => goTo(unansweredFrom(position === cards.length ? 0 : position + 1)),
  undo,
  list: () => {
    drawList();
    element("#list").showModal();
    const current = element("#list [aria-current] button");
    current?.focus();
    current?.scrollIntoView({ block: "center" });
  },
  zoomIn: () => viewer.zoom(2),
  zoomOut: () => viewer.zoom(1 / 2),
  fit: () => viewer.fit(),
  findBox: () => {
    showBoxes(true);
    viewer.findBox();
  },
  boxes: () => element("#viewer").classList.toggle("with-boxes"),
  save,
  load: () => element("#file").click(),
  startOver,
};
const KEYS = new Map(Object.entries({
  y: "yes", n: "no", u: "unknown",
  arrowleft: "back", arrowright: "forward", k: "skip", z: "undo", l: "list",
  "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", 0: "fit", f: "findBox", b: "boxes",
  s: "save",
}));

/** Return the key's character. On a layout such as Cyrillic, that is the character in its place on a US keyboard. */
function characterOf(event) {
  const isAscii = /^[ -~]+$/.test(event.key) && !["Dead", "Process", "Unidentified"].includes(event.key);
  return (isAscii ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
}

function act(action) {
  ACTIONS[action]();
  draw();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || element("#list").open) return;
  const action = KEYS.get(characterOf(event));
  // Enter, held down on a button, would press it again and again.
  if (action || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (action && !event.repeat) act(action);
});
for (const button of document.querySelectorAll("[data-action]")) {
  // A click leaves no button focused, or Space would press it again.
  button.addEventListener("mousedown", (event) => {
    event.preventDefault();
    document.activeElement.blur();
  });
  button.addEventListener("click", (event) => {
    const isSecondClick = event.detail > 1;
    if (!(isSecondClick && LABELS.includes(button.dataset.action))) act(button.dataset.action);
  });
}
element("#file").addEventListener("change", async ({ target }) => {
  if (target.files.length) await load(target.files[0]);
  target.value = "";
  draw();
});
progress.onChangeInAnotherTab(() => {
  notify("This page is also open in another tab. The two share their answers.");
  draw();
});
window.addEventListener("beforeprint", drawList);
window.addEventListener("beforeunload", (event) => {
  if (!progress.isStored && isUnsaved()) event.preventDefault();
});

for (const button of document.querySelectorAll(".for-boxes")) button.hidden = !cards.some((card) => card.boxes.length);
goTo(unansweredFrom(0));
draw();
document.body.classList.add("drawn");
