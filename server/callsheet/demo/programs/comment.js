for (const [index, number] of inputs.numbers.entries()) {
  if (index === 2) console.lg("halfway");
  await tools.tracker.add_comment({ number, text: `On it. Ref ${crypto.randomUUID().slice(0, 8)}` });
}
return "done";
