const numbers = [];
for (let page = 1; page; ) {
  const { issues, next_page } = await tools.tracker.list_issues({ state: "open", page });
  numbers.push(...issues.filter((issue) => issue.title.startsWith("Export")).map((issue) => issue.number));
  page = next_page;
}
for (const number of numbers) {
  await tools.tracker.add_comment({ number, text: "Export is rewritten in 5.0." });
}
return { commented: numbers.length };
