// Tells the customers behind the open, urgent export issues that a fix is coming.
const urgent = [];
for (let page = 1; page; ) {
  const { issues, next_page } = await tools.tracker.list_issues({ state: "open", page });
  urgent.push(...issues.filter((issue) => issue.priority === "urgent" && issue.title.startsWith("Export")));
  page = next_page;
}
for (const { number } of urgent) {
  await tools.tracker.add_comment({ number, text: "A fix is on its way." });
}
return { commented: urgent.length };
