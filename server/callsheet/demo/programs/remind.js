const overdue = [];
for await (const page of tools.billing.listInvoices.pages({ status: "overdue" })) overdue.push(...page);
const largest = overdue.sort((a, b) => b.amount - a.amount).slice(0, 3);
for (const { id, amount } of largest) {
  await tools.billing.sendReminder({ id, body: { text: `${amount} is overdue.` } });
}
return largest.map((invoice) => invoice.id);
