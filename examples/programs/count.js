// Pages through every open issue, and returns three numbers.
const counts = { low: 0, normal: 0, urgent: 0 };
for (let page = 1; page; ) {
  const result = await tools.tracker.list_issues({ state: "open", page });
  for (const issue of result.issues) counts[issue.priority]++;
  page = result.next_page;
}
return counts;
