"""YOLO: a text file for each photo, and a data.yaml or bare folders."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from anytime_yolo_ros.data.folders import PhotoFinder, find_files, is_litter, relative_name
from anytime_yolo_ros.data.labels import (
    Box,
    LabelledPhoto,
    Labels,
    Part,
    Split,
    enclosing_box,
    error_at,
    parse_class_name,
    parse_numbers,
    read_lines,
    split_named,
)
from anytime_yolo_ros.data.photos import PHOTO_SUFFIXES
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)

CONFIG_SUFFIXES = (".yaml", ".yml")

_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_FRACTION_MARGIN = 0.5  # A coordinate further outside 0 to 1 was not meant as a fraction.


class _Schema(NamedTuple):
    names: dict[int, str]  # Empty if the export does not name its classes.
    has_key_points: bool = False


def find_config(root: Path) -> Path | None:
    files = sorted(file for file in root.iterdir() if file.suffix.lower() in CONFIG_SUFFIXES)
    configs = [file for file in files if file.stem == "data"] or [
        file for file in files if not is_litter(file.name) and b"names" in file.read_bytes()
    ]
    if len(configs) > 1:
        raise AnytimeYoloError(f"give the path of one of {configs[0]} and {configs[1]}")
    return configs[0] if configs else None


def parts_from_config(file: Path) -> list[Part]:
    config = _load_config(file)
    schema = _config_schema(file, config)
    parts = []
    for key, entry in _split_entries(config):
        split, place = split_named(key), _locate(entry, file.parent, str(config.get("path", "")))
        absence = f"{file}: {key} is {entry}, which does not exist"
        if place:
            parts.append(Part(split, str(place), partial(_read_place, place, schema)))
        elif split == "train":  # No matter to those who only score the validation split.
            parts.append(Part(split, entry, partial(_refuse, absence)))
        elif split != "test":  # Roboflow lists all three splits, whether they exist or not.
            logger.warning(absence)
    return parts or _folder_parts(file.parent, schema)


def parts_from_folders(root: Path) -> list[Part]:
    return _folder_parts(root, None)


def _folder_parts(root: Path, schema: _Schema | None) -> list[Part]:
    by_folder = defaultdict(list)
    for photo in find_files(root, PHOTO_SUFFIXES):
        by_folder[photo.parent].append(photo)
    by_split: dict[Split | None, list[Path]] = defaultdict(list)
    labelled = [folder for folder, photos in by_folder.items() if any(_label_files(photos))]
    for folder in labelled:
        by_split[split_named(relative_name(folder, root))] += by_folder.pop(folder)
    if not labelled:
        return []
    for folder in by_folder:
        logger.warning("Leaving out %s: none of its photos has a label file", folder)
    schema = schema or _nearby_schema(root, labelled[0])
    return [
        Part(split, str(photos[0].parent), partial(_read, photos, schema))
        for split, photos in by_split.items()
    ]


def _load_config(file: Path) -> dict[str, Any]:
    try:
        # This loader builds only text, lists and mappings, so a class may be called "no" or "007".
        config = yaml.load(file.read_bytes(), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise error_at(file, line, error.problem) from error
    except yaml.YAMLError as error:
        raise AnytimeYoloError(f"{file} is not UTF-8 text; save it as UTF-8") from error
    if not isinstance(config, dict):
        raise AnytimeYoloError(f"{file} is not a YOLO data file: it needs train and names")
    return config


def _split_entries(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        # CVAT names the keys after the user's subsets.
        if value and (split_named(key) or value == f"{key}.txt"):
            yield from (
                (key, str(entry)) for entry in (value if isinstance(value, list) else [value])
            )


def _refuse(cause: str) -> Labels:
    raise AnytimeYoloError(cause)


def _config_schema(file: Path, config: dict[str, Any]) -> _Schema:
    names = config.get("names")
    if not isinstance(names, list | dict) or not names:
        raise AnytimeYoloError(f"{file}: names must list the classes, as in names: [cat, dog]")
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    try:
        by_id = {int(class_id): parse_class_name(name) for class_id, name in pairs}
    except ValueError as error:
        raise AnytimeYoloError(f"{file}: names must map numbers to names: {error}") from error
    return _Schema(dict(sorted(by_id.items())), "kpt_shape" in config)


def _nearby_schema(root: Path, photo_folder: Path) -> _Schema:
    """The class names, also when `root` is only one split of an export."""
    above = list(root.absolute().parents)[:2]
    for folder in (root, *_label_folders(photo_folder), *above):
        for file in (folder / name for name in _NAME_LISTS):
            if file.is_file() and (lines := read_lines(file)):
                return _Schema({number - 1: name for number, name in lines})
        if (file := folder / "data.yaml").is_file():
            return _config_schema(file, _load_config(file))
    logger.warning("%s lists no class names (classes.txt), so they are numbered", root)
    return _Schema({})


def _locate(entry: str, home: Path, stated_root: str) -> Path | None:
    """Where a config's entry points, allowing for an export that has moved since."""
    path, root = (Path(text.replace("\\", "/")) for text in (entry, stated_root))
    # Roboflow's ../train/images lies inside the export, whatever may lie beside it.
    inside = home.joinpath(*(part for part in path.parts if part != ".."))
    candidates = [home / root / path, inside] if stated_root else [inside, home / path]
    if path.is_absolute() or ":" in entry:
        candidates += [home.joinpath(*path.parts[start:]) for start in range(1, len(path.parts))]
    return next((candidate for candidate in candidates if candidate.exists()), None)


