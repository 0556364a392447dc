// The case page's keyboard shortcuts.
const review = document.getElementById("review");

export const isTyping = ({ target }) => target.matches("textarea, select, input:not([type=radio], [type=range], [type=checkbox])");

document.addEventListener("keydown", (event) => {
  // A held key must not run on into the next patient's case.
  if (isTyping(event) || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const key = event.key.toLowerCase();
  const option = review?.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (option) {
    event.preventDefault();
    option.click();
    // With the focus in the form, Enter signs.
    option.focus();
  } else if (key === "n") {
    document.getElementById("next").click();
  }
});
