"""What an HDF5 file holds itself, as against what it points at."""

from typing import Any


def datasets(file: Any) -> dict[str, Any]:
    """Those stored in the file itself: HDF5 can also point at any other file on the machine."""
    found: dict[str, Any] = {}
    file.visititems(lambda name, item: found.update({name: item} if _is_own_dataset(item) else {}))
    return found


def _is_own_dataset(item: Any) -> bool:
    return hasattr(item, "dtype") and not (item.external or item.is_virtual)


def points_elsewhere(file: Any) -> bool:
    import h5py

    def foreign(name: str, link: Any) -> bool | None:  # None goes on with the search
        if not isinstance(link, h5py.HardLink):
            return True
        return (isinstance(file[name], h5py.Dataset) and not _is_own_dataset(file[name])) or None

    return bool(file.visititems_links(foreign))
