// Small tools for the page's elements. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Writing the same text again would lay the page out again, and lose a selection. */
export function write(target, text) {
  if (target.textContent !== String(text)) target.textContent = text;
}

/** A row of buttons, from a map of each value to its label. */
export function offer(row, labels, chosen, choose) {
  const offered = JSON.stringify([...labels]);
  if (row.dataset.offered !== offered) {
    row.dataset.offered = offered;
    row.replaceChildren(
      ...[...labels].map(([value, label]) =>
        element("button", { value, onclick: () => choose(value) }, label),
      ),
    );
  }
  for (const button of row.children) {
    button.setAttribute("aria-pressed", button.value === String(chosen));
  }
}
