// Takes back the writes of an earlier run, the last first. Callsheet counts what a read then shows to be undone.
const REFUSALS = ["conflict", "connector_call_failed", "invalid_args", "not_found", "tool_error"];

for (const { connector, tool, args } of inputs.calls) {
  try {
    await tools[connector][tool](args);
  } catch (error) {
    if (!REFUSALS.includes(error.code)) throw error;
    console.log(`Left as it is: ${error.message}`);
  }
}
