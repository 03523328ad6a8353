"""The programs in the folder that the config names. A file is read again only when it has changed."""

import os
from pathlib import Path

from msgspec import Struct, field

from callsheet.config.files import decode_text
from callsheet.config.model import Config
from callsheet.programs.program import NAME_RULE, SavedProgram, is_name


class Contents(Struct, frozen=True):
    programs: dict[str, SavedProgram] = field(default_factory=dict)
    notices: tuple[str, ...] = ()  # for the operator: what was left out, and why


class Folder:
    def __init__(self) -> None:
        self._seen: object = None
        self._contents = Contents()

    def contents(self, config: Config) -> Contents:
        """The same object for as long as nothing has changed."""
        folder, max_bytes = config.programs_folder, config.settings.limits.max_code_bytes
        try:
            files, fault = _files_in(folder) if folder else [], None
        except (OSError, ValueError) as error:
            files, fault = (
                [],
                f"The folder of programs, {folder}, cannot be read ({getattr(error, 'strerror', error)}).",
            )
        if (seen := (files, fault, max_bytes)) != self._seen:
            self._seen = seen
            self._contents = Contents(notices=(fault,)) if fault else _read([file for file, *_ in files], max_bytes)
        return self._contents


def _files_in(folder: Path) -> list[tuple[Path, int, int, int]]:
    with os.scandir(folder) as entries:
        named = (each for each in entries if each.name.lower().endswith((".js", ".ts")) and each.is_file())
        facts = [(each, each.stat()) for each in named if not (each.name[0] == "." or each.name.endswith(".d.ts"))]
    return sorted((Path(each.path), stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size) for each, stat in facts)


def _read(files: list[Path], max_bytes: int) -> Contents:
    programs, notices = {}, []
    stems = [file.stem for file in files]
    for file in files:
        try:
            if not is_name(file.stem):
                notices.append(f"{file} is left out. Give it {NAME_RULE}.")
            elif stems.count(file.stem) > 1:
                notices.append(f"{file} is left out, since another file has the name {file.stem} too. Keep one.")
            elif (stat := file.stat()).st_size > max_bytes:
                notices.append(f"{file} is left out, since it is over {max_bytes:,} bytes (limits.maxCodeBytes).")
            else:
                code = decode_text(file.read_bytes())
                programs[file.stem] = SavedProgram(file.stem, code, saved_at=stat.st_mtime, file=str(file))
        except OSError as error:
            notices.append(f"{file} cannot be read ({error.strerror}).")
        except UnicodeError:
            notices.append(f"{file} is not UTF-8 or UTF-16. Save it as UTF-8.")
    return Contents(programs, tuple(notices))
