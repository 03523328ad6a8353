"""The web's legacy encodings, for TextDecoder. A confined worker can import no codec, so all are loaded here."""

import base64
import codecs
import re
from contextlib import suppress
from functools import cache

# Each has its name on the web, Python's nearest codec, and its other labels.
_SINGLE_BYTE = {
    "ibm866": ("cp866", "866 cp866 csibm866"),
    "iso-8859-2": ("iso8859_2", "latin2 l2"),
    "iso-8859-3": ("iso8859_3", "latin3 l3"),
    "iso-8859-4": ("iso8859_4", "latin4 l4"),
    "iso-8859-5": ("iso8859_5", "cyrillic"),
    "iso-8859-6": ("iso8859_6", "arabic"),
    "iso-8859-7": ("iso8859_7", "greek greek8"),
    "iso-8859-8": ("iso8859_8", "hebrew visual"),
    "iso-8859-8-i": ("iso8859_8", "logical"),
    "iso-8859-10": ("iso8859_10", "latin6 l6"),
    "iso-8859-13": ("iso8859_13", ""),
    "iso-8859-14": ("iso8859_14", ""),
    "iso-8859-15": ("iso8859_15", "latin9 l9"),
    "iso-8859-16": ("iso8859_16", ""),
    "koi8-r": ("koi8_r", "koi koi8"),
    "koi8-u": ("koi8_u", ""),
    "macintosh": ("mac_roman", "mac x-mac-roman"),
    "x-mac-cyrillic": ("mac_cyrillic", "x-mac-ukrainian"),
    "windows-874": ("cp874", "cp874 dos-874 tis-620 iso-8859-11"),
    **{f"windows-{page}": (f"cp{page}", f"cp{page} x-cp{page}") for page in range(1250, 1259)},
    "windows-1252": ("cp1252", "cp1252 x-cp1252 iso-8859-1 latin1 l1 cp819"),
    "windows-1254": ("cp1254", "cp1254 x-cp1254 iso-8859-9 latin5 l5"),
}
_MULTIBYTE = {
    "shift_jis": ("cp932", "sjis x-sjis ms932 cp932 ms_kanji windows-31j"),
    "euc-jp": ("euc_jp", "x-euc-jp"),
    "iso-2022-jp": ("iso2022_jp_ext", "csiso2022jp"),
    "gbk": ("gb18030", "gb2312 x-gbk chinese cp936"),
    "gb18030": ("gb18030", ""),
    "big5": ("big5hkscs", "big5-hkscs cn-big5 x-x-big5 cp950"),
    "euc-kr": ("cp949", "korean ks_c_5601-1987 ksc5601 windows-949 cp949"),
}
# The web's tables have characters, such as a circled digit or the euro sign, that only these other codecs have.
_SUPPLEMENTS = {"euc_jp": codecs.lookup("euc_jis_2004"), "big5hkscs": codecs.lookup("cp950")}
_ENCODINGS = _SINGLE_BYTE | _MULTIBYTE
_CODECS = {name: codecs.lookup(codec) for name, (codec, _) in _ENCODINGS.items()}


def _bare(label: str) -> str:
    return re.sub(r"[-_]", "", label)


_NAMES = {_bare(label): name for name, (_, labels) in _ENCODINGS.items() for label in (name, *labels.split())}


def name_of(label: str) -> str | None:
    return _NAMES.get(_bare(label))


def decode(piece: str, name: str, fatal: bool, is_last: bool, state: tuple[str, int] | None) -> object:
    """The text and the state to go on from, or None if the bytes are not valid. Bytes are in base64."""
    data = base64.b64decode(piece)
    if name in _SINGLE_BYTE:
        text = data.decode("latin-1").translate(_table_of(name))
        return None if fatal and "\ufffd" in text else (text, None)
    decoder = _CODECS[name].incrementaldecoder("callsheet-strict" if fatal else "callsheet-replace")
    if state:
        decoder.setstate((base64.b64decode(state[0]), int(state[1])))
    try:
        text = decoder.decode(data, is_last)
    except UnicodeError:
        return None
    unfinished, shifts = decoder.getstate()
    return text, None if is_last else (base64.b64encode(unfinished).decode(), shifts)


@cache
def _table_of(name: str) -> str:
    """On the web, a byte from 0x80 to 0x9F that has no character is the control character of that number."""
    characters = (_CODECS[name].decode(bytes([byte]), "ignore")[0] for byte in range(256))
    return "".join(each or (chr(byte) if byte < 0xA0 else "\ufffd") for byte, each in enumerate(characters))


def _supplemented(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError):
        if error.encoding == "gb18030" and error.object[error.start] == 0x80:
            return "€", error.start + 1
        with suppress(KeyError, UnicodeError):
            return _SUPPLEMENTS[error.encoding].decode(error.object[error.start : error.start + 2])[0], error.start + 2
    raise error


def _supplemented_or_replaced(error: UnicodeError) -> tuple[str | bytes, int]:
    try:
        return _supplemented(error)
    except UnicodeError:
        return codecs.replace_errors(error)


codecs.register_error("callsheet-strict", _supplemented)
codecs.register_error("callsheet-replace", _supplemented_or_replaced)
for _name in _MULTIBYTE:
    _CODECS[_name].incrementaldecoder()  # The first decoder of a codec imports its tables.
