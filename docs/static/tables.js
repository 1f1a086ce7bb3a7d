// Fit every table into the page's column, so that none is cut off on a narrow screen.
// A table that is too wide first gets smaller type. If it still does not fit, each of its rows
// becomes a block, in which every cell is labelled with its column's heading. site.css has both styles.

function labelCells(table) {
  const headings = table.tHead.rows[0].cells;
  for (const row of table.tBodies[0].rows) {
    for (const cell of row.cells) {
      cell.dataset.heading = headings[cell.cellIndex].textContent;
    }
  }
}

function isTooWide(table) {
  const column = table.closest("article").getBoundingClientRect();
  return table.getBoundingClientRect().right > column.right + 0.5;
}

function fit(table) {
  table.classList.remove("compact", "stacked");
  if (isTooWide(table)) {
    table.classList.add("compact");
  }
  if (isTooWide(table)) {
    table.classList.replace("compact", "stacked");
  }
}

window.addEventListener("DOMContentLoaded", () => {
  const tables = [...document.querySelectorAll("article table")].filter((table) => table.tHead);
  tables.forEach(labelCells);
  tables.forEach(fit);
  window.addEventListener("resize", () => tables.forEach(fit));
});
