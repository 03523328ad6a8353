"""The usual fix for an error that the engine words, by its message. The first pattern that matches wins."""

import re

_BYTES = (
    "Use Uint8Array: new TextEncoder().encode(text).toBase64(), "
    "new TextDecoder().decode(Uint8Array.fromBase64(data)), bytes.toHex(), Uint8Array.fromHex(digits)."
)
_DIGEST = (
    'Hash with new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text))).toHex(), and '
    "make ids with crypto.randomUUID(). Nothing else of crypto is here: keys, signing and encrypting need a tool."
)
_ELEMENT = "An element is {name, attributes, text, children}"
_MARKUP = f"Use HTML.select(html, selector), which gives an array, or XML.parse(text). {_ELEMENT}."
_CSV = "Use CSV.parse(text, {header, delimiter}), CSV.stringify(rows), or CSV.edit(text, fn) to change a file."
_YAML = "Use YAML.parse(text), YAML.parseAll(text), YAML.stringify(value), or YAML.edit(text, fn) to change a file."
_XLSX = (
    "Use XLSX.parse(bytes, {sheet}) for rows, and XLSX.sheets(bytes) for names. To write a table, use CSV.stringify."
)
_ARCHIVES = "Use GZIP.parse(bytes), or ZIP.parse(bytes) for {name: bytes}. A program can unpack, but not compress."
_TOML = "Use TOML.parse(text). To change a file, use text.replace."
_TOOLS = "Call tools.<connector>.<tool>(args), and return the answer. A program has no network, files, modules or page."

_MISSING_GLOBALS = {
    "Buffer": _BYTES,
    "Blob|File|FileReader|FormData": f"Pass text, or bytes as base64, in a tool's arguments. {_BYTES}",
    "DOMParser|XMLSerializer|XMLParser|xml2js|cheerio|JSDOM|document|\\$": _MARKUP,
    "Papa|csv|parseCSV|parseCsv": _CSV,
    "yaml|jsyaml": _YAML,
    "createHash|createHmac|CryptoJS|SubtleCrypto|sha256|md5": _DIGEST,
    "moment|dayjs|luxon|DateTime": "Use Temporal or Date for dates, and Intl.DateTimeFormat to write them.",
    "_|lodash": "Use the language's own: Object.groupBy, Map, Set, toSorted, flatMap, structuredClone.",
    "AbortController|AbortSignal": "Use Promise.race([call, sleep(ms)]) to stop waiting. Each call has a timeout.",
    "(?:Readable|Writable|Transform|TextDecoder|TextEncoder)Stream": "Work on whole strings and arrays.",
    "CompressionStream|DecompressionStream|zlib|pako|fflate|JSZip|AdmZip": _ARCHIVES,
    "xlsx|ExcelJS|SheetJS": _XLSX,
    "toml": _TOML,
    "localStorage|sessionStorage|indexedDB": "Use results.keep(value), and results.get(handle) in a later run.",
    "Worker|WebAssembly|SharedArrayBuffer|Atomics": "Use plain JavaScript. Promise.all runs calls side by side.",
    "print|alert": "Use console.log, or return the value.",
    "args|input|params|arguments": "Read the data that came with the program from `inputs`.",
    "True|False|None|len": "Write JavaScript, not Python: true, false, null, list.length.",
    "window|self|global": "Use globalThis, or the name alone.",
    "XMLHttpRequest|WebSocket|EventSource|Request|Response|Headers|navigator|location|axios|fs|path|Deno|Bun"
    "|module|exports|__dirname|__filename": _TOOLS,
}
_FIXES = {
    **{rf"ReferenceError: (?:{names}) is not defined": fix for names, fix in _MISSING_GLOBALS.items()},
    r"TypeError: tools\.[^\s.]+ is not a function": "Name both parts of the call: tools.<connector>.<tool>(args).",
    r"TypeError: tools\.\S+\(\.\.\.\)\S* is not (?:a function|iterable)": (
        "Await the call before you use its value: (await tools.<connector>.<tool>(args)).map(...)."
    ),
    r"TypeError: (?:\S+\.)?crypto\.\S+ is not a function": _DIGEST,
    r"TypeError: CSV\.\w+ is not a function": _CSV,
    r"TypeError: YAML\.\w+ is not a function": _YAML,
    r"TypeError: (?:XLSX\.\w+ is not a function|Cannot read properties of undefined \(reading 'sheet_to_)": _XLSX,
    r"TypeError: G?ZIP\.\w+ is not a function": _ARCHIVES,
    r"TypeError: TOML\.\w+ is not a function": _TOML,
    r"TypeError: (?:XML|HTML)\.\w+ is not a function": _MARKUP,
    r"TypeError: \S+\.(?:querySelector(?:All)?|getAttribute|getElements?By\w+) is not a function": (
        f"Use .attributes, .text and .children, or a longer selector in HTML.select. {_ELEMENT}, and has no methods."
    ),
    r'SyntaxError: "\[object Object\]" is not valid JSON': (
        "Leave out JSON.parse: that value is already parsed. If it is {base64, mimeType}, it did not decode as text."
    ),
    r"SyntaxError: .*(?:is not valid JSON|JSON at position)": (
        "Use JSON.extract(text) if the JSON is inside other text, or is a Python literal. If the value is already an "
        "object or an array, use it as it is."
    ),
    r"EvalError: ": "Write the code in the program, and read data with JSON.parse. Code cannot be made from strings.",
    r"TypeError: .*\bBigInt\b": "Convert with String(x) or Number(x). Integers past 2^53 arrive as BigInt.",
    r"SyntaxError: await is only valid": "Make the enclosing function async, or use a for...of loop.",
    r"RangeError: (?:Maximum call stack|Saved programs call)": "Look for a recursion with no end, or use a loop.",
}


_SHELL = re.compile(
    r"\s*(?:#!.*|\$ \S.*|(?:sudo|ls|cd|cat|pwd|echo|grep|rg|find|curl|wget|git|gh|npm|npx|pip3?|python3?|node|bash|sh"
    r"|mkdir|rm|cp|mv|head|tail|sed|awk|docker|kubectl|whoami|which|dir|Get-\w+|export(?= [A-Z_]+=))"
    r"(?:\s+[^\s=(].*|\s*))",
    re.DOTALL,
)
_SQL = re.compile(
    r"\s*(?:select\s.*\bfrom\b|insert\s+into|update\s+\S+\s+set|delete\s+from|show\s+tables)", re.I | re.S
)


def other_language_in(code: str, message: str, *, is_syntax_error: bool) -> str | None:
    """A command such as `ls -la` is valid JavaScript, and fails only when it runs."""
    if not (is_syntax_error or message.startswith("ReferenceError")):
        return None
    language = "a shell command" if _SHELL.fullmatch(code[:2_000]) else "SQL" if _SQL.match(code[:2_000]) else None
    return language and f"A program is JavaScript, not {language}. Find a tool for this with search_tools. {_TOOLS}"


def fix_for(message: str) -> str | None:
    return next((fix for pattern, fix in _FIXES.items() if re.match(pattern, message, re.DOTALL)), None)
