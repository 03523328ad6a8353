const issues = await tools.tracker.list_issues.all({ state: "open" });
const urgent = issues.filter((issue) => issue.priority === "urgent").slice(0, 3);
for (const { number, title } of urgent) {
  await tools.tracker.update_issue({ number, title: `[5.0] ${title}`, priority: "normal" });
}
return urgent.length;
