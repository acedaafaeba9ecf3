const names = new Intl.Collator("en", { numeric: true });
const body = document.querySelector("tbody");
const headings = document.querySelectorAll("th");

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    // Verdicts and figures start with the highest.
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : column > 1;
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      const order = a.dataset.key ? a.dataset.key - b.dataset.key : names.compare(a.textContent, b.textContent);
      return descending ? -order : order;
    });
    body.replaceChildren();
    rows.forEach((row) => body.append(row));
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.ariaSort = descending ? "descending" : "ascending";
  });
});
