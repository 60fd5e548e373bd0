"""Pascal VOC, as LabelImg saves it: an XML file for each image, with its boxes."""

from xml.etree import ElementTree

from faultwise.dataset.layouts.annotations import Export, Mark, Marks, parsing
from faultwise.dataset.masks import Outline

NAME = "Pascal VOC annotations"


def read(export: Export) -> Marks:
    pairs, marks = export.paired(export.with_suffix(".xml")), Marks()
    for image, file in pairs.items():
        with parsing(file, NAME):
            root = ElementTree.parse(file).getroot()
            if root.tag == "annotation":
                marks[image] = [_mark(one, root) for one in root.findall("object")]
    return {image: [] for image in export.images if image not in pairs} | marks if marks else {}


def _mark(marked: ElementTree.Element, root: ElementTree.Element) -> Mark:
    size = [float(root.findtext(f"size/{side}", "")) for side in ("width", "height")]
    box = [float(marked.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax")]
    return Mark(marked.findtext("name", "").strip() or "defect", (Outline.of(box, size),))
