// Takes a plan in `inputs`, waits out a rate limit if it meets one, and keeps the customers for a later run.
type Plan = "free" | "team" | "enterprise";

const plan: Plan = inputs.plan ?? "enterprise";
const [report, { customers }] = await Promise.all([
  retry(() => tools.crm.revenue_report({ plan })),
  tools.crm.list_customers({ per_page: 200 }),
]);
return { revenue: report.yearly_revenue, firstPage: await results.keep(customers) };
