// `files`. Bytes cross to and from the host as base64.
define("files", () => {
  const { limits, request } = use("rounds");
  const { encode, standIns } = use("json");

  function ask(op, args, takeValue) {
    return request(op, [], encode(args, "the arguments", limits.maxValueLength), takeValue);
  }

  function bytesIn(content) {
    if (content instanceof ArrayBuffer) return new Uint8Array(content);
    return ArrayBuffer.isView(content) ? new Uint8Array(content.buffer, content.byteOffset, content.byteLength) : undefined;
  }

  return {
    files: {
      text: (file, options) => ask("files.text", [file, typeof options === "string" ? { encoding: options } : (options ?? null)]),
      bytes: (file) => ask("files.bytes", [file], (text) => Uint8Array.fromBase64(text)),
      create(content, options) {
        standIns.refuse?.(content, "files.create");
        const bytes = bytesIn(content);
        return ask("files.create", [bytes?.toBase64() ?? content, bytes === undefined, options ?? null]);
      },
    },
  };
});
