"""Thermal files whose temperatures only the maker's software can read."""

from pathlib import Path

from PIL import Image

from faultwise.errors import UnusableSample

MAKE = 0x010F  # the EXIF tag
CSQ = "a compressed FLIR sequence (CSQ)", "FLIR Thermal Studio or Research Studio"
CLOSED = {  # by suffix: what it is, and the program that exports it
    ".csq": CSQ,
    **dict.fromkeys(
        (".ats", ".sfmov", ".ptw", ".fcf"), ("a FLIR research recording", "FLIR Research Studio")
    ),
    **dict.fromkeys((".is2", ".is3"), ("a Fluke thermal file", "Fluke SmartView or Connect")),
    **dict.fromkeys((".bmt", ".vmt"), ("a Testo thermal file", "testo IRSoft")),
    **dict.fromkeys((".sit", ".six", ".svx"), ("an Avio thermal file", "InfReC Analyzer")),
    ".irb": ("an InfraTec thermal file", "IRBIS"),
    ".ravi": ("an Optris thermal recording", "PIX Connect"),
    ".irg": ("an InfiRay or Autel thermal file", "the maker's tool"),
    ".hrv": ("a HIKMICRO thermal recording", "HIKMICRO Analyzer"),
}


def refusal(what: str, program: str) -> UnusableSample:
    return UnusableSample(
        f"{what}, whose temperatures cannot be read. Export them as TIFF or CSV with {program}"
    )


def check_suffix(path: Path) -> None:
    if (suffix := path.suffix.lower()) in CLOSED:
        what, program = CLOSED[suffix]
        raise refusal(f"{suffix} is {what}", program)


def check_maker(image: Image.Image) -> None:
    """The picture in such a JPEG is rescaled for each shot, so it cannot stand in for the temperatures."""
    if maker := _maker(image):
        raise refusal(f"a {maker} thermal file", "the maker's tool")


def _maker(image: Image.Image) -> str:
    segments = getattr(image, "applist", [])
    if any(marker == "APP2" and b"IJPEG" in content[:16] for marker, content in segments):
        return "InfiRay"
    make = str(image.getexif().get(MAKE, "")).upper() if segments else ""
    if make.startswith("DJI") and any(marker == "APP3" for marker, _ in segments):
        return "DJI"
    return next((name for name in ("HIKMICRO", "Testo") if make.startswith(name.upper())), "")
