// A heading sorts its table, and again the other way. Cells with no value stay last.
for (const button of document.querySelectorAll("th button")) {
  button.onclick = () => {
    const heading = button.parentElement;
    const table = heading.closest("table");
    const way = heading.ariaSort === "descending" ? 1 : -1;
    for (const each of table.querySelectorAll("th")) each.ariaSort = null;
    heading.ariaSort = way > 0 ? "ascending" : "descending";
    const rows = [...table.tBodies[0].rows].sort((...pair) => {
      const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
      if (!("key" in a.dataset)) return way * a.textContent.localeCompare(b.textContent);
      return !a.dataset.key - !b.dataset.key || way * (a.dataset.key - b.dataset.key);
    });
    table.tBodies[0].append(...rows);
  };
}

// Paper cannot be opened later.
addEventListener("beforeprint", () => {
  for (const each of document.querySelectorAll("details.more")) each.open = true;
});

// Not every browser opens what a link points into.
addEventListener("hashchange", () => {
  const target = document.getElementById(location.hash.slice(1));
  for (let at = target; at; at = at.parentElement) if (at.matches("details")) at.open = true;
  target?.scrollIntoView();
});
