// Writes to a few issues at once, and tells the ones that failed from the ones in doubt.
const issues = await tools.tracker.list_issues.all({ state: "open" });
const urgent = issues.filter((issue) => issue.priority === "urgent").slice(0, 5);
const outcomes = await Promise.allSettled(
  urgent.map(({ number }) => tools.tracker.add_comment({ number, text: "We are looking into this." })),
);
return urgent.map(({ number }, at) => [number, outcomes[at].reason?.code ?? "commented"]);
