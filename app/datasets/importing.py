"""`lesionlens data import`: finds each entry's files, labels and splits it, and writes the manifest."""

import csv
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from app.csv_table import as_word, raise_problems
from app.datasets.labels import Labels, UndecidedLabelError
from app.datasets.sources import SPLITS, Entry, read_class_folders, read_label_files
from app.datasets.splitting import SHARES, deal, join_groups
from app.diagnoses import Specimen
from app.errors import ConflictError, TableError
from app.imaging.folders import pictures_under
from app.manifest import TRAITS, Split
from app.progress import with_progress
from app.typed_text import FORMULA_STARTS, as_cell

COLUMNS = ("image", "mask", "diagnosis", "split", "group", *TRAITS, "credit", "licence")
MASK_SUFFIXES = ("_segmentation", "_mask")


@dataclass(slots=True)
class Imported:
    rows: list[dict[str, str]] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    without_identity: int = 0


def import_data(
    sources: list[Path], out: Path, *, specimen: Specimen, labels: Labels, images: Path | None, masks: Path | None
) -> Imported:
    if out.exists():
        raise ConflictError(f"{out} exists already. Remove it, or choose another name.")
    finder = _Finder(images, masks)
    entries = read_label_files([source for source in sources if not source.is_dir()], finder.locate)
    entries += [entry for source in sources if source.is_dir() for entry in read_class_folders(source)]
    imported, problems, kept = Imported(), [], []
    diagnosed: dict[str, tuple[str, str]] = {}
    masked: dict[Path, tuple[str, Path]] = {}
    for entry in with_progress(entries, "Reading"):
        try:
            diagnosis = _diagnosis(entry, labels, specimen)
            image = finder.image_of(entry)
            mask = finder.mask_of(entry, image)
            files = {"image": _relative(image, out), "mask": _relative(mask, out) if mask else ""}
            details = {name: as_cell(value) for name, value in entry.details.items()}
            imported.rows.append(details | files | {"diagnosis": diagnosis, "split": _split(entry)})
            kept.append((entry, digest := _digest(image)))
            if (first := diagnosed.setdefault(digest, (diagnosis, entry.place)))[0] != diagnosis:
                raise ValueError(f"labelled {diagnosis}, but the same picture is {first[0]} at {first[1]}")
            if mask and (owner := masked.setdefault(mask, (digest, image)))[0] != digest:
                raise ValueError(f"{mask} could be the mask of {image} or of {owner[1]}")
        except UndecidedLabelError as reason:
            imported.left_out[str(reason)] += 1
        except (ValueError, OSError) as problem:
            problems.append(f"{entry.place}: {problem}")
    raise_problems("Nothing was imported:", problems)
    if not kept:
        raise TableError("\n  ".join(["No picture has a usable label.", *imported.left_out]))
    imported.without_identity = sum(not entry.identities for entry, _ in kept)
    _assign_groups_and_splits(imported.rows, kept)
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(imported.rows)
    return imported


def _diagnosis(entry: Entry, labels: Labels, specimen: Specimen) -> str:
    kind = entry.details.get("image_type", "dermoscopic")
    if specimen is Specimen.DERMOSCOPY and not kind.casefold().startswith("derm"):
        raise UndecidedLabelError(f"not dermoscopy, but {kind}")
    found, undecided = set(), UndecidedLabelError("no label")
    for label in filter(None, entry.labels):
        try:
            found.add(labels.diagnosis_of(label))
        except UndecidedLabelError as reason:
            undecided = reason
    if len(found) > 1:
        raise ValueError(f"{entry.name} is labelled both {' and '.join(sorted(found))}")
    if not found:
        raise undecided
    return found.pop()


def _split(entry: Entry) -> str:
    given = entry.details.get("split")
    if given and as_word(given) not in SPLITS:
        raise ValueError(f"split {given!r} is not one of {', '.join(Split)}")
    return SPLITS[as_word(given)] if given else ""


def _assign_groups_and_splits(rows: list[dict[str, str]], kept: list[tuple[Entry, str]]) -> None:
    # The same bytes under two names are the same lesion.
    identities: list[set[Hashable]] = [
        {digest, *((kind, as_word(name)) for kind, name in entry.identities)} for entry, digest in kept
    ]
    given: dict[str, tuple[str, str]] = {}
    problems = []
    for row, (entry, _), first in zip(rows, kept, join_groups(identities), strict=True):
        row["group"] = f"g{kept[first][1][:16]}"
        if row["split"]:
            split, place = given.setdefault(row["group"], (row["split"], entry.place))
            if split != row["split"]:
                problems.append(f"{entry.place}: in {row['split']}, but the same patient is in {split} at {place}")
    raise_problems("The given splits share patients or lesions:", problems)

    splits = {group: split for group, (split, _) in given.items()}
    splits |= deal(((row["group"], row["diagnosis"]) for row in rows if row["group"] not in splits), SHARES)
    if Split.VALIDATION not in splits.values():
        training = ((row["group"], row["diagnosis"]) for row in rows if splits[row["group"]] == Split.TRAIN)
        splits |= deal(training, {split: SHARES[split] for split in (Split.TRAIN, Split.VALIDATION)})
    for row in rows:
        row["split"] = splits[row["group"]]


class _Finder:
    """Label files name a picture by its path, or by its name with or without the ending."""

    def __init__(self, images: Path | None, masks: Path | None) -> None:
        self.images, self.masks = images, masks
        self._index = cache(_by_name)

    def locate(self, name: str, beside: Path) -> Path | None:
        with suppress(ValueError, OSError):
            found = self._find(name, self.images or beside)
            return found and found.resolve()
        return None

    def image_of(self, entry: Entry) -> Path:
        folder = self.images or entry.folder
        found = self._find(entry.name, folder)
        if found is None:
            raise ValueError(f"there is no image {entry.name!r} under {folder}")
        return found

    def mask_of(self, entry: Entry, image: Path) -> Path | None:
        if name := entry.details.get("mask"):
            if found := self._find(name, self.masks or entry.folder):
                return found
            raise ValueError(f"there is no mask {name!r}")
        if self.masks is None:
            return None
        # In a tree like the images', a name is looked for only in its own folder.
        own_folder = self.masks / Path(entry.name.replace("\\", "/")).parent
        folder = own_folder if own_folder.is_dir() else self.masks
        candidates = (self._find(image.stem + suffix, folder) for suffix in (*MASK_SUFFIXES, ""))
        return next((mask for mask in candidates if mask and not mask.samefile(image)), None)

    def _find(self, name: str, folder: Path) -> Path | None:
        if (exact := folder / name.replace("\\", "/")).is_file():
            return exact
        found = self._index(folder).get(name.casefold(), [])
        if len(found) > 1 and len(set(map(_digest, found))) > 1:
            raise ValueError(f"{name} could be {found[0]} or {found[1]}")
        return found[0] if found else None


def _by_name(folder: Path) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for file in pictures_under(folder):
        for name in {file.name.casefold(), file.stem.casefold()}:
            index[name].append(file)
    return index


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _relative(file: Path, manifest: Path) -> str:
    path = Path(os.path.relpath(file.parent.resolve() / file.name, manifest.parent.resolve())).as_posix()
    return f"./{path}" if path.startswith(FORMULA_STARTS) else path
