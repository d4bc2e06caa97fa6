// Saves each field of the marking page separately, and lets the user resolve edit conflicts.

const DEBOUNCE_MILLISECONDS = 700;
const HTTP_CONFLICT = 409;

// Requests are sent one at a time, so that each carries the value that the previous one saved.
let requestQueue = Promise.resolve();

/** The points input or the comment text area of one card, with its status line and buttons. */
class Field {
  constructor(card, element, savedValues) {
    this.card = card;
    this.element = element;
    this.input = element.querySelector("input, textarea");
    this.savedValue = savedValues[this.input.name]; // the last value received from the server
    this.conflictingValue = null; // the other writer's value, after an edit conflict
    this.isDirty = false;
    this.timer = null;

    this.input.addEventListener("input", () => {
      this.isDirty = true;
      this.scheduleSave(DEBOUNCE_MILLISECONDS);
    });
    this.input.addEventListener("blur", () => {
      if (this.timer !== null) this.scheduleSave(0);
    });
    this.addClickListener("retry", () => {
      this.isDirty = true;
      this.scheduleSave(0);
    });
    this.addClickListener("overwrite", () => {
      this.savedValue = this.conflictingValue;
      this.scheduleSave(0);
    });
    this.addClickListener("discard", () => {
      this.setSavedValue(this.conflictingValue);
      this.isDirty = true; // saving the unchanged value refreshes the card and the output files
      this.scheduleSave(0);
    });
  }

  addClickListener(buttonName, listener) {
    this.element.querySelector(`button[name=${buttonName}]`).addEventListener("click", listener);
  }

  /** Show `value` in the input, as the value that marking.toml has. */
  setSavedValue(value) {
    this.savedValue = value;
    this.input.value = value;
  }

  /** Show `message`. It is an error if `buttonNames` offers any way to respond. */
  showStatus(message, buttonNames = []) {
    const output = this.element.querySelector("output");
    output.textContent = message;
    output.classList.toggle("error", buttonNames.length > 0);
    for (const button of this.element.querySelectorAll("button")) {
      button.hidden = !buttonNames.includes(button.name);
    }
  }

  scheduleSave(delayMilliseconds) {
    this.showStatus("Saving...");
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.timer = null;
      requestQueue = requestQueue
        .then(() => this.saveValue())
        .catch(() => {
          const message = "No response from `daglab mark`. Check that the command is still running.";
          this.showStatus(`Not saved. ${message}`, ["retry"]);
        });
    }, delayMilliseconds);
  }

  async saveValue() {
    if (!this.isDirty) return;
    const sentValue = this.input.value;
    const response = await this.card.postUpdate(this.input.name, sentValue, this.savedValue);
    if (response.status === HTTP_CONFLICT) {
      const conflict = await response.json();
      this.conflictingValue = conflict.current_value;
      this.showStatus(`Not saved. ${conflict.message}`, ["overwrite", "discard"]);
      return;
    }
    if (!response.ok) {
      this.showStatus(`Not saved. ${await response.text()}`, ["retry"]);
      return;
    }
    const cardState = await response.json();
    this.savedValue = cardState.field_values[this.input.name];
    this.card.showState(cardState);
    if (this.input.value !== sentValue) return; // the save of the newer text is already scheduled
    this.isDirty = false;
    if (cardState.output_error) {
      const message = "Saved in marking.toml, but the grades and feedback were not updated.";
      this.showStatus(`${message} ${cardState.output_error}`, ["retry"]);
    } else {
      this.showStatus("Saved.");
    }
  }
}

/** The section that shows one answer. */
class Card {
  constructor(element) {
    this.element = element;
    const savedValues = JSON.parse(element.dataset.values);
    const fieldElements = [...element.querySelectorAll(".field")];
    this.fields = fieldElements.map((fieldElement) => new Field(this, fieldElement, savedValues));
  }

  postUpdate(fieldName, value, previousValue) {
    const { exercise, name, answer } = this.element.dataset;
    return fetch("save", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({
        exercise,
        name,
        answer,
        field: fieldName,
        value: value.toWellFormed(),
        previous_value: previousValue,
      }),
    });
  }

  /** Show the server's `cardState`, including other writers' changes to fields not being edited. */
  showState(cardState) {
    if (cardState.status) {
      this.element.className = cardState.status.replaceAll(" ", "-");
      this.element.querySelector(".state").textContent = cardState.status;
    }
    document.querySelector("#overwrite-warning").textContent = cardState.overwrite_warning;
    const unmarkedCount = cardState.unmarked_count;
    const unmarkedLabel = unmarkedCount ? `${unmarkedCount} to mark` : "";
    document.querySelector("[aria-current] span").textContent = unmarkedLabel;
    for (const field of this.fields) {
      const value = cardState.field_values[field.input.name];
      if (!field.isDirty && value !== field.savedValue) field.setSavedValue(value);
    }
  }
}

const cards = [...document.querySelectorAll("section")].map((element) => new Card(element));

addEventListener("beforeunload", (event) => {
  const hasUnsavedChanges = cards.some((card) => card.fields.some((field) => field.isDirty));
  if (hasUnsavedChanges) event.preventDefault();
});