def _read_place(place: Path, schema: _Schema) -> Labels:
    photos = list(find_files(place, PHOTO_SUFFIXES)) if place.is_dir() else _listed_photos(place)
    return _read(photos, schema)


def _listed_photos(listing: Path) -> list[Path]:
    finder, photos = PhotoFinder(listing.parent), []
    for number, name in read_lines(listing):
        try:
            photo = listing.parent / name
            photos.append(photo if photo.is_file() else finder.find(name))
        except AnytimeYoloError as error:
            raise error_at(listing, number, error) from error
    return photos


def _label_folders(photo_folder: Path) -> list[Path]:
    """Where the labels of a folder's photos may be, likeliest first."""
    parts = photo_folder.absolute().parts
    mirrors = [
        Path(*parts[:index], labels, *parts[index + 1 :])
        for index in reversed(range(len(parts)))
        if parts[index].lower() in ("images", "jpegimages")
        for labels in ("labels", "Labels")
    ]
    return [*mirrors[:2], photo_folder, photo_folder / "labels"]


def _label_files(photos: list[Path]) -> list[Path | None]:
    by_folder: dict[tuple[str, ...], dict[str, Path]] = {}
    files = []
    for photo in photos:
        if (key := photo.parts[:-1]) not in by_folder:
            folders = [folder for folder in _label_folders(photo.parent) if folder.is_dir()]
            by_folder[key] = {
                file.stem: file
                for folder in reversed(folders)
                for file in folder.glob("*.[tT][xX][tT]")
            }
        files.append(by_folder[key].get(photo.stem))
    return files


def _read(paths: list[Path], schema: _Schema) -> Labels:
    photos, files = [LabelledPhoto(path) for path in paths], _label_files(paths)
    for photo, file in zip(photos, files, strict=True):
        if file is not None:
            _read_label_file(file, photo, schema)
    if bare := [path for path, file in zip(paths, files, strict=True) if file is None]:
        logger.warning(
            "Photos taken to show nothing, as they have no label file: %d, first %s",
            len(bare),
            bare[0],
        )
    return Labels(list(schema.names.values()), photos)


def _read_label_file(file: Path, photo: LabelledPhoto, schema: _Schema) -> None:
    for number, line in read_lines(file):
        try:
            class_id, *values = parse_numbers(line.split())
            box = _box(values[:4] if schema.has_key_points else values)
            photo.add_fractions(_class_name(class_id, schema.names), box)
        except AnytimeYoloError as error:
            raise error_at(file, number, error) from error


def _class_name(class_id: float, names: dict[int, str]) -> str:
    if class_id < 0 or not class_id.is_integer():
        raise AnytimeYoloError(f"a row starts with a class number, not {class_id:g}")
    if names and class_id not in names:
        raise AnytimeYoloError(
            f"class {class_id:g} has no name; the names run from {min(names)} to {max(names)}"
        )
    return names[int(class_id)] if names else str(int(class_id))


def _box(values: list[float]) -> Box:
    if len(values) == 5:  # CVAT adds a track's id, and detectors their confidence.
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise AnytimeYoloError(
            "a row is a class and then x, y, width and height or a polygon's corners, "
            f"not {counted(len(values) + 1, 'number')}"
        )
    if min(values) < -_FRACTION_MARGIN or max(values) > 1 + _FRACTION_MARGIN:
        raise AnytimeYoloError(
            f"coordinates are fractions of the photo, from 0 to 1, not {max(values, key=abs):g}"
        )
    if len(values) > 4:
        return enclosing_box(values)
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
