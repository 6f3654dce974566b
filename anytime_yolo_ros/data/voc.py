"""Pascal VOC: an XML file for each photo, with splits as lists in ImageSets/Main or as folders."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from anytime_yolo_ros.data.folders import Key, PhotoFinder, find_files, pairing_key, relative_name
from anytime_yolo_ros.data.labels import (
    LabelledPhoto,
    Labels,
    Part,
    Split,
    error_at,
    parse_class_name,
    parse_numbers,
    read_lines,
    split_named,
)
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.wording import counted

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find_parts(root: Path) -> list[Part]:
    files = list(find_files(root, {".xml"}))
    if not any(b"<annotation" in file.read_bytes() for file in files):
        return []
    listed = _listed_splits(root)
    by_split = defaultdict(list)
    for file in files:
        name = relative_name(file, root)
        by_split[listed.get(pairing_key(name)) or split_named(name.rpartition("/")[0])].append(file)
    finder = PhotoFinder(root)
    return [
        Part(
            split,
            f"{counted(len(files), 'XML file')} such as {files[0]}",
            partial(_read, files, root, finder),
        )
        for split, files in by_split.items()
    ]


def _listed_splits(root: Path) -> dict[Key, Split]:
    splits = {}
    for listing in sorted(
        [*root.glob("ImageSets/Main/*.txt"), *root.glob("*/ImageSets/Main/*.txt")]
    ):
        # Lists such as person_train.txt are for classification.
        if "_" not in listing.stem and (split := split_named(listing.stem)):
            for _, name in read_lines(listing):
                file = listing.parents[2] / f"{name}.xml"
                splits[pairing_key(relative_name(file, root))] = split
    return splits


def _read(files: list[Path], root: Path, finder: PhotoFinder) -> Labels:
    photos = []
    for file in files:
        annotation = _load(file)
        if annotation.tag == "annotation":
            photo = _open_photo(annotation, file, root, finder)
            _add_objects(annotation, file, photo)
            photos.append(photo)
        elif annotation.tag == "annotations":
            raise AnytimeYoloError(f"{file} is in CVAT's own format; export COCO, YOLO or VOC")
    return Labels([], photos)


def _load(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(file.read_bytes())
    except ElementTree.ParseError as error:
        raise error_at(file, error.position[0], expat.ErrorString(error.code)) from error
    except (ValueError, LookupError) as error:
        raise error_at(file, 1, f"{error}; save it as UTF-8") from error


def _open_photo(
    annotation: ElementTree.Element, file: Path, root: Path, finder: PhotoFinder
) -> LabelledPhoto:
    try:
        # The file's own name comes first, since renaming a pair leaves <filename> stale.
        stated = annotation.findtext("filename", "").strip()
        path = finder.find(relative_name(file, root), otherwise=stated)
        sides = (annotation.findtext(f"size/{side}") or 0 for side in ("width", "height"))
        width, height = parse_numbers(sides)
        return LabelledPhoto(path, (width, height))
    except AnytimeYoloError as error:
        raise AnytimeYoloError(f"{file}: {error}") from error


def _add_objects(annotation: ElementTree.Element, file: Path, photo: LabelledPhoto) -> None:
    for index, element in enumerate(annotation.findall("object")):
        try:
            box = _child(element, "bndbox")
            x0, y0, x1, y1 = parse_numbers(_child(box, corner).text or "" for corner in _CORNERS)
            difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
            name = parse_class_name(_child(element, "name").text or "")
            photo.add(name, (x0, y0, x1, y1), difficult)
        except AnytimeYoloError as error:
            raise error_at(file, _line_of_object(file, index), error) from error


def _child(element: ElementTree.Element, tag: str) -> ElementTree.Element:
    child = element.find(tag)
    if child is None:
        raise AnytimeYoloError(f"<{element.tag}> has no <{tag}>")
    return child


def _line_of_object(file: Path, index: int) -> int:
    """ElementTree keeps no positions, so this parses the file again."""
    parser, lines = expat.ParserCreate(), defaultdict(list)
    parser.StartElementHandler = lambda tag, _: lines[tag].append(parser.CurrentLineNumber)
    parser.Parse(file.read_bytes(), True)
    return int(lines["object"][index])
