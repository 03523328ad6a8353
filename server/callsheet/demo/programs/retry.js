const report = (plan) =>
  tools.crm.revenue_report({ plan }).catch((error) => {
    console.log(`${error.code}: retryable ${error.retryable}, after ${error.retryAfterMs} ms`);
    throw error;
  });
return Promise.all(["team", "enterprise"].map((plan) => retry(() => report(plan))));
