// The globals of a Callsheet program. `callsheet types` writes this file.

type CallsheetArgs<Args> = {} extends Args ? [args?: Args] : [args: Args];

/** Its bytes stay out of the program. It can go wherever `{base64}` or a string of base64 can. */
interface CallsheetFile {
  file: string;
  size: number;
  mimeType: string;
  filename?: string;
}

/** MCP's own content blocks. */
type ContentBlock = TextContent | ImageContent | AudioContent | ResourceLink | EmbeddedResource;
type CallsheetBlock<Kind, Fields> = { type: Kind; annotations?: any; _meta?: any } & Fields;
type TextContent = CallsheetBlock<"text", { text: string }>;
type ImageContent = CallsheetBlock<"image", { data: string; mimeType: string }>;
type AudioContent = CallsheetBlock<"audio", { data: string; mimeType: string }>;
type ResourceLink = CallsheetBlock<
  "resource_link",
  { uri: string; name: string; title?: string; description?: string; mimeType?: string; size?: number; icons?: any[] }
>;
type EmbeddedResource = CallsheetBlock<"resource", { resource: { uri: string; mimeType?: string; text?: string; blob?: string } }>;

interface CallsheetTool<Args, Value> {
  (...args: CallsheetArgs<Args>): Promise<Value>;
  /** The whole MCP result. It does not throw for `isError`. */
  raw(...args: CallsheetArgs<Args>): Promise<{ content: any[]; structuredContent?: any; isError?: boolean }>;
  /** The same call without the check against its schema, for a server whose schema is wrong. */
  unchecked(args?: object): Promise<Value>;
  /** Its answer as a file, byte for byte. Pass that on to an upload or a folder's `write`, or read it with `files`. */
  file(...args: CallsheetArgs<Args>): Promise<CallsheetFile>;
  /** For a read: the items of all its pages, or `incomplete_list`. Each page is a call. */
  all(...args: CallsheetArgs<Args>): Promise<any[]>;
  /** For a read: the value of each page. To write to the items, get them with `all` first. */
  pages(...args: CallsheetArgs<Args>): AsyncIterableIterator<Value>;
}

/** An operation of an API. */
interface CallsheetOperation<Args, Value> extends Omit<CallsheetTool<Args, Value>, "raw"> {
  (...args: CallsheetArgs<Args>): Promise<Value>;
  /** The whole response. It does not throw for any status. */
  raw(...args: CallsheetArgs<Args>): Promise<{ status: number; headers: Record<string, string>; body: any }>;
}

/** What a failed call throws. */
interface CallsheetError extends Error {
  code: string;
  retryable: boolean;
  tool?: string;
  line?: number;
  hint?: string;
  retryAfterMs?: number;
  issues?: { path: string; code: string; expected: string }[];
  suggestions?: string[];
  details?: Record<string, any>;
}

interface CallsheetEntry {
  address: string;
  name: string;
  connector: string;
  description: string;
  signature: string;
  readOnly: boolean;
  policy?: "ask" | "deny" | "rules";
}

declare const inputs: Record<string, any>;

declare function search(
  query?: string | { query?: string; connector?: string; limit?: number; offset?: number },
): Promise<{ tools: CallsheetEntry[]; total: number; nextOffset?: number }>;

declare function describe(address: string): Promise<CallsheetEntry & { inputSchema: any; outputSchema?: any }>;

declare const results: {
  get(handle: string): Promise<any>;
  keep(value: unknown): Promise<string>;
};

declare const resources: {
  list(connector: string): Promise<{ uri?: string; uriTemplate?: string; name?: string; description?: string; mimeType?: string }[]>;
  read: {
    (connector: string, uri: string): Promise<{ uri: string; mimeType?: string; text?: string; blob?: string }[]>;
    /** The same as a file. For an API, `uri` is an address that a result gave, such as an attachment's. */
    file(connector: string, uri: string): Promise<CallsheetFile>;
  };
};

