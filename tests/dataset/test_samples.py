import shutil
import tempfile

import numpy as np
import pytest
from ray import cloudpickle

from faultwise.config.schema import Data
from faultwise.dataset import spill
from faultwise.dataset.listing import list_labelled
from faultwise.dataset.samples import load_samples
from faultwise.parallel import in_parallel
from faultwise.tracker import Tracker


@pytest.fixture
def load(plates, write_folders, tmp_path, monkeypatch):
    """Loads plates of which three fit in memory, and gives what each file holds."""
    frames, labels = plates(24)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    monkeypatch.setattr(spill, "KEPT_BYTES", 3 * frames[0].nbytes)
    listing = list_labelled(write_folders(tmp_path / "d", frames, labels), Data())
    written = [frames[int(part.source.stem)][..., None] for part in listing.parts]
    return lambda: (load_samples(listing, Data(), Tracker()), written)


def values(samples):
    return [sample.values for sample in in_parallel(samples.__getitem__, range(len(samples)))]


def test_samples_beyond_memory_are_not_decoded_again(load):
    samples, written = load()
    shutil.rmtree("d")
    assert sum(isinstance(entry.sample, spill.Spilled) for entry in samples.entries) == 21
    np.testing.assert_array_equal(values(samples), written)


def test_they_can_be_sent_to_a_ray_worker(load):
    samples, written = load()
    np.testing.assert_array_equal(values(cloudpickle.loads(cloudpickle.dumps(samples))), written)


def test_a_temporary_folder_that_cannot_be_written_loses_no_sample(load, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    samples, written = load()
    np.testing.assert_array_equal(values(samples), written)
