async function all(list, key, args) {
  const rows = [];
  for (let page = 1; page; ) {
    const result = await list({ ...args, page });
    rows.push(...result[key]);
    page = result.next_page;
  }
  return rows;
}
const [issues, customers] = await Promise.all([
  all(tools.tracker.list_issues, "issues", { state: "open" }),
  all(tools.crm.list_customers, "customers"),
]);
const urgent = Object.groupBy(issues.filter((i) => i.priority === "urgent"), (i) => i.customer_id);
return customers
  .filter((c) => c.plan === "enterprise" && urgent[c.id])
  .sort((a, b) => b.yearly_revenue - a.yearly_revenue)
  .slice(0, 3)
  .map((c) => ({ customer: c.name, revenue: c.yearly_revenue, issues: urgent[c.id].map((i) => i.number) }));
