// Lets the reader choose a model, and browse its mistakes by object and slice. mistakes.py prepares the data.
// Texts from the data only ever become text nodes, never markup.

const EXAMPLES_PER_PAGE = 12;
const MAX_ROWS = 100;

function create(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** Fills a select with [value, label] pairs, and keeps its choice if that is still among them. */
function setOptions(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value, false, value === chosen)));
}

/** A table of the mistakes for each value of one slicing. A click on a value chooses it, and another lets it go. */
class CountTable {
  constructor(root, texts, onChoice) {
    this.root = root;
    this.texts = texts;
    this.onChoice = onChoice;
    this.search = root.querySelector("input");
    this.search.addEventListener("input", () => this.draw());
    this.slicing = undefined;
    this.chosen = null;
  }

  /** Shows a slicing, or nothing. The chosen value stays while the name does, so that models can be compared. */
  show(slicing) {
    if (slicing?.name !== this.slicing?.name) {
      this.chosen = null;
      this.search.value = "";
    }
    this.slicing = slicing;
    this.root.hidden = !slicing;
    if (slicing) this.draw();
  }

  choose(value) {
    this.chosen = value;
    for (const button of this.root.querySelectorAll("tbody button")) {
      button.setAttribute("aria-pressed", Number(button.value) === value);
    }
    this.onChoice();
  }

  includes(example) {
    return this.chosen === null || this.slicing.ofExamples[example] === this.chosen;
  }

  draw() {
    const { values, total } = this.slicing;
    const query = this.search.value.trim().toLowerCase();
    const found = [...values.keys()].filter((index) => this.texts[values[index]].toLowerCase().includes(query));
    const rows = found.slice(0, MAX_ROWS).map((index) => this.row(index));
    this.root.querySelector("tbody").replaceChildren(...rows);
    let note = `The list has ${formatCount(rows.length)} of the ${formatCount(total)} with a mistake.`;
    if (values.length < total) note += ` The page holds the worst ${formatCount(values.length)}.`;
    this.root.querySelector("p").textContent = note;
  }

  row(index) {
    const [value, wrong, asked] = ["values", "wrong", "asked"].map((column) => this.slicing[column][index]);
    const button = create("button", "", this.texts[value]);
    button.value = value;
    button.setAttribute("aria-pressed", value === this.chosen);
    button.addEventListener("click", () => this.choose(value === this.chosen ? null : value));
    const numbers = [formatCount(wrong), formatCount(asked), ((100 * wrong) / asked).toFixed(1)];
    return create("tr", "", create("td", "text", button), ...numbers.map((number) => create("td", "", number)));
  }
}

class MistakeBrowser {
  constructor(root, { models, texts }, thumbnails) {
    this.root = root;
    this.models = models;
    this.texts = texts;
    this.thumbnails = thumbnails;
    this.page = 0;
    this.objects = new CountTable(root.querySelector(".objects"), texts, () => this.showExamples(0));
    this.slices = new CountTable(root.querySelector(".slices"), texts, () => this.showExamples(0));

    setOptions(this.control("model"), models.map((model, index) => [String(index), model.name]));
    for (const select of root.querySelectorAll("select")) select.addEventListener("change", () => this.show());
    this.control("previous").addEventListener("click", () => this.showExamples(this.page - 1));
    this.control("next").addEventListener("click", () => this.showExamples(this.page + 1));
    this.control("clear").addEventListener("click", () => {
      this.objects.choose(null);
      this.slices.choose(null);
    });
    this.show();
  }

  control(name) {
    return this.root.querySelector(`[name="${name}"]`);
  }

  show() {
    const model = this.models[this.control("model").value];
    setOptions(this.control("kind"), model.kinds.map(({ name, wrong }) => [name, `${name} (${formatCount(wrong)})`]));
    this.kind = model.kinds.find(({ name }) => name === this.control("kind").value);
    const { name, wrong, asked, slicings } = this.kind;
    this.root.querySelector(".chosen").textContent =
      `${name} of ${model.name}: ${formatCount(wrong)} in ${formatCount(asked)} questions.`;

    const others = slicings.filter((slicing) => slicing.name !== "object");
    setOptions(this.control("slicing"), others.map((slicing) => [slicing.name, slicing.name]));
    this.root.querySelector(".slices th").textContent = this.control("slicing").value;
    this.objects.show(slicings.find((slicing) => slicing.name === "object"));
    this.slices.show(others.find((slicing) => slicing.name === this.control("slicing").value));
    this.showExamples(0);
  }

  showExamples(page) {
    this.page = page;
    const images = this.kind.examples.image;
    const hasThumbnail = (example) => Boolean(this.thumbnails.get(this.texts[images[example]]));
    const found = [...images.keys()]
      .filter((example) => this.objects.includes(example) && this.slices.includes(example))
      .sort((first, second) => hasThumbnail(second) - hasThumbnail(first));
    const start = page * EXAMPLES_PER_PAGE;
    const shown = found.slice(start, start + EXAMPLES_PER_PAGE);
    this.root.querySelector(".examples ul").replaceChildren(...shown.map((example) => this.card(example)));

    const choices = [this.objects, this.slices]
      .filter((table) => table.chosen !== null)
      .map((table) => `${table.slicing.name} ${this.texts[table.chosen]}`);
    let status = shown.length
      ? `Examples ${formatCount(start + 1)} to ${formatCount(start + shown.length)} of ${formatCount(found.length)}`
      : "No examples";
    status += choices.length ? ` for ${choices.join(" and ")}.` : ".";
    if (images.length < this.kind.wrong) {
      status += ` The page holds ${formatCount(images.length)} of the ${formatCount(this.kind.wrong)} mistakes,`;
      status += " spread over the objects and slices.";
    }
    const embedded = [...this.thumbnails.values()].filter(Boolean).length;
    if (embedded) status += ` The report has thumbnails of ${formatCount(embedded)} images.`;
    if (embedded < this.thumbnails.size) {
      status += ` Missing or unreadable image files: ${formatCount(this.thumbnails.size - embedded)}.`;
    }
    this.root.querySelector("[role=status]").textContent = status;
    this.control("previous").disabled = page === 0;
    this.control("next").disabled = start + shown.length >= found.length;
    this.control("clear").disabled = !choices.length;
  }

  card(example) {
    const text = (column) => this.texts[this.kind.examples[column][example]];
    const strategies = this.kind.slicings.find(({ name }) => name === "strategy");
    const words = create(
      "div",
      "",
      create("div", "question", text("question")),
      create("div", "outcome", `Label: ${text("label")}. Answer: `, create("q", "", text("answer") ?? "")),
      create("small", "", `${text("image")}, ${this.texts[strategies.ofExamples[example]]}`),
    );
    const card = create("li", "", words);
    if (this.thumbnails.get(text("image"))) {
      card.prepend(Object.assign(new Image(), { src: this.thumbnails.get(text("image")), alt: text("image") }));
    }
    return card;
  }
}