declare const files: {
  text(file: CallsheetFile, options?: { encoding?: string }): Promise<string>;
  bytes(file: CallsheetFile): Promise<Uint8Array>;
  create(content: string | Uint8Array, options?: { filename?: string; mimeType?: string }): Promise<CallsheetFile>;
};

declare function emit(
  block: CallsheetFile | { type: "text"; text: string } | { type: "image" | "audio"; data: string; mimeType: string },
): Promise<void>;

/** `startOver` says that a failed attempt's own `catch` or `finally` undoes its writes, so the next makes them again. */
declare function retry<T>(work: () => T | Promise<T>, options?: { attempts?: number; startOver?: boolean }): Promise<T>;

declare function sleep(ms: number): Promise<void>;

type CallsheetEdited<R> = 0 extends 1 & R ? string : R extends Promise<unknown> ? Promise<string> : string;

declare const CSV: {
  /** Rows of strings. It finds the delimiter and the header; `skip` is the number of lines above that. */
  parse(text: string, options: { header: false; delimiter?: string; skip?: number; trim?: boolean }): string[][];
  parse(text: string, options?: { header?: true; delimiter?: string; skip?: number; trim?: boolean }): Record<string, string>[];
  /** Change the rows in place, and get the text with only that altered. With an async function, await it. */
  edit<R>(
    text: string,
    change: (rows: any[][]) => R,
    options: { header: false; delimiter?: string; skip?: number; trim?: boolean },
  ): CallsheetEdited<R>;
  edit<R>(
    text: string,
    change: (rows: Record<string, any>[]) => R,
    options?: { header?: true; delimiter?: string; skip?: number; trim?: boolean },
  ): CallsheetEdited<R>;
  /** Text that a spreadsheet opens without running a formula. */
  stringify(rows: object[], options?: { header?: boolean; delimiter?: string; columns?: string[] }): string;
};

declare const YAML: {
  parse(text: string): any;
  parseAll(text: string): any[];
  /**
   * Change the value in place, and get the text with only that altered. With `all`, it is an array of documents.
   * `tags` says whether a changed value keeps its tag, and `copies` whether a copy has its original's tag or spelling.
   */
  edit<R>(
    text: string,
    change: (doc: any) => R,
    options?: { all?: boolean; tags?: "keep" | "drop"; copies?: "keep" | "drop" },
  ): CallsheetEdited<R>;
  /** For new YAML. Without `plain`, it throws on a parsed document that would lose comments, tags or spellings. */
  stringify(value: unknown, options?: { plain?: boolean }): string;
};

interface CallsheetElement {
  name: string;
  attributes: Record<string, string>;
  /** All the text inside it, with entities decoded. */
  text: string;
  children: CallsheetElement[];
}

type CallsheetBytes = Uint8Array | ArrayBuffer | { base64: string };

/** Bytes are decoded by their mark or their declaration. */
declare const XML: { parse(textOrBytes: string | CallsheetBytes): CallsheetElement };

interface CallsheetSheetOptions {
  /** A name, or an index from 0. It is needed if several visible sheets hold a table. */
  sheet?: string | number;
  skip?: number;
  trim?: boolean;
  /** A formula that has no stored value throws. With this, it gives its text. */
  uncalculated?: "formula";
}

declare const XLSX: {
  /** Rows as from `CSV.parse`, with numbers, booleans, dates as ISO text, and errors as text such as "#N/A". */
  parse(bytes: CallsheetBytes, options: CallsheetSheetOptions & { header: false }): any[][];
  parse(bytes: CallsheetBytes, options?: CallsheetSheetOptions & { header?: true }): Record<string, any>[];
  sheets(bytes: CallsheetBytes): string[];
};

declare const ZIP: { parse(bytes: CallsheetBytes): Record<string, Uint8Array> };

declare const GZIP: { parse(bytes: CallsheetBytes): Uint8Array };

declare const TOML: { parse(text: string): any };

declare const HTML: { select(html: string, selector: string): CallsheetElement[] };

interface JSON {
  /** The JSON inside prose or a fence, or a Python literal. With `all`, an array of every one. An error message throws. */
  extract(text: unknown, options?: { all?: boolean }): any;
}
