"""A model's folder on this machine's file system."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llp_spark.errors import InputError, MachineError
from llp_spark.saving.model_folder import ModelFolder
from llp_spark.saving.staging import delta_table_around, inside_delta, staging_folder

_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+:/")
_HIDDEN = (".", "_")  # Spark does not see names that start with these


def is_uri(path: str | os.PathLike[str]) -> bool:
    return bool(_URI.match(os.fspath(path)))


class LocalFolder(ModelFolder):
    how_to_overwrite = "save(path, overwrite=True)"
    why_unreadable = "Check the disk."

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        if is_uri(path):
            raise InputError(
                f"{path} is a URI, and without Spark a model's folder is a plain path on this machine. Copy the folder "
                "here, or mount its storage."
            )
        if not os.fspath(path).strip():
            raise InputError("The model's path is empty. Give a folder.")
        self._root = Path(os.path.abspath(os.path.expanduser(path)))

    def _full_path(self) -> str:
        return self._root.as_posix()

    def _files(self) -> list[str]:
        return sorted(file.as_posix() for file in _visible_files(self._root))

    def _is_delta(self) -> bool:
        return (self._root / "_delta_log").exists()

    def _check_outside_delta(self) -> None:
        if table := delta_table_around(str(self._root)):
            raise inside_delta(self.path, table)

    def _write_lines(self, folder: str, lines: list[str]) -> None:
        with staging_folder(Path(folder)) as staging:
            save = staging / "save"
            save.mkdir()
            with open(save / "part-00000.txt", "wb") as file:
                file.writelines(f"{line}\n".encode() for line in lines)
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the newest save empty
            save.rename(folder)

    def _read_bytes(self, file: str) -> bytes:
        return Path(file).read_bytes()

    def _withdraw(self, folder: str) -> None:
        shutil.rmtree(folder)

    @contextmanager
    def _errors(self, problem: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MachineError(f"{problem}: {error}. Check the folder's permissions and the disk.") from None


def _visible_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        try:
            children = [child for child in path.iterdir() if not child.name.startswith(_HIDDEN)]
        except FileNotFoundError:  # another job has just withdrawn its save
            return
        for child in children:
            yield from _visible_files(child)
